// A box plot of each measure, with a row for each site or scanner.
const CHART = { width: 360, left: 84, right: 14, rowHeight: 26, axisHeight: 20 };
const MIN_VALUES_FOR_BOX = 5, MAX_VALUES_AS_POINTS = 30, FENCE_FACTOR = 1.5;

function computeQuantile(sorted, fraction) {
  const position = (sorted.length - 1) * fraction, index = Math.floor(position);
  return sorted[index] + (position - index) * (sorted[Math.ceil(position)] - sorted[index]);
}

// Return Tukey's box and fences of the ascending `values`, or null if they are too few.
function computeBox(values) {
  if (values.length < MIN_VALUES_FOR_BOX) return null;
  const [first, median, third] = [0.25, 0.5, 0.75].map((fraction) => computeQuantile(values, fraction));
  return { first, median, third, low: first - FENCE_FACTOR * (third - first), high: third + FENCE_FACTOR * (third - first) };
}

function createPoint(item, name, x, y, isOutlier) {
  const label = `${formatItem(item)}: ${formatNumber(getValue(item, name))}${getMeasure(name).unit}`;
  return createElement("svg:circle", {
    cx: x, cy: y + ((item.index * 7) % 11) - 5, r: isOutlier ? 4.5 : 3.2, class: isOutlier && "outlier", "data-id": item.id,
    role: "button", tabindex: isOutlier && 0, "aria-current": item === tableState.selected && "true",
    click: () => selectItem(item), keydown: (event) => event.key === "Enter" && selectItem(item),
  }, createElement("svg:title", {}, label));
}

function createChartRow(group, members, name, y, scale, pooledBox) {
  const values = members.map((item) => getValue(item, name)), box = computeBox(values), fences = box ?? pooledBox;
  const isInlier = (value) => !fences || (value >= fences.low && value <= fences.high);
  const inliers = values.filter(isInlier);
  const points = members.map((item, index) => {
    const isOutlier = !isInlier(values[index]) || isOutsideLimits(item, name);
    return (isOutlier || members.length <= MAX_VALUES_AS_POINTS) && createPoint(item, name, scale(values[index]), y, isOutlier);
  });
  return [
    createElement("svg:text", { x: 0, y: y + 4 }, group.length > 12 ? `${group.slice(0, 5)}…${group.slice(-6)}` : group, createElement("svg:title", {}, `${group}: ${formatCount(members.length, "scan")}`)),
    createElement("svg:line", { x1: CHART.left, x2: CHART.width - CHART.right, y1: y, y2: y }),
    box && [
      createElement("svg:line", { class: "whisker", x1: scale(inliers[0]), x2: scale(inliers.at(-1)), y1: y, y2: y }),
      createElement("svg:rect", { x: scale(box.first), y: y - 9, width: scale(box.third) - scale(box.first), height: 18 }),
      createElement("svg:line", { class: "median", x1: scale(box.median), x2: scale(box.median), y1: y - 9, y2: y + 9 }),
    ],
    points,
  ];
}

function createChart(scans, name) {
  const measured = scans.filter((item) => getValue(item, name) !== null).sort((a, b) => getValue(a, name) - getValue(b, name));
  if (!measured.length) return null;
  const values = measured.map((item) => getValue(item, name)), [min, max] = [values[0], values.at(-1)];
  const scale = (value) => CHART.left + (CHART.width - CHART.left - CHART.right) * (max > min ? (value - min) / (max - min) : 0.5);
  const groups = [...Map.groupBy(measured, (item) => item.group)].sort(([a], [b]) => compareText(a, b));
  const height = groups.length * CHART.rowHeight, { label, unit } = getMeasure(name), pooledBox = computeBox(values);
  // A limit is drawn only if all scans share it.
  const limits = [1, 2].map((index) => [...new Set(measured.map((item) => item.values[name][index]))])
    .filter(([limit, ...others]) => !others.length && limit !== null && limit > min && limit < max).flat();
  const ticks = max > min ? [[min, "start"], [(min + max) / 2, "middle"], [max, "end"]] : [[min, "middle"]];
  return createElement(
    "figure", { class: "card", "data-measure": name }, createElement("figcaption", {}, label, unit && ` (${unit.trim()})`),
    createElement(
      "svg:svg", { viewBox: `0 0 ${CHART.width} ${height + CHART.axisHeight}`, role: "group", "aria-label": label },
      limits.map((limit) => createElement("svg:line", { class: "limit", x1: scale(limit), x2: scale(limit), y1: 0, y2: height })),
      groups.map(([group, members], index) => createChartRow(group, members, name, (index + 0.5) * CHART.rowHeight, scale, pooledBox)),
      ticks.map(([value, anchor]) => createElement("svg:text", { x: scale(value), y: height + 13, "text-anchor": anchor }, formatNumber(value))),
    ),
  );
}

function renderCharts() {
  const scans = items.filter((item) => item.kind === getElement("chart-kind").value);
  const charts = [...new Set(scans.flatMap((item) => Object.keys(item.values)))].map((name) => createChart(scans, name)).filter(Boolean);
  setChildren(getElement("charts"), charts.length ? charts : createElement("p", { class: "empty" }, "No scan has a measurement."));
  getElement("chart-legend").textContent = `Click a point to open its scan. A box holds the middle half of a ${GROUP_LABEL.toLowerCase()}'s scans. `
    + `Red points are over ${FENCE_FACTOR} box lengths outside it, or past a limit (dashed).`;
}
