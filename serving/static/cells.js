// The cluster view: a 3D plot of the embedded cells, colored by cluster.

import { saveResponse, uploadFiles } from "./client.js";
import { createElement, createNote, createSwatch, formatCount, formatPercent, getColor, getElement } from "./dom.js";

let plot;

const computeCentroid = (points) =>
  [0, 1, 2].map((axis) => points.reduce((sum, point) => sum + point[axis], 0) / points.length);

/** Show `result`, the response of /upload/cluster, and return a summary for the status line. */
export function showCells({ result, files, query, runWithErrorBanner }) {
  const isUsable = (_, index) => !result.unusable_reason[index];
  const points = result.latent.filter(isUsable).map(([x, y = 0, z = 0]) => [x, y, z]);
  const cellClusters = result.cluster.filter(isUsable);
  const pointsByCluster = Map.groupBy(points, (_, index) => cellClusters[index]);
  const clusters = [...pointsByCluster.keys()].sort((a, b) => a - b);
  const scene = {
    points,
    colors: cellClusters.map((cluster) => getColor(clusters.indexOf(cluster))),
    labels: clusters.map((cluster) => [computeCentroid(pointsByCluster.get(cluster)), String(cluster)]),
  };
  if (plot) plot.updateScene(scene);
  else plot = createScatter3d(getElement("cells"), scene);

  const listItems = clusters.map((cluster, index) => {
    const cellCount = pointsByCluster.get(cluster).length;
    const sizeNote = createNote(`${formatCount(cellCount, "cell")}, ${formatPercent(cellCount / points.length)}`);
    return createElement("li", {}, createSwatch(index), `Cluster ${cluster}`, sizeNote);
  });
  getElement("clusters").replaceChildren(...listItems);
  getElement("download-table").onclick = () =>
    runWithErrorBanner("The download failed.", async () => {
      await saveResponse(await uploadFiles("cluster", files, { ...query, format: "csv" }), "cells.csv");
    });

  const latentDim = result.latent[0].length;
  const unusableCount = result.samples.length - points.length;
  const unusableNote = unusableCount ? `, and ${unusableCount} unusable (see the table)` : "";
  return formatCount(points.length, "cell") + unusableNote + (latentDim > 3 ? ` (showing the first 3 of ${latentDim} dimensions)` : "");
}
