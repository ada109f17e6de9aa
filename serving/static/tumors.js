// The tumor view: the list of samples, and the prediction and interpolation path of the selected sample.

import { postJson, saveResponse, uploadFiles } from "./client.js";
import { createElement, createNote, createSwatch, formatCount, formatPercent, getElement } from "./dom.js";

const UNKNOWN_COHORT = "unknown";
const ELEVATED_ATYPICALITY = 90;
const OUTLIER_ATYPICALITY = 99;
const TOP_GENE_COUNT = 20;
const CANDIDATE_FIELDS = ["candidate_1", "candidate_2", "candidate_3"];

const targetSelect = getElement("target");
const fractionSlider = getElement("fraction");

const getFraction = () => fractionSlider.value / fractionSlider.max;

/** Convert `result`, the column-oriented response of /upload/explore, to one object per sample. */
const listSamples = (result) =>
  result.samples.map((name, index) => ({
    name,
    cohort: result.cohort[index],
    cohortName: result.cohort_name[index],
    hasCohort: result.cohort[index] !== UNKNOWN_COHORT,
    isMapped: result.cohort[index] !== UNKNOWN_COHORT && !result.unusable_reason[index],
    unknownReason: result.unknown_reason[index],
    unusableReason: result.unusable_reason[index],
    candidates: CANDIDATE_FIELDS.map((field) => [result[field][index], result[`${field}_probability`][index]]).filter(([code]) => code),
    cohortProbability: result.cohort_probability[index],
    status: result.status[index],
    atypicality: result.atypicality[index],
    coverage: result.coverage[index],
    neighbors: result.neighbours[index],
    anchors: result.anchors[index],
    encodedProfile: result.profiles[index],
  }));

function decodeFloat32(base64) {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  return [...new Float32Array(bytes.buffer)];
}

/** Return a note on the candidates. They are cancer types, so a normal sample has none. */
function describeCandidates({ candidates, status, hasCohort }, cohortNames) {
  if (!candidates.length || status === "normal") return "";
  const label = hasCohort ? "Candidates" : "Closest cohorts, none of them a call";
  return `${label}: ${candidates.map(([code, probability]) => `${cohortNames[code]} ${formatPercent(probability)}`).join("; ")}.`;
}

function createAtypicalityBadge({ hasCohort, atypicality }) {
  const createBadge = (level, text) => createElement("span", { class: `badge ${level}` }, text);
  if (!hasCohort) return createBadge("outlier", "no match");
  if (atypicality >= OUTLIER_ATYPICALITY) return createBadge("outlier", "very atypical");
  if (atypicality >= ELEVATED_ATYPICALITY) return createBadge("atypical", "atypical");
  return createBadge("", "typical");
}

function describeAtypicality({ hasCohort, unknownReason, unusableReason, atypicality, coverage }) {
  if (!hasCohort) return unknownReason;
  const interpretation =
    atypicality >= OUTLIER_ATYPICALITY
      ? "The predicted type is unreliable: this may be a cancer type or protocol absent from training."
      : `Of new samples from these cohorts, 9 in 10 score below ${ELEVATED_ATYPICALITY}.`;
  const coverageNote = coverage < 1 ? ` It has ${formatPercent(coverage)} of the model's genes.` : "";
  const mapNote = unusableReason && ` It cannot be mapped or interpolated: ${unusableReason}`;
  return `Atypicality ${Math.floor(atypicality)} of 100. ${interpretation}${coverageNote}${mapNote}`;
}

function createSampleRow(sample, cohorts, onSelect) {
  const radio = createElement("input", { type: "radio", name: "sample" });
  radio.addEventListener("change", onSelect);
  const probability = sample.hasCohort ? `, ${formatPercent(sample.cohortProbability)}` : "";
  const prediction = createNote(createSwatch(cohorts.indexOf(sample.cohort)), sample.cohortName + probability);
  const name = createElement("span", { class: "name", title: sample.name }, sample.name);
  return createElement("label", {}, radio, createElement("span", {}, name, prediction), createAtypicalityBadge(sample));
}

function showSampleDetails(sample, { cohorts, cohort_names: cohortNames }) {
  const probability = sample.hasCohort ? `Probability of this type: ${formatPercent(sample.cohortProbability)}` : "";
  const swatch = createSwatch(cohorts.indexOf(sample.cohort));
  getElement("sample-heading").textContent = sample.name;
  getElement("prediction").replaceChildren(swatch, sample.cohortName, createNote(probability));
  getElement("candidates").textContent = describeCandidates(sample, cohortNames);
  getElement("atypicality").textContent = describeAtypicality(sample);
  getElement("neighbors").replaceChildren(...sample.neighbors.map((name) => createElement("li", {}, name)));
  getElement("neighbors").parentElement.hidden = !sample.isMapped;
  getElement("interpolation").hidden = !sample.isMapped;
}

/** Show `path`, the response of /journey, and bind the fraction slider to its steps. */
function showInterpolationPath(path, map) {
  const moveMarker = map.drawPath(path.anchors);
  const maxAbsoluteChange = Math.max(...path.change.map(Math.abs), 1);
  const geneRows = [...path.genes.keys()]
    .sort((a, b) => path.change[b] - path.change[a])
    .map((geneIndex) => ({ geneIndex, bar: createElement("div", { class: "bar" }), valueCell: createElement("td") }));
  getElement("genes").replaceChildren(
    ...geneRows.map(({ geneIndex, bar, valueCell }) => {
      const headerCell = createElement("th", { scope: "row" }, path.genes[geneIndex]);
      return createElement("tr", {}, headerCell, createElement("td", {}, bar), valueCell);
    }),
  );

  function showSelectedStep() {
    const step = Number(fractionSlider.value);
    const percent = formatPercent(path.fractions[step]);
    getElement("percent").textContent = percent;
    fractionSlider.setAttribute("aria-valuetext", percent);
    const probability = path.cohort_probability[step];
    const prediction =
      probability === null
        ? ["Now matches no cohort"]
        : ["Now classified as ", createElement("strong", {}, path.cohort_name[step]), ` (${formatPercent(probability)})`];
    getElement("step-prediction").replaceChildren(...prediction);
    moveMarker(path.progress[step]);
    for (const { geneIndex, bar, valueCell } of geneRows) {
      const change = path.values[step][geneIndex] - path.values[0][geneIndex];
      bar.style.transform = `scaleX(${change / maxAbsoluteChange})`;
      bar.classList.toggle("negative", change < 0);
      valueCell.textContent = (change < 0 ? "−" : "+") + Math.abs(change).toFixed(1);
    }
  }
  fractionSlider.oninput = showSelectedStep;
  showSelectedStep();
}

/** Show `result`, the response of /upload/explore, and return a summary for the status line. */
export function showTumors({ result, modelInfo, genes, map, files, query, runWithErrorBanner }) {
  const { cohorts } = modelInfo;
  const samples = listSamples(result);
  const rows = samples.map((sample) => createSampleRow(sample, cohorts, () => selectSample(sample)));
  let selectedSample;
  let latestRequestId = 0;

  const buildInterpolationRequest = () => ({
    values: [decodeFloat32(selectedSample.encodedProfile)],
    units: result.units,
    samples: [selectedSample.name],
    genes,
    model: modelInfo.model,
    to: targetSelect.value,
    source: selectedSample.cohort,
  });

  function selectRow(index) {
    rows[index].firstChild.click();
    getElement("samples").scrollTop = rows[index].offsetTop - rows[0].offsetTop;
  }

  function selectSample(sample) {
    selectedSample = sample;
    showSampleDetails(sample, modelInfo);
    if (targetSelect.value === sample.cohort) targetSelect.value = cohorts.find((cohort) => cohort !== sample.cohort);
    loadInterpolationPath();
  }

  function loadInterpolationPath() {
    const requestId = ++latestRequestId;
    map.clearPath();
    fractionSlider.oninput = null;
    getElement("genes").replaceChildren();
    getElement("step-prediction").textContent = "Computing the interpolation path…";
    if (!selectedSample.isMapped) return;
    runWithErrorBanner("This sample could not be interpolated.", async () => {
      const request = { ...buildInterpolationRequest(), steps: Number(fractionSlider.max), top: TOP_GENE_COUNT };
      const path = await (await postJson("journey", request)).json();
      // Discard the response if another sample or file was selected in the meantime.
      if (requestId === latestRequestId && rows[0].isConnected) showInterpolationPath(path, map);
    });
  }

  function bindDownloadButton(buttonId, getFileName, requestFile) {
    getElement(buttonId).onclick = () =>
      runWithErrorBanner("The download failed.", async () => {
        // Read the controls before the request, because they can change while it is pending.
        const fileName = getFileName();
        await saveResponse(await requestFile(), fileName);
      });
  }

  const formatFileName = (prefix) => `${prefix}-${Math.round(100 * getFraction())}-percent-${targetSelect.value}.csv`;
  bindDownloadButton(
    "download-table",
    () => "predictions.csv",
    () => uploadFiles("classify", files, { ...query, format: "csv" }),
  );
  bindDownloadButton(
    "download-sample",
    () => formatFileName(selectedSample.name),
    () => postJson("interpolate", { ...buildInterpolationRequest(), fraction: getFraction(), format: "csv" }),
  );
  bindDownloadButton(
    "download-all",
    () => formatFileName("samples"),
    () => uploadFiles("interpolate", files, { ...query, to: targetSelect.value, fraction: getFraction(), format: "csv" }),
  );
  targetSelect.onchange = loadInterpolationPath;
  getElement("samples").replaceChildren(...rows);
  map.drawUserSamples(
    samples.flatMap(({ name, anchors, isMapped }, index) => (isMapped ? { name, anchors, onClick: () => selectRow(index) } : [])),
  );
  selectRow(Math.max(samples.findIndex((sample) => sample.hasCohort), 0));
  return formatCount(samples.length, "sample");
}
