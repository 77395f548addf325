// The table of sites, and the table of scans, of which one page is in the document at a time.
const PAGE_SIZE = 100;
const tableState = { rows: [], pageIndex: 0, sortKey: "status", direction: 1, selected: null };
const STATUS_RANKS = Object.fromEntries(Object.keys(STATUS_LABELS).map((status, rank) => [status, rank]));
const STATUS_FILTERS = {
  action: ["Repeat, resend or query", (item) => ACTION_STATUSES.includes(getStatus(item))],
  ...Object.fromEntries(["review", "unchecked", "accepted"].map((status) => [status, [STATUS_LABELS[status], (item) => getStatus(item) === status]])),
  decided: ["Decided", (item) => getDecision(item)?.decision],
  changed: ["Changed since its decision", getEarlierDecision],
};
const hasValues = (key) => items.some((item) => item[key]);
const TEXT_COLUMNS = [["site", "Site"], ["subject", "Subject"], ["visit", "Visit"], ["name", "Scan"], ["kind", "Type"]]
  .filter(([key]) => hasValues(key));

function listColumns() {
  const measure = getElement("measure-column").value;
  return [["status", "Status"], ...TEXT_COLUMNS, ...(measure ? [["measure", measure]] : []), ["headline", "Why"]];
}

function filterRows() {
  const [group, status, kind, measure] = ["group-filter", "status-filter", "kind-filter", "measure-column"].map((id) => getElement(id).value);
  const words = getElement("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const matchesWords = (item) => {
    item.searchText ??= [formatItem(item), item.site, item.path, item.id, item.findings.flat()].join(" ").toLowerCase();
    return words.every((word) => item.searchText.includes(word));
  };
  const { sortKey, direction } = tableState;
  const getSortValue = { status: (item) => STATUS_RANKS[getStatus(item)], measure: (item) => getValue(item, measure) }[sortKey] ?? ((item) => item[sortKey] || null);
  const compareValues = (a, b) => (a === null || b === null ? (a === null) - (b === null) : direction * (typeof a === "number" ? a - b : compareText(a, b)));
  tableState.rows = items
    .filter((item) => (!group || item.group === group) && (!kind || item.kind === kind) && (!status || STATUS_FILTERS[status][1](item)) && (!words.length || matchesWords(item)))
    .map((item) => [getSortValue(item), item]).sort(([a], [b]) => compareValues(a, b)).map(([, item]) => item);
  tableState.pageIndex = 0;
  renderHeadings();
  renderRows();
}

function renderHeadings() {
  const sortBy = (key) => {
    Object.assign(tableState, { sortKey: key, direction: tableState.sortKey === key ? -tableState.direction : 1 });
    filterRows();
    document.querySelector("[aria-sort] button").focus();
  };
  setChildren(getElement("scans").tHead, createElement("tr", {}, listColumns().map(([key, label]) => createElement(
    "th", { class: key, "aria-sort": key === tableState.sortKey && (tableState.direction > 0 ? "ascending" : "descending") },
    createElement("button", { click: () => sortBy(key) }, label),
  ))));
}

function createCell(item, key, label) {
  if (key === "status") {
    const note = getDecision(item)?.decision ? "by reviewer" : getEarlierDecision(item) && "changed";
    return createElement("td", {}, createBadge(getStatus(item)), note && createElement("small", {}, note));
  }
  if (key === "measure") {
    const value = getValue(item, label);
    return createElement("td", { class: isOutsideLimits(item, label) && "outside" }, value === null ? "–" : formatNumber(value));
  }
  if (key === "headline") return createElement("td", { class: "reason" }, createElement("div", {}, item.headline));
  if (key !== "name") return createElement("td", { class: key, title: item[key] }, item[key]);
  const directory = !item.subject && item.path.split("/").slice(-3, -1).join("/");
  return createElement("td", {}, createElement("button", {}, item.name), directory && createElement("small", {}, directory));
}

function renderRows() {
  const { rows, pageIndex, selected } = tableState, start = pageIndex * PAGE_SIZE, columns = listColumns();
  const pageRows = rows.slice(start, start + PAGE_SIZE);
  setChildren(getElement("scans").tBodies[0], pageRows.map((item) => createElement(
    "tr", { "data-id": item.id, "aria-current": item === selected && "true", click: () => selectItem(item) },
    columns.map(([key, label]) => createCell(item, key, label)),
  )));
  getElement("empty").hidden = rows.length > 0;
  getElement("page-range").textContent = `${start + 1}–${start + pageRows.length} of ${rows.length.toLocaleString("en")}`;
  getElement("page-range").parentElement.hidden = rows.length <= PAGE_SIZE;
  getElement("previous-page").disabled = pageIndex === 0;
  getElement("next-page").disabled = start + PAGE_SIZE >= rows.length;
}

function showFilteredRows(group, status) {
  for (const [id, value] of Object.entries({ "group-filter": group, "status-filter": status, "kind-filter": "", search: "" })) getElement(id).value = value;
  showView("scans");
  filterRows();
}

// The sites with the most to do come first.
function renderSites() {
  const statuses = ["action", "review", "unchecked", "accepted"];
  const letters = new Map(run.letters.map(([site, ...parts]) => [site, encodePath(...parts)]));
  const groups = [...Map.groupBy(items, (item) => item.group)].map(([name, members]) => ({
    name, members, counts: statuses.map((status) => members.filter(STATUS_FILTERS[status][1]).length),
  })).sort((a, b) => b.counts[0] - a.counts[0] || b.counts[1] - a.counts[1] || compareText(a.name, b.name));
  const createFilterButton = (name, status, text) => createElement("button", { class: status, click: () => showFilteredRows(name, status) }, text);
  const headings = [GROUP_LABEL, "Scans", "", "Needs action", "To review", "Not checked", "Accepted", hasSites && ""];
  setChildren(getElement("sites"), createElement(
    "table", {}, createElement("tr", {}, headings.map((text) => text !== false && createElement("th", {}, text))),
    groups.map(({ name, members, counts }) => createElement("tr", {}, [
      createFilterButton(name, "", name),
      members.filter((item) => item.isScan).length,
      createElement("div", { class: "bar" }, statuses.map((status, index) => counts[index] > 0 && createElement("span", { class: status, style: `flex: ${counts[index]}` }))),
      ...statuses.map((status, index) => (counts[index] ? createFilterButton(name, status, counts[index]) : createElement("span", { class: "dim" }, "0"))),
      ...(hasSites ? [letters.has(name) && createElement("a", { href: letters.get(name) }, "Letter")] : []),
    ].map((content) => createElement("td", {}, content)))),
  ));
}
