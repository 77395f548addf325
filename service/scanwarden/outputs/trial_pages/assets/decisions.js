// Decisions stay in localStorage, one key each so that two tabs cannot overwrite each other's.
const KEY_PREFIX = "scanwarden.decision.", REVIEWER_KEY = "scanwarden.reviewer";
const EXPORT_COLUMNS = ["site", "subject", "visit", "scan", "decision", "comment", "reviewer", "decided_at", "id", "fingerprint"];
const localDecisions = new Map();
let hasStorageFailed = false;

const getKey = ({ id, fingerprint }) => `${KEY_PREFIX}${id}.${fingerprint}`;
const getTime = (decision) => (decision ? Date.parse(decision.decided_at) : 0);
const getSeries = ({ fingerprint }) => fingerprint.split("-")[0];

// A browser may deny storage to a file, or be out of space.
function accessStorage(operation) {
  try { return operation(localStorage); } catch { hasStorageFailed = true; return null; }
}

// An entry whose item has since changed or moved is `stranded`: it is exported for `screen` to match.
function loadDecisions() {
  const itemsByKey = new Map(items.flatMap((item) => [[item.id, item], [getSeries(item), item]]));
  const ids = new Set(items.map((item) => item.id));
  accessStorage((storage) => {
    for (const key of Object.keys(storage).filter((name) => name.startsWith(KEY_PREFIX))) {
      const decision = JSON.parse(storage.getItem(key));
      const item = itemsByKey.get(ids.has(decision.id) ? decision.id : getSeries(decision));
      if (!item) continue;
      localDecisions.set(key, decision);
      const knownTime = Math.max(getTime(item.saved), getTime(item.outdated), getTime(item.stranded));
      if (key !== getKey(item) && getTime(decision) > knownTime) item.stranded = decision;
    }
  });
}

function storeDecision(decision) {
  localDecisions.set(getKey(decision), decision);
  accessStorage((storage) => storage.setItem(getKey(decision), JSON.stringify(decision)));
}

// Return the item's decision in this browser, if `screen` has not read it yet.
function getPendingDecision(item) {
  const decision = localDecisions.get(getKey(item));
  return getTime(decision) > getTime(item.saved) ? decision : null;
}

const getDecision = (item) => getPendingDecision(item) ?? item.saved;
const listPendingDecisions = () => items.flatMap((item) => [getPendingDecision(item) ?? item.stranded]).filter(Boolean);
const getEarlierDecision = (item) => (getDecision(item)?.decision ? null : [item.stranded, item.outdated].find((d) => d?.decision));

function getStatus(item) {
  return { accepted: item.isScan ? "accepted" : "note", rejected: item.rejectedStatus }[getDecision(item)?.decision] ?? item.undecidedStatus;
}

function updateDecision(item, changes) {
  const previous = getDecision(item);
  storeDecision({
    decision: previous?.decision ?? null, comment: previous?.comment ?? "", ...changes,
    id: item.id, fingerprint: item.fingerprint, reviewer: getElement("reviewer").value.trim(),
    // The latest decision wins, so it must be later even if this computer's clock is behind.
    decided_at: new Date(Math.max(Date.now(), getTime(previous) + 1)).toISOString(),
  });
}

// The apostrophe keeps a spreadsheet from evaluating the cell as a formula.
const encodeCell = (text) => `"${(/^ *[=+\-@\t\r]/.test(text) ? `'${text}` : text).replaceAll('"', '""')}"`;

function exportDecisions() {
  const rows = items.flatMap((item) => [item.outdated, item.stranded, getDecision(item)].filter(Boolean).map((decision) => {
    const cells = { ...item, scan: item.name, ...decision, decision: decision.decision ?? "undecided" };
    return EXPORT_COLUMNS.map((column) => encodeCell(cells[column])).join(",");
  }));
  const text = `\ufeff${[EXPORT_COLUMNS.join(","), ...rows].join("\r\n")}\r\n`;
  const filename = `decisions-${new Date().toISOString().slice(0, 19).replaceAll(":", "")}.csv`;
  const url = URL.createObjectURL(new Blob([text], { type: "text/csv;charset=utf-8" }));
  createElement("a", { href: url, download: filename }).click();
  for (const decision of listPendingDecisions()) storeDecision(Object.assign(decision, { exportedAs: filename }));
}
