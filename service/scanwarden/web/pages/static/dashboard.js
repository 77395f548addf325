"use strict";
const POLL_INTERVAL_MS = 3000, FRAME_INTERVAL_MS = 60;
// Without this header, a 401 response would open the browser's Basic authentication dialog.
const AJAX_HEADERS = { "X-Requested-With": "fetch" };
const OFFLINE_MESSAGE = "The service does not answer. What is shown may be out of date.";
const findElement = (selector, root = document) => root.querySelector(selector);
const findElements = (selector, root = document) => [...root.querySelectorAll(selector)];
const showError = (text) => { findElement("#error-message").textContent = text; };

let isPosting = false, activeUpload = null;

// The page may reload between the clicks of a double click, and the second would hit a new button.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("form[data-post] button")) event.preventDefault();
});

// A form with data-post sends its fields to the API as JSON.
document.addEventListener("submit", async (event) => {
  const url = event.target.dataset.post;
  if (!url) return;
  event.preventDefault();
  if (isPosting) return;
  isPosting = true;
  const fields = [...new FormData(event.target, event.submitter)].filter(([, value]) => value !== "");
  try {
    const body = JSON.stringify(Object.fromEntries(fields));
    const headers = { "Content-Type": "application/json", ...AJAX_HEADERS };
    const response = await fetch(url, { method: "POST", headers, body });
    if (response.ok || (response.status === 401 && url !== "/login")) {
      event.target.reset();
      return location.reload();
    }
    showError((await response.json()).detail);
  } catch { showError(OFFLINE_MESSAGE); }
  isPosting = false;
});

// A page must not show patient data after its session has ended, here or in another tab.
async function checkSession() {
  const response = await fetch("/session", { headers: AJAX_HEADERS }).catch(() => null);
  if (response?.status !== 401 || activeUpload) return;
  findElement("main").replaceChildren();
  location.reload();
}
if (findElement("[data-post='/logout']")) {
  setInterval(checkSession, POLL_INTERVAL_MS);
  document.addEventListener("visibilitychange", checkSession);
}
addEventListener("pageshow", (event) => event.persisted && location.reload());

// Poll the page, replace each data-live element that has changed, and restore keyboard focus.
async function refreshLiveElements() {
  try {
    const response = await fetch(location.href, { headers: { Accept: "text/html" } });
    if (response.status === 401) return location.reload();
    if (!response.ok) throw new Error(response.statusText);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    for (const element of findElements("[data-live]")) {
      const replacement = page.getElementById(element.id);
      if (replacement.innerHTML === element.innerHTML) continue;
      const getControlKey = (control) => control.href ?? control.form?.dataset.post;
      const focusedKey = element.contains(document.activeElement) && getControlKey(document.activeElement);
      element.replaceWith(replacement);
      if (focusedKey) findElements("a, button", replacement).find((control) => getControlKey(control) === focusedKey)?.focus();
    }
    if (findElement("#error-message").textContent === OFFLINE_MESSAGE) showError("");
  } catch { showError(OFFLINE_MESSAGE); }
  setTimeout(refreshLiveElements, POLL_INTERVAL_MS);
}
if (findElement("[data-poll]")) setTimeout(refreshLiveElements, POLL_INTERVAL_MS);

document.addEventListener("keydown", (event) => {
  if (event.target.matches("input, textarea, select") || event.ctrlKey || event.metaKey || event.altKey) return;
  const rows = findElements("a.row"), step = { j: 1, k: -1 }[event.key], search = findElement("[type=search]");
  if (step) rows[Math.max(rows.indexOf(document.activeElement) + step, 0)]?.focus();
  if (event.key === "/" && search) { event.preventDefault(); search.focus(); }
});

function startViewer(form) {
  const image = findElement("img", form), play = findElement(".play", form), { slice, phase, overlay } = form.elements;
  let isLoading = false;
  // Load one image at a time, then the latest selection, so that dragging a slider queues no requests.
  function updateImage() {
    for (const range of findElements("[type=range]", form)) {
      findElement("output", range.parentNode).value = `${+range.value + 1} of ${+range.max + 1}`;
    }
    const url = `${form.action}?slice=${slice.value}&phase=${phase?.value ?? 0}&overlay=${overlay?.checked ?? false}`;
    if (isLoading || image.src === url) return;
    isLoading = true;
    image.src = url;
  }
  image.onload = () => { isLoading = false; updateImage(); };
  image.onerror = () => { image.alt = "This image cannot be shown."; image.onload(); };
  image.addEventListener("wheel", (event) => {
    event.preventDefault();
    slice.value = +slice.value + Math.sign(event.deltaY);
    updateImage();
  });
  form.addEventListener("input", updateImage);
  if (play) {
    setInterval(() => {
      if (!play.checked || isLoading) return;
      phase.value = (+phase.value + 1) % (+phase.max + 1);
      updateImage();
    }, FRAME_INTERVAL_MS);
  }
  updateImage();
}
findElements(".viewer").forEach(startViewer);

// Send all files in one request, because the service stores nothing from an interrupted request.
function postFiles(files, progress) {
  const boundary = [...crypto.getRandomValues(new Uint32Array(4))].join("");
  const partHeader = `--${boundary}\r\nContent-Type: application/dicom\r\n\r\n`;
  const request = activeUpload = new XMLHttpRequest();
  request.open("POST", "/dicomweb/studies");
  request.responseType = "json";
  request.setRequestHeader("Content-Type", `multipart/related; type="application/dicom"; boundary=${boundary}`);
  request.setRequestHeader("X-Requested-With", "XMLHttpRequest");
  request.upload.onprogress = ({ loaded, total }) => Object.assign(progress, { max: total, value: loaded });
  request.send(new Blob([...files.flatMap((file) => [partHeader, file, "\r\n"]), `--${boundary}--\r\n`]));
  return new Promise((resolve) => { request.onloadend = () => resolve(request); });
}

async function uploadFiles({ currentTarget: form, target: input }) {
  const TAGS = { stored: "00081199", failed: "00081198", partNumber: "00200019", reason: "0040A160" };
  const getValues = (dataset, name) => dataset?.[TAGS[name]]?.Value ?? [];
  const files = [...input.files].filter((file) => !/^\.(_|DS_Store$)/.test(file.name));
  const metadataFileCount = input.files.length - files.length;
  const [progress, status, failures] = findElements("progress, [role=status], ul", form);
  const setDisabled = (disabled) => findElements("input", form).forEach((item) => { item.disabled = disabled; });
  if (!files.length) return;
  Object.assign(progress, { hidden: false, value: 0 });
  failures.replaceChildren();
  status.textContent = `Sending ${files.length} files. If you leave this page, none is stored.`;
  setDisabled(true);
  const request = await postFiles(files, progress), { response } = request;
  setDisabled(false);
  activeUpload = null;
  input.value = "";
  const reasons = getValues(response, "failed").map(
    (item) => `${files[getValues(item, "partNumber")[0] - 1].name}: ${getValues(item, "reason")[0]}`);
  if (!response || response.detail) reasons.push(response?.detail ?? "The files could not be read or sent.");
  for (const reason of reasons) failures.appendChild(document.createElement("li")).textContent = reason;
  // An archive counts as its members.
  const storedCount = getValues(response, "stored").length;
  const totalCount = storedCount + getValues(response, "failed").length || files.length;
  const housekeepingCount = metadataFileCount + Number(request.getResponseHeader("Scanwarden-Housekeeping-Files"));
  status.textContent = `${storedCount} of ${totalCount} files stored.`
    + (housekeepingCount ? ` Housekeeping files, which hold no scan: ${housekeepingCount}.` : "");
}
findElement(".upload")?.addEventListener("change", uploadFiles);
addEventListener("beforeunload", (event) => activeUpload && event.preventDefault());
