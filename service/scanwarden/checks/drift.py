"""Detects shifts in a scanner's measurement history, and their onset."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from scanwarden.analysis.catalog import Catalog
from scanwarden.analysis.definitions import MeasurementDefinition
from scanwarden.analysis.site import History
from scanwarden.checks.definitions import SIGNATURE_DISTANCE, SOFTWARE_CHANGE
from scanwarden.ml.control_charts import ControlChart, Shift, find_change_point
from scanwarden.schemas.baseline import BaselineObservation
from scanwarden.schemas.report import Finding
from scanwarden.utils.arrays import Floats

_MAX_RUN_LENGTH = 100
# A software change this many scans before a shift may still be its cause.
_ONSET_MARGIN = 3
# The false alarm rate of the test among the fitted scans, relative to that of the chart.
_CHANGE_POINT_SHARE = 0.2
DRIFT_ADVICE = "Have the scanner and its coil checked."


class Drift(NamedTuple):
    """A shifted measurement. `baseline` and `current` are on the chart's logarithmic scale."""

    measurement: str
    baseline: float
    current: float
    run: Sequence[BaselineObservation]  # the shifted scans, oldest first
    message: str


def list_chart_names(catalog: Catalog) -> list[str]:
    """Return the name of each trended measurement, then each ratio as "name/divisor"."""
    ratios = (f"{name}/{trend.divisor}" for name, trend in catalog.trends.items() if trend.divisor)
    return [*catalog.trends, *ratios]


def get_chart_measurement(chart_name: str) -> str:
    """Return the measurement name of `chart_name`, without any divisor."""
    return chart_name.partition("/")[0]


def filter_observations(
    chart_name: str, observations: Sequence[BaselineObservation]
) -> list[BaselineObservation]:
    """Return the `observations` that have every measurement in `chart_name`."""
    return [o for o in observations if o.values.keys() >= set(chart_name.split("/"))]


def compute_chart_values(
    chart_name: str, observations: Sequence[BaselineObservation], catalog: Catalog
) -> Floats:
    """Return the value of each observation on the chart's logarithmic scale."""
    dividend, *divisors = (
        np.array([catalog.trends[name].to_chart_scale(o.values[name]) for o in observations])
        for name in chart_name.split("/")
    )
    values: Floats = dividend - sum(divisors)
    return values


def get_min_spread(chart_name: str, catalog: Catalog) -> float:
    """Return the lower bound on the standard deviation of the chart `chart_name`."""
    return catalog.trends[get_chart_measurement(chart_name)].min_shift / 4


def detect_drift(
    charts: Mapping[str, ControlChart],
    history: History,
    false_alarm_rate: float,
    catalog: Catalog,
    current: BaselineObservation | None = None,
) -> list[Drift]:
    """Return each measurement that is shifted at the scan `current`, or else at the latest scan.

    `charts` were fitted on `history.in_baseline`. The order of arrival has no effect.
    """
    stored = sorted([*history.in_baseline, *history.since], key=attrgetter("acquired"))
    timeline = current.list_history(stored) if current else stored
    fitted_ids = set(map(id, history.in_baseline))
    first_fitted = min((o.acquired for o in history.in_baseline), default="")
    monitored = [o for o in timeline if id(o) not in fitted_ids and o.acquired >= first_fitted]
    drifts: dict[str, Drift] = {}
    alpha = false_alarm_rate / max(len(charts), 1)
    for name in charts:
        if not filter_observations(name, timeline[-1:]):
            continue
        if history.is_baseline_outdated:
            drift = _find_change(name, timeline, fitted_ids, alpha, catalog)
        else:
            drift = _find_change(name, timeline, fitted_ids, _CHANGE_POINT_SHARE * alpha, catalog)
            # A change after the fitted scans is left to the chart, which is the more exact test.
            if not (drift and any(id(o) in fitted_ids for o in drift.run)):
                drift = _compare_with_chart(name, charts, monitored, alpha, catalog)
        if drift:
            drifts[drift.measurement] = drift
    return list(drifts.values())


def _find_change(
    name: str,
    timeline: Sequence[BaselineObservation],
    fitted_ids: Collection[int],
    alpha: float,
    catalog: Catalog,
) -> Drift | None:
    """Test the scans against each other, which finds a drift among the fitted scans."""
    measure, latest = get_chart_measurement(name), timeline[-1]
    marker = catalog.trends[measure].method_marker
    comparable = [
        o
        for o in filter_observations(name, timeline)
        if (marker in o.values, bool(o.acquired))
        == (marker in latest.values, bool(latest.acquired))
        # The distance of a fitted scan refers to an earlier version of the baseline.
        and not (measure == SIGNATURE_DISTANCE.name and id(o) in fitted_ids)
    ]
    values = compute_chart_values(name, comparable, catalog)
    if (shift := find_change_point(values, get_min_spread(name, catalog), alpha)) is None:
        return None
    baseline = float(np.median(compute_chart_values(measure, comparable[: -shift.run], catalog)))
    return _build_drift(measure, baseline, shift, comparable, catalog)


def _compare_with_chart(
    name: str,
    charts: Mapping[str, ControlChart],
    monitored: Sequence[BaselineObservation],
    alpha: float,
    catalog: Catalog,
) -> Drift | None:
    measure = get_chart_measurement(name)
    recent = filter_observations(name, monitored)[-_MAX_RUN_LENGTH:]
    marker = catalog.trends[measure].method_marker
    if not recent or (marker in recent[-1].values and marker not in charts):
        return None
    shift = charts[name].detect_shift(compute_chart_values(name, recent, catalog), alpha)
    return shift and _build_drift(measure, charts[measure].centre, shift, recent, catalog)


def _build_drift(
    measure: str,
    baseline: float,
    shift: Shift,
    observations: Sequence[BaselineObservation],
    catalog: Catalog,
) -> Drift | None:
    """Return the drift of the significant `shift`, or None if it is too small or harmless."""
    run = observations[-shift.run :]
    current = float(np.median(compute_chart_values(measure, run, catalog)))
    is_harmless = measure == SIGNATURE_DISTANCE.name and current < baseline
    if shift.direction * (current - baseline) < catalog.trends[measure].min_shift or is_harmless:
        return None
    upgrade = _describe_upgrade(observations[-shift.run - _ONSET_MARGIN - 1 :])
    message = (
        f"{_describe_shift(catalog.measurements[measure], baseline, current)}, "
        f"over the {shift.run} scans since {run[0].day}.{upgrade} {DRIFT_ADVICE}"
    )
    return Drift(measure, baseline, current, run, message)


def detect_software_change(
    previous: BaselineObservation, current: BaselineObservation
) -> Iterator[Finding]:
    """Yield `scanner.software` if `previous` and `current` have different software versions."""
    if _has_software_changed(previous, current):
        yield SOFTWARE_CHANGE.create(
            f"The scanner's software was '{previous.software}' at its last such scan, and is now "
            f"'{current.software}'."
        )


def _describe_shift(
    definition: MeasurementDefinition, chart_before: float, chart_after: float
) -> str:
    if definition is SIGNATURE_DISTANCE:
        return "The texture of the images has moved away from this scanner's baseline"
    assert definition.trend
    baseline, current = map(definition.trend.from_chart_scale, (chart_before, chart_after))
    change = f"{definition.label} has {'risen' if current > baseline else 'fallen'}"
    if definition.trend.is_shown_as_difference:
        ppm = 1e6 * abs(current / baseline - 1)
        return f"{change} by {abs(current - baseline):.0f} {definition.unit} ({ppm:.1f} ppm)"
    return f"{change} from its baseline of {baseline:.3g} to {current:.3g}"


def _describe_upgrade(observations: Sequence[BaselineObservation]) -> str:
    changes = (b.day for a, b in pairwise(observations) if _has_software_changed(a, b))
    return f" The software changed by {day}." if (day := next(changes, None)) else ""


def _has_software_changed(first: BaselineObservation, second: BaselineObservation) -> bool:
    return len({first.software, second.software} - {None}) == 2
