
// Initializes the 3D plots of a report. The `data-scene` attribute holds {points, lines, labels, colorScales}, and each
// color scale is {name, palette, codes, legend}. The first scale is the cluster, which the labels refer to.
for (const container of document.querySelectorAll(".scene")) {
  const MISSING_VALUE_COLOR = "#c9ced6";
  const { points, lines, labels, colorScales } = JSON.parse(container.dataset.scene);
  const scaleSelect = container.querySelector("select");
  const trajectoryCheckbox = container.querySelector("input");
  const plot = createScatter3d(container.querySelector("canvas"), { points, colors: [] });
  scaleSelect.append(...colorScales.map((scale) => new Option(scale.name)));

  const createLegendEntry = (color, text) => {
    const entry = document.createElement("span");
    const swatch = document.createElement("i");
    swatch.style.background = color;
    entry.append(swatch, text);
    return entry;
  };
  const applyControls = () => {
    const { palette, codes, legend } = colorScales[scaleSelect.selectedIndex];
    plot.updateScene({
      colors: codes.map((code) => palette[code] ?? MISSING_VALUE_COLOR),
      lines: trajectoryCheckbox.checked ? lines : [],
      labels: scaleSelect.selectedIndex === 0 ? labels : [],
    });
    const legendEntries = legend.map(([code, text]) => createLegendEntry(palette[code], text));
    container.querySelector(".legend").replaceChildren(...legendEntries);
  };
  container.addEventListener("change", applyControls);
  applyControls();
}
