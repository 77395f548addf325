"""Computes the coordinates of trend charts, for the dashboard and the PDF. y points down."""

import math
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

from scanwarden.analysis.formatting import format_number, format_unit
from scanwarden.pipeline.registry import CATALOG
from scanwarden.schemas.baseline import TrendPoint, Trends
from scanwarden.schemas.phantom_qa import PhantomScan
from scanwarden.schemas.report import Setting

WIDTH, HEIGHT = 440, 142
LEFT, RIGHT, _TOP, _BOTTOM = 48, 410, 12, 120
_PADDING = 6
_MAX_SCANS = 100  # more would overlap
_MAX_INTERVALS = 4  # between the labels of the time axis


class _Sample(NamedTuple):
    time: datetime | None  # the scanner's local time
    value: float
    report_id: str
    is_flagged: bool
    software: Setting | None = None


class ChartPoint(NamedTuple):
    """One scan in a trend chart."""

    x: float
    y: float
    report_id: str
    label: str
    is_flagged: bool


class TrendChart(NamedTuple):
    """One measurement over time. `ticks` and `limits` are (y, label), and the others (x, label)."""

    title: str
    points: list[ChartPoint]
    center: float | None
    ticks: list[tuple[float, str]]
    limits: list[tuple[float, str]]
    software_changes: list[tuple[float, str]]
    time_ticks: list[tuple[float, str]]

    @property
    def polyline(self) -> str:
        """The points in the syntax of SVG."""
        return " ".join(f"{point.x},{point.y}" for point in self.points)


def build_drift_charts(trends: Trends) -> list[TrendChart]:
    """Return a chart for each measurement in `trends`, the drifting ones first.

    Undated scans have no position on a time axis, so they are shown only if no scan is dated.
    """
    dated = [(p, _parse_time(p.acquired)) for p in trends.points if p.acquired]
    timed: Sequence[tuple[TrendPoint, datetime | None]] = dated or [
        (p, None) for p in trends.points
    ]
    timed = timed[-_MAX_SCANS:]
    charts = []
    for name in sorted(CATALOG.trends, key=lambda n: not (timed and n in timed[-1][0].drifting)):
        samples = [
            _Sample(time, p.values[name], p.report, name in p.drifting, p.software)
            for p, time in timed
            if name in p.values
        ]
        if samples:
            limits = zip(trends.limits.get(name, ()), ("\u22123 SD", "+3 SD"), strict=False)
            positive = [(value, label) for value, label in limits if value > 0]
            charts.append(_build_chart(name, samples, trends.centres.get(name), positive))
    return charts


def build_phantom_charts(scans: Sequence[PhantomScan]) -> dict[str, list[TrendChart]]:
    """Return each protocol's charts by date, with the latest limits. Periodic tests come first."""
    samples: defaultdict[str, defaultdict[str, list[_Sample]]] = defaultdict(
        lambda: defaultdict(list)
    )
    limits = {}
    for scan in sorted(scans, key=lambda scan: not scan.is_periodic_test):
        day = datetime.combine(scan.acquired_on, datetime.min.time())
        for name, item in scan.measurements.items():
            if item.value is not None and name in CATALOG.trends:
                sample = _Sample(day, item.value, scan.report_id, item.is_outside_range)
                samples[scan.protocol][name].append(sample)
                limits[scan.protocol, name] = [
                    (x, "Limit") for x in (item.low, item.high) if x is not None
                ]
    return {
        protocol: [_build_chart(k, v, None, limits[protocol, k]) for k, v in by_name.items()]
        for protocol, by_name in samples.items()
    }


def _build_chart(
    name: str, samples: Sequence[_Sample], center: float | None, limits: Sequence[tuple[float, str]]
) -> TrendChart:
    definition, trend = CATALOG.measurements[name], CATALOG.trends[name]
    values = [*(sample.value for sample in samples), *(value for value, _ in limits)]
    reference = values[0] if center is None else center
    # The axis spans at least the smallest reported shift, so that noise does not look like drift.
    min_half_range = trend.min_shift * abs(reference + trend.offset) or 1
    low = min(*values, max(reference - min_half_range, 0))
    high = max(*values, reference + min_half_range)
    positions, time_ticks = _compute_time_axis([sample.time for sample in samples])
    first, last = time_ticks[0][0], time_ticks[-1][0]

    def compute_x(position: float) -> float:
        fraction = (position - first) / (last - first) if last > first else 0.5
        return round(LEFT + _PADDING + (RIGHT - LEFT - 2 * _PADDING) * fraction, 1)

    def compute_y(value: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * (value - low) / (high - low), 1)

    def format_label(value: float) -> str:
        difference = f"{value - reference:+.0f}"
        return difference if trend.is_shown_as_difference else format_number(round(value, 6), 4)

    unit = format_unit(definition.unit).strip()
    if trend.is_shown_as_difference:
        unit += f" from {reference:,.0f}"
    return TrendChart(
        title=f"{definition.label} ({unit or 'no unit'})",
        points=[
            ChartPoint(
                compute_x(position),
                compute_y(sample.value),
                sample.report_id,
                f"{_format_day(sample)}: {format_label(sample.value)} {unit}".rstrip(),
                sample.is_flagged,
            )
            for position, sample in zip(positions, samples, strict=True)
        ],
        center=None if center is None else compute_y(center),
        ticks=[(compute_y(value), format_label(value)) for value in (low, (low + high) / 2, high)],
        limits=[(compute_y(value), f"{label} {format_label(value)}") for value, label in limits],
        software_changes=[
            (compute_x((start + end) / 2), f"Software {after.software}")
            for (start, before), (end, after) in pairwise(zip(positions, samples, strict=True))
            if before.software != after.software
        ],
        time_ticks=[(compute_x(position), label) for position, label in time_ticks],
    )


def _compute_time_axis(
    times: Sequence[datetime | None],
) -> tuple[list[float], list[tuple[float, str]]]:
    """Return the position of each of `times`, and evenly spaced (position, label) around them."""
    if not (dated := [time for time in times if time]):
        indices = [float(index) for index in range(len(times))]
        return indices, [(0, "Scan 1, undated"), (indices[-1], f"Scan {len(times)}")][: len(times)]
    origin = datetime.combine(min(dated), datetime.min.time())
    days = [(time - origin) / timedelta(1) for time in dated]
    step = max(math.ceil(max(days) / _MAX_INTERVALS), 1)
    tick_days = range(0, math.ceil(max(days) / step) * step + 1, step)
    return days, [(day, str(origin.date() + timedelta(day))) for day in tick_days]


def _parse_time(acquired: str) -> datetime:
    """Parse "YYYY-MM-DD HHMMSS", whose time may be incomplete or invalid."""
    try:
        return datetime.fromisoformat(acquired.strip())
    except ValueError:
        return datetime.fromisoformat(acquired[:10])


def _format_day(sample: _Sample) -> str:
    return str(sample.time.date()) if sample.time else "Undated"
