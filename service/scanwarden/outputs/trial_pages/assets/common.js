"use strict";
// The run's data, and the helpers of the other scripts. Text reaches the page only as text nodes.
const { run, items: itemPairs } = JSON.parse(document.getElementById("data").textContent);
const hasSites = run.letters.length > 0;
const items = itemPairs.map(([fields, details], index) => ({
  kind: "Visit", headline: fields.findings[0]?.[3], values: {}, files: {}, notRun: [],
  ...fields, ...details, index,
  group: hasSites ? fields.site || "(no site)" : details.scanner || "(unknown scanner)",
}));
const GROUP_LABEL = hasSites ? "Site" : "Scanner";
// In falling order of urgency.
const STATUS_LABELS = {
  repeat: "Repeat", resend: "Resend", query: "Query", review: "To review", unchecked: "Not checked", accepted: "Accepted", note: "Note",
};
const ACTION_STATUSES = ["repeat", "resend", "query"];
const compareText = new Intl.Collator("en", { numeric: true }).compare;

const getElement = (id) => document.getElementById(id);
const listDistinct = (values) => [...new Set(values)].filter(Boolean).sort(compareText);
const formatCount = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const formatNumber = (value) => String(Number(value.toPrecision(Math.abs(value) >= 1e4 ? 9 : 4)));
const getMeasure = (name) => run.measures[name] ?? { label: name, unit: "" };
const getValue = (item, name) => (typeof item.values[name]?.[0] === "number" ? item.values[name][0] : null);
const formatItem = (item) => [item.subject, item.visit, item.name].filter(Boolean).join(" · ");
const encodePath = (...parts) => parts.map(encodeURIComponent).join("/");

function isOutsideLimits(item, name) {
  const [value, low, high] = item.values[name] ?? [];
  return typeof value === "number" && (value < (low ?? -Infinity) || value > (high ?? Infinity));
}

// A function in `attributes` is an event listener. False and null are left out, also of `children`.
function createElement(tag, attributes = {}, ...children) {
  const element = tag.startsWith("svg:")
    ? document.createElementNS("http://www.w3.org/2000/svg", tag.slice(4)) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  return setChildren(element, ...children);
}

function setChildren(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) if (child !== false && child != null) element.append(child);
  return element;
}

const createBadge = (status) => createElement("span", { class: `badge ${status}` }, STATUS_LABELS[status]);
const setOptions = (id, pairs) => setChildren(getElement(id), pairs.map(([value, label]) => new Option(label, value)));
