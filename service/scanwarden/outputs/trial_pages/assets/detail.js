// The panel of the selected item: its decision, findings, figures, checks and measurements.
const createSection = (title, ...content) => [createElement("h3", {}, title), content];

function describeDecision({ decision, reviewer, decided_at: decidedAt }) {
  const date = new Date(decidedAt).toLocaleDateString("en-GB", { dateStyle: "medium" });
  return `${decision}${reviewer ? ` by ${reviewer}` : ""} on ${date}`;
}

function renderDecision(item) {
  const decision = getDecision(item), ruling = decision?.decision, earlier = getEarlierDecision(item);
  const cause = earlier?.fingerprint === item.fingerprint ? "Its path has" : "Its images or findings have";
  setChildren(
    getElement("detail-heading"),
    createElement("h2", {}, formatItem(item), " ", createBadge(getStatus(item))),
    createElement("small", {}, [item.site && `Site ${item.site}`, item.kind, item.scanner, item.verdict && `verdict ${item.verdict}`].filter(Boolean).join(" · ")),
    earlier && createElement("p", { class: "notice" }, `It was ${describeDecision(earlier)}${earlier.comment ? ` (“${earlier.comment}”)` : ""}. ${cause} changed since, so that decision is not applied.`),
  );
  getElement("accept").setAttribute("aria-pressed", ruling === "accepted");
  getElement("reject").setAttribute("aria-pressed", ruling === "rejected");
  getElement("accept").textContent = item.isScan ? "Accept" : "Waive";
  getElement("reject").textContent = item.isScan ? "Reject" : "Confirm";
  getElement("undo").disabled = !ruling;
  setChildren(getElement("decision"), createElement("small", {}, ruling ? describeDecision(decision) : "No decision"));
}

function createMeasurementRow(item, name) {
  const [value, low, high] = item.values[name], { label, unit } = getMeasure(name);
  const limits = [low != null && `at least ${formatNumber(low)}`, high != null && `up to ${formatNumber(high)}`].filter(Boolean);
  const cells = typeof value === "number"
    ? [createElement("td", { class: isOutsideLimits(item, name) && "outside" }, formatNumber(value) + unit), createElement("td", { class: "dim" }, limits.join(", "))]
    : createElement("td", { class: "dim", colspan: 2 }, `Not measured: ${value}`);
  return createElement("tr", {}, createElement("td", {}, label), cells);
}

// The parameter of `series.resubmitted` is the id of the scan with the same images.
function createItemLink(id) {
  const other = id && items.find((item) => item.id === id);
  return other && createElement("p", {}, createElement("button", { click: () => selectItem(other) }, `Open ${formatItem(other)}`));
}

function renderDetail(item) {
  const files = Object.entries(item.files).map(([name, filename]) => [name, encodePath("reports", filename)]);
  const rankMeasurement = (name) => (isOutsideLimits(item, name) ? 0 : getValue(item, name) === null ? 2 : 1);
  const names = Object.keys(item.values).sort((a, b) => rankMeasurement(a) - rankMeasurement(b));
  renderDecision(item);
  getElement("comment").value = getDecision(item)?.comment ?? "";
  getElement("comment-label").textContent = item.site ? "Comment: the site reads it in its letter" : "Comment";
  setChildren(
    getElement("detail-body"),
    item.findings.map(([code, severity, kind, message, parameter]) => createElement(
      "div", { class: "finding" }, createElement("span", { class: `badge ${severity}` }, severity),
      createElement("div", {}, message, createItemLink(parameter), createElement("small", {}, code, kind === "anatomy" && " · about the anatomy, so it is in no letter")),
    )),
    !item.findings.length && createElement("p", {}, item.headline),
    files.filter(([, path]) => path.endsWith(".png")).map(([name, path]) => createElement(
      "a", { href: path, target: "_blank" }, createElement("img", { src: path, alt: `The scan's ${name}` }),
    )),
    item.notRun.length > 0 && createSection(`Checks not run (${item.passedCount} others passed)`, createElement("ul", {}, item.notRun.map((text) => createElement("li", {}, text)))),
    names.length > 0 && createSection("Measurements", createElement("table", {}, names.map((name) => createMeasurementRow(item, name)))),
    item.isScan && createSection("Files", createElement("small", {}, item.path), createElement(
      "p", {}, [["report", encodePath("reports", `${item.id}.json`)], ...files].map(([name, path]) => [createElement("a", { href: path }, name), " "]),
    )),
  );
  getElement("detail").scrollTop = 0;
}
