// The 2D map of the training samples, with overlays for the user's samples and an interpolation path.

import { createSvgElement, getColor, getElement } from "./dom.js";

const MARGIN = 34;

const sortNumbers = (values) => [...values].sort((a, b) => a - b);

const computeMedian = (values) => sortNumbers(values)[values.length >> 1];

function scaleToViewBox(values, length) {
  const min = Math.min(...values);
  const range = Math.max(...values) - min || 1;
  return values.map((value) => MARGIN + ((value - min) / range) * (length - 2 * MARGIN));
}

/** Draw `trainingMap`, the response of /map, and return functions that draw the overlays. */
export function drawMap(trainingMap, cohorts) {
  const { width, height } = getElement("map").viewBox.baseVal;
  const x = scaleToViewBox(trainingMap.x, width);
  const y = scaleToViewBox(trainingMap.y, height);
  const sampleIndices = [...x.keys()];
  const isNormal = (index) => trainingMap.status[index] === "normal";
  const computeCenter = (indices) => [x, y].map((coordinates) => computeMedian(indices.map((index) => coordinates[index])));

  const points = sampleIndices.map((index) => {
    const color = getColor(cohorts.indexOf(trainingMap.cohort[index]));
    const style = isNormal(index) ? { fill: "white", stroke: color } : { fill: color };
    return createSvgElement("circle", { cx: x[index], cy: y[index], r: 3.2, opacity: 0.6, ...style });
  });
  const cohortLabels = cohorts.flatMap((cohort, cohortIndex) => {
    const memberIndices = sampleIndices.filter((index) => trainingMap.cohort[index] === cohort);
    const tumorIndices = memberIndices.filter((index) => !isNormal(index));
    const indices = tumorIndices.length ? tumorIndices : memberIndices;
    if (!indices.length) return [];
    // Above the 5th percentile of y, the label covers few points and is insensitive to outliers.
    const top = sortNumbers(indices.map((index) => y[index]))[Math.floor(indices.length / 20)];
    return createSvgElement("text", { x: computeCenter(indices)[0], y: top - 13, fill: getColor(cohortIndex, 0.42) }, cohort);
  });
  const userLayer = createSvgElement("g");
  const pathLayer = createSvgElement("g");
  getElement("map").replaceChildren(
    createSvgElement("g", {}, ...points),
    userLayer,
    createSvgElement("g", {}, ...cohortLabels),
    pathLayer,
  );

  const clearPath = () => pathLayer.replaceChildren();

  /** Each sample is {name, anchors, onClick}, where `anchors` are the indices of its nearest training samples. */
  function drawUserSamples(samples) {
    // With many samples, smaller markers keep the training samples visible.
    const radius = samples.length > 100 ? 4 : 7;
    const diamondOutline = `m0,${-radius} l${radius},${radius} l${-radius},${radius} l${-radius},${-radius} z`;
    const markers = samples.map(({ name, anchors, onClick }) => {
      const attributes = { class: "user-sample", d: `M${computeCenter(anchors)} ${diamondOutline}` };
      const marker = createSvgElement("path", attributes, createSvgElement("title", {}, name));
      marker.addEventListener("click", onClick);
      return marker;
    });
    clearPath();
    userLayer.replaceChildren(...markers);
  }

  /** Draw the path between two lists of anchors, and return a function that moves its marker to a fraction of it. */
  function drawPath(endpointAnchors) {
    const endpoints = endpointAnchors.map(computeCenter);
    const [[x1, y1], [x2, y2]] = endpoints;
    const marker = createSvgElement("circle", { id: "path-marker", r: 9 });
    pathLayer.replaceChildren(
      createSvgElement("line", { class: "path-line", x1, y1, x2, y2 }),
      ...endpoints.map(([cx, cy]) => createSvgElement("circle", { class: "path-endpoint", cx, cy, r: 12 })),
      marker,
    );
    return (fraction) => {
      marker.style.transform = `translate(${x1 + fraction * (x2 - x1)}px, ${y1 + fraction * (y2 - y1)}px)`;
    };
  }

  return { drawUserSamples, drawPath, clearPath };
}
