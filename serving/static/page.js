// The page's entry point: model selection, file input and error display.

import { showCells } from "./cells.js";
import { RequestError, fetchJson, listDroppedFiles, sendGet, setToken, uploadFiles } from "./client.js";
import { createElement, formatCount, getElement } from "./dom.js";
import { drawMap } from "./map.js";
import { showTumors } from "./tumors.js";

const MODEL_LABELS = {
  "oncolatent-ufdn": "Bulk tumors (UFDN)",
  "oncolatent-vae": "Single cells (VAE)",
  "oncolatent-vae-bulk": "Bulk samples (VAE)",
};

const TUMOR_VIEW = {
  plotHeading: "Map of the training cohorts",
  plotPlaceholder: "Loading the map…",
  defaultExampleLabel: "One of each type",
  uploadRoute: "explore",
  loadResources: loadGenesAndMap,
  showResult: showTumors,
};
const CLUSTER_VIEW = {
  plotHeading: "Cells by cluster",
  plotPlaceholder: "Add cells to see them here.",
  defaultExampleLabel: "Groups of cells",
  uploadRoute: "cluster",
  loadResources: () => ({}),
  showResult: showCells,
};
// The cluster view is the default, because it needs only an embedding.
const VIEWS_BY_MODEL_KIND = { ufdn: TUMOR_VIEW };

const modelSelect = getElement("model");
const exampleSelect = getElement("example");
const unitsSelect = getElement("units");
const tokenInput = getElement("token");

/** {modelInfo, limits, resourcesPromise} of the displayed model. */
let activeModel;
/** The user's most recent files, as [path, File]. */
let selectedFiles = [];
/** Incremented to invalidate the analyses in progress. */
let latestRequestId = 0;

const getView = (modelInfo) => VIEWS_BY_MODEL_KIND[modelInfo.kind] ?? CLUSTER_VIEW;
const getModelName = (modelInfo) => modelInfo.model.split("/")[0];
const createOption = (value, text) => createElement("option", { value }, text);

/** Rewrite the parts of a service message that address API and CLI users. */
function adaptErrorMessage(message) {
  if (message.startsWith("Unknown model")) return "The service has switched to a new model. Add the samples again.";
  return message.replace("(--units, or units=)", "under Units");
}

/** Await `action()`, and show any error that it throws in the banner under `errorTitle`. */
async function runWithErrorBanner(errorTitle, action) {
  getElement("error").hidden = true;
  try {
    await action();
  } catch (error) {
    const isUnauthorized = error.status === 401;
    if (isUnauthorized) {
      getElement("sign-in").hidden = false;
      tokenInput.focus();
      if (!tokenInput.value) return;
    }
    getElement("error-title").textContent = isUnauthorized ? "The token is invalid." : errorTitle;
    getElement("error-text").textContent = isUnauthorized ? "" : adaptErrorMessage(error.message);
    getElement("error").hidden = false;
    const isUnitsError = error.status === 422 && /\bunits\b/.test(error.message);
    if (isUnitsError) unitsSelect.focus();
  }
}

/** Resolve the selected model's current version. Each analysis calls this once, then pins that version. */
async function refreshActiveModel() {
  const { models, limits } = await fetchJson("models");
  const currentModels = models.filter((model) => model.is_current);
  const modelInfo = currentModels.find((model) => getModelName(model) === modelSelect.value) ?? currentModels[0];
  modelSelect.replaceChildren(...currentModels.map(getModelName).map((name) => createOption(name, MODEL_LABELS[name] ?? name)));
  modelSelect.value = getModelName(modelInfo);
  modelSelect.disabled = false;
  getElement("sign-in").hidden = true;
  if (activeModel?.modelInfo.model !== modelInfo.model) {
    activeModel = { modelInfo, limits, resourcesPromise: showModel(modelInfo) };
  }
  return activeModel;
}

/** Reset the page for `modelInfo`, and return the resources that its view needs. */
async function showModel(modelInfo) {
  const view = getView(modelInfo);
  const { cohorts } = modelInfo;
  document.body.classList.toggle("cluster-view", view === CLUSTER_VIEW);
  getElement("model-summary").textContent = [
    modelInfo.model,
    formatCount(modelInfo.genes, "gene"),
    `trained on ${formatCount(modelInfo.training_samples, "sample")}`,
  ].join(" · ");
  getElement("simulated").hidden = !modelInfo.simulated;
  getElement("map-simulated").hidden = modelInfo.stores_samples;
  getElement("plot-heading").textContent = view.plotHeading;
  getElement("target").replaceChildren(...cohorts.map((cohort) => createOption(cohort, cohort)));

  const previousExample = exampleSelect.value;
  const cohortOptions = cohorts.map((cohort) => createOption(cohort, `Only ${cohort}`));
  exampleSelect.replaceChildren(createOption("", view.defaultExampleLabel), ...cohortOptions);
  exampleSelect.value = cohorts.includes(previousExample) ? previousExample : "";

  clearResults();
  getElement("map").replaceChildren();
  getElement("plot-placeholder").textContent = view.plotPlaceholder;
  return view.loadResources(modelInfo);
}

async function loadGenesAndMap(modelInfo) {
  const query = { model: modelInfo.model };
  try {
    const [{ genes }, trainingMap] = await Promise.all([fetchJson("genes", query), fetchJson("map", query)]);
    if (activeModel.modelInfo !== modelInfo) return {};
    getElement("plot-placeholder").textContent = "";
    return { genes, map: drawMap(trainingMap, modelInfo.cohorts) };
  } catch (error) {
    // Discard the rejected promise, so that the next analysis retries.
    if (activeModel.modelInfo === modelInfo) activeModel = undefined;
    throw error;
  }
}

function clearResults() {
  for (const id of ["samples", "clusters"]) getElement(id).replaceChildren();
  getElement("sample-heading").textContent = "Selected sample";
  setResultsVisible(false);
}

function setResultsVisible(isVisible) {
  getElement("results").hidden = !isVisible;
  getElement("sample").hidden = !isVisible;
  getElement("no-sample").hidden = isVisible;
  getElement("cells").hidden = !(isVisible && document.body.classList.contains("cluster-view"));
}

function setStatus(text, isBusy = false) {
  document.body.classList.toggle("busy", isBusy);
  getElement("status").textContent = text;
}

/** Analyze the input that `getInput(modelInfo)` returns as {title, files, units}, and show the result. */
function runAnalysis(getInput) {
  const requestId = ++latestRequestId;
  const isLatestRequest = () => requestId === latestRequestId;
  setStatus("Reading…", true);
  return runWithErrorBanner("These samples could not be analyzed.", async () => {
    let statusText = "";
    try {
      const { modelInfo, limits, resourcesPromise } = await refreshActiveModel();
      if (!isLatestRequest()) return;
      clearResults();
      const clearedResourcesPromise = resourcesPromise.then((resources) => {
        if (isLatestRequest()) resources.map?.drawUserSamples([]);
        return resources;
      });
      const input = await getInput(modelInfo);
      const [resources, upload] = await Promise.all([clearedResourcesPromise, uploadInput(modelInfo, limits, input)]);
      if (!isLatestRequest()) return;
      setResultsVisible(true);
      getElement("plot-placeholder").textContent = "";
      const summary = getView(modelInfo).showResult({ ...resources, ...upload, modelInfo, runWithErrorBanner });
      statusText = `${input.title}: ${summary}`;
    } catch (error) {
      if (isLatestRequest()) throw error;
    } finally {
      if (isLatestRequest()) setStatus(statusText);
    }
  });
}

async function uploadInput(modelInfo, limits, { files, units }) {
  const totalBytes = files.reduce((sum, [, file]) => sum + file.size, 0);
  if (totalBytes > limits.body_mib * 2 ** 20) {
    throw new RequestError(413, `The files exceed the service's limit of ${limits.body_mib} MiB. Compress them with gzip, or upload fewer.`);
  }
  const query = { model: modelInfo.model, units };
  const response = await uploadFiles(getView(modelInfo).uploadRoute, files, query);
  return { files, query, result: await response.json() };
}

function analyzeFiles(files) {
  if (!files.length) return;
  selectedFiles = files;
  const title = files.length > 1 ? formatCount(files.length, "file") : files[0][0];
  runAnalysis(() => ({ title, files, units: unitsSelect.value }));
}

function analyzeExample() {
  selectedFiles = [];
  runAnalysis(async (modelInfo) => {
    const response = await sendGet("example", { model: modelInfo.model, cohort: exampleSelect.value, format: "csv" });
    const files = [["example.csv", await response.blob()]];
    return { title: "Example, generated by the model", files, units: modelInfo.reply_units };
  });
}

function resetPage() {
  latestRequestId++;
  selectedFiles = [];
  setStatus("");
  runWithErrorBanner("The model could not be loaded.", async () => (await refreshActiveModel()).resourcesPromise);
}

for (const inputId of ["files", "directory"]) {
  const fileInput = getElement(inputId);
  getElement(`choose-${inputId}`).onclick = () => fileInput.click();
  fileInput.onchange = () => {
    analyzeFiles([...fileInput.files].map((file) => [file.webkitRelativePath || file.name, file]));
    // Clear the input, so that selecting the same file again after correcting it fires another change event.
    fileInput.value = "";
  };
}

// Listen on the window: otherwise a file dropped outside the drop zone makes the browser navigate to it.
addEventListener("dragover", (event) => {
  event.preventDefault();
  document.body.classList.add("dragging");
});
addEventListener("dragleave", () => document.body.classList.remove("dragging"));
addEventListener("drop", (event) => {
  event.preventDefault();
  document.body.classList.remove("dragging");
  runWithErrorBanner("The files could not be opened.", async () => analyzeFiles(await listDroppedFiles(event.dataTransfer)));
});

getElement("run-example").onclick = analyzeExample;
unitsSelect.onchange = () => analyzeFiles(selectedFiles);
modelSelect.onchange = resetPage;
getElement("sign-in").onsubmit = (event) => {
  event.preventDefault();
  setToken(tokenInput.value);
  resetPage();
};
resetPage();
