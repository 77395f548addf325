// Selection, notices, keyboard shortcuts and start-up.
function showView(name) {
  for (const view of ["scans", "measures"]) {
    getElement(`${view}-view`).hidden = view !== name;
    getElement(`${view}-tab`).setAttribute("aria-pressed", view === name);
  }
  if (name === "measures") renderCharts();
}

function selectItem(item) {
  const rowIndex = tableState.rows.indexOf(item);
  tableState.selected = item;
  if (rowIndex >= 0) tableState.pageIndex = Math.floor(rowIndex / PAGE_SIZE);
  getElement("detail").hidden = !item;
  if (item) renderDetail(item);
  renderRows();
  for (const point of document.querySelectorAll("circle[aria-current]")) point.removeAttribute("aria-current");
  for (const point of document.querySelectorAll(`circle[data-id="${item?.id}"]`)) point.setAttribute("aria-current", "true");
  focusSelectedRow();
  history.replaceState(null, "", `#${item?.id ?? ""}`);
}

function focusSelectedRow() {
  const row = document.querySelector("#scans [aria-current]");
  row?.querySelector("button").focus({ preventScroll: true });
  row?.scrollIntoView({ block: "nearest" });
}

// A decided row keeps its index until the next filter or sort, so that `j` skips none.
function moveSelection(step) {
  const { rows, selected, pageIndex } = tableState, index = rows.indexOf(selected);
  const next = rows[index < 0 ? pageIndex * PAGE_SIZE : index + step];
  if (next) selectItem(next);
}

function decideSelected(decision) {
  if (!tableState.selected) return;
  updateDecision(tableState.selected, { decision });
  renderDecisions();
  focusSelectedRow();
}

function renderDecisions() {
  if (tableState.selected) renderDecision(tableState.selected);
  renderRows();
  renderSites();
  renderNotices();
}

function renderNotices() {
  const pending = listPendingDecisions(), unexportedCount = pending.filter((decision) => !decision.exportedAs).length;
  const changedCount = items.filter(getEarlierDecision).length;
  const directory = decodeURIComponent(new URL(".", location).pathname).replace(/^\/(?=\w:)/, "");
  const createNotice = (id, ...content) => createElement("p", { id, class: "notice" }, content);
  const latestFilename = listDistinct(pending.map((decision) => decision.exportedAs)).at(-1);
  setChildren(
    getElement("notices"),
    hasStorageFailed && createNotice("storage-notice", "This browser does not store decisions. Export them before you close the page."),
    unexportedCount > 0 && createNotice("export-notice", `Only in this browser: ${formatCount(unexportedCount, "decision")}. `, createElement("button", { click: exportAndRender }, "Export"), " when you are done."),
    !unexportedCount && pending.length > 0 && createNotice(
      "import-notice", createElement("strong", {}, `Not yet in summary.csv${hasSites ? " or the letters" : ""}: ${formatCount(pending.length, "decision")}. `),
      "Move ", createElement("code", {}, latestFilename), " from your downloads into the output directory, beside index.html (", createElement("code", {}, directory),
      "). Then run the same ", createElement("code", {}, "scanwarden screen"), " command again, and reload this page.",
    ),
    changedCount > 0 && createNotice("changed-notice", `Changed since the decision, which is not applied: ${formatCount(changedCount, "item")}. `, createElement("button", { click: () => showFilteredRows("", "changed") }, "Show")),
  );
}

function exportAndRender() {
  exportDecisions();
  renderNotices();
}

const SHORTCUTS = {
  j: () => moveSelection(1), k: () => moveSelection(-1), e: exportAndRender, Escape: () => selectItem(null),
  a: () => decideSelected("accepted"), r: () => decideSelected("rejected"), u: () => decideSelected(null),
  c: () => getElement("comment").focus(), "/": () => { showView("scans"); getElement("search").focus(); },
};

function handleKey(event) {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  // In a list of options, a letter that is meant to choose one must not make a decision.
  if (target.matches("select") && !["j", "k", "/", "Escape"].includes(key)) return;
  if (target.matches("input, textarea")) {
    if (!(key === "Escape" || (key === "Enter" && !event.shiftKey))) return;
    target.blur();
    focusSelectedRow();
  } else {
    const arrowKey = target.closest("#scans") && { ArrowDown: "j", ArrowUp: "k" }[key];
    const name = arrowKey || (key.length === 1 ? key.toLowerCase() : key);
    if (!Object.hasOwn(SHORTCUTS, name) || (event.repeat && !"jk".includes(name))) return;
    SHORTCUTS[name]();
  }
  event.preventDefault();
}

function fillControls() {
  const listPairs = (values) => listDistinct(values).map((value) => [value, value]);
  const scans = items.filter((item) => item.isScan), subjectCount = new Set(scans.filter((item) => item.subject).map((item) => `${item.site}\n${item.subject}`)).size;
  const measured = Map.groupBy(scans.filter((item) => Object.keys(item.values).length), (item) => item.kind);
  const names = new Set(scans.flatMap((item) => Object.keys(item.values)));
  setOptions("group-filter", [["", "All"], ...listPairs(items.map((item) => item.group))]);
  setOptions("kind-filter", [["", "All"], ...listPairs(items.map((item) => item.kind))]);
  setOptions("status-filter", [["", "All"], ...Object.entries(STATUS_FILTERS).map(([value, [label]]) => [value, label])]);
  setOptions("measure-column", [["", "None"], ...[...names].map((name) => [name, getMeasure(name).label]).sort((a, b) => compareText(a[1], b[1]))]);
  setOptions("chart-kind", [...measured].sort((a, b) => b[1].length - a[1].length).map(([kind, members]) => [kind, `${kind} (${members.length})`]));
  getElement("group-label").textContent = GROUP_LABEL;
  getElement("reviewer").value = accessStorage((storage) => storage.getItem(REVIEWER_KEY)) ?? "";
  getElement("totals").textContent = [[scans.length, "scan"], [subjectCount, "subject"], [run.letters.length, "site"]]
    .filter(([count]) => count).map(([count, noun]) => formatCount(count, noun)).join(" · ");
}

function addListeners() {
  const turnPage = (step) => { tableState.pageIndex += step; renderRows(); getElement("scans-view").scrollIntoView(); };
  const clickHandlers = {
    export: exportAndRender, accept: SHORTCUTS.a, reject: SHORTCUTS.r, undo: SHORTCUTS.u, close: SHORTCUTS.Escape,
    "scans-tab": () => showView("scans"), "measures-tab": () => showView("measures"),
    "previous-page": () => turnPage(-1), "next-page": () => turnPage(1),
  };
  const inputHandlers = {
    ...Object.fromEntries(["search", "group-filter", "status-filter", "kind-filter", "measure-column"].map((id) => [id, filterRows])),
    "chart-kind": renderCharts,
    reviewer: ({ target }) => accessStorage((storage) => storage.setItem(REVIEWER_KEY, target.value)),
    comment: ({ target }) => { updateDecision(tableState.selected, { comment: target.value }); renderNotices(); },
  };
  for (const [id, handler] of Object.entries(clickHandlers)) getElement(id).addEventListener("click", handler);
  for (const [id, handler] of Object.entries(inputHandlers)) getElement(id).addEventListener("input", handler);
  document.addEventListener("keydown", handleKey);
  addEventListener("storage", () => { loadDecisions(); renderDecisions(); });
  addEventListener("beforeunload", (event) => {
    if (hasStorageFailed && listPendingDecisions().some((decision) => !decision.exportedAs)) event.preventDefault();
  });
}

loadDecisions();
fillControls();
addListeners();
filterRows();
renderSites();
renderNotices();
const linkedItem = items.length === 1 ? items[0] : items.find((item) => `#${item.id}` === location.hash);
if (linkedItem) selectItem(linkedItem);
