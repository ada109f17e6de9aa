// DOM and formatting helpers. Strings are always inserted as text nodes, so that names from a file cannot inject markup.

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";
const GOLDEN_ANGLE_DEGREES = 137.5;
const UNKNOWN_COLOR = "#9aa3b2";

export const getElement = (id) => document.getElementById(id);

function populateElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

export const createElement = (tag, attributes = {}, ...children) =>
  populateElement(document.createElement(tag), attributes, children);

export const createSvgElement = (tag, attributes = {}, ...children) =>
  populateElement(document.createElementNS(SVG_NAMESPACE, tag), attributes, children);

/** Return the color of category `index`. Hue steps of the golden angle keep any number of categories distinct. */
export const getColor = (index, lightness = [0.62, 0.72, 0.55][index % 3]) =>
  `oklch(${lightness} 0.14 ${(255 + index * GOLDEN_ANGLE_DEGREES) % 360})`;

/** Return a dot in the color of category `index`, or a gray dot if `index` is negative. */
export function createSwatch(index) {
  const swatch = createElement("span", { class: "swatch" });
  swatch.style.background = index < 0 ? UNKNOWN_COLOR : getColor(index);
  return swatch;
}

export const createNote = (...children) => createElement("span", { class: "note" }, ...children);

export const formatPercent = (fraction) => (fraction < 1 && fraction >= 0.995 ? ">99%" : `${Math.round(100 * fraction)}%`);

export const formatCount = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
