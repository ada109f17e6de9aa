// The HTTP client and file transfer. URLs are relative, so that the page also works under a proxy's path prefix.

const OBJECT_URL_LIFETIME_MS = 60_000;

/** A failed request. `status` is the HTTP status code, or 0 if there was no response. */
export class RequestError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

let bearerToken = "";

export function setToken(token) {
  bearerToken = token.trim();
}

async function sendRequest(route, query, body) {
  const parameters = Object.entries(query).filter(([, value]) => value !== "");
  const url = parameters.length ? `${route}?${new URLSearchParams(parameters)}` : route;
  const headers = bearerToken ? { Authorization: `Bearer ${bearerToken}` } : {};
  let response;
  try {
    response = await fetch(url, { method: body ? "POST" : "GET", headers, body });
  } catch {
    throw new RequestError(0, "The service did not respond, or a file changed after it was selected. Check that the service is running.");
  }
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({}));
  throw new RequestError(response.status, error ?? `The service returned HTTP status ${response.status}.`);
}

export const sendGet = (route, query = {}) => sendRequest(route, query);

export const fetchJson = async (route, query = {}) => (await sendGet(route, query)).json();

export const postJson = (route, payload) => sendRequest(route, {}, JSON.stringify(payload));

/** Post `files`, a list of [path, File], to `upload/ROUTE`. */
export function uploadFiles(route, files, query) {
  const form = new FormData();
  for (const [path, file] of files) form.append("file", file, path);
  return sendRequest(`upload/${route}`, query, form);
}

/** Save the body of `response` through the browser's download mechanism. */
export async function saveResponse(response, fileName) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(await response.blob());
  link.download = fileName;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), OBJECT_URL_LIFETIME_MS);
}

/** Return the files of a drop event as [path, File], including those in dropped directories. */
export async function listDroppedFiles(dataTransfer) {
  // The browser invalidates the items after the first await, so read them all synchronously.
  const items = [...dataTransfer.items].filter((item) => item.kind === "file");
  const entriesAndFiles = items.map((item) => [item.webkitGetAsEntry(), item.getAsFile()]);
  const fileLists = entriesAndFiles.map(([entry, file]) => (entry?.isDirectory ? listEntryFiles(entry) : [[file.name, file]]));
  return (await Promise.all(fileLists)).flat();
}

async function listEntryFiles(entry) {
  if (entry.isFile) {
    const file = await new Promise((resolve, reject) => entry.file(resolve, reject));
    return [[entry.fullPath.slice(1), file]];
  }
  const reader = entry.createReader();
  const readBatch = () => new Promise((resolve, reject) => reader.readEntries(resolve, reject));
  const children = [];
  for (let batch = await readBatch(); batch.length; batch = await readBatch()) children.push(...batch);
  return (await Promise.all(children.map(listEntryFiles))).flat();
}
