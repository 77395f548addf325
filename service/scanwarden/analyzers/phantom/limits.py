"""The ACR's action limits (Large and Medium Phantom Test Guidance, 2022), and the site's."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace

from scanwarden.analysis.acr.sizes import LARGE, PhantomSize
from scanwarden.analysis.definitions import FindingDefinition
from scanwarden.analysis.formatting import format_unit
from scanwarden.analysis.measurements import build_measurements
from scanwarden.analysis.results import StageResult
from scanwarden.analyzers.phantom.definitions import MEASUREMENTS, NOT_MEASURED
from scanwarden.schemas.report import Finding, Measurement, Severity

# Scanners of a nominal 1.5 and 3 T state 1.494 and 2.89 T.
_MIN_1_5_TESLA, _MIN_3_TESLA = 1.45, 2.8


@dataclass(frozen=True)
class Range:
    """The acceptable values, and how far outside them a value needs review but does not fail."""

    low: float = -math.inf
    high: float = math.inf
    review_margin: float = 0

    def compute_excess(self, value: float) -> float:
        """Return how far `value` is outside the range. It is negative inside."""
        return round(max(self.low - value, value - self.high), 6)


def get_acr_ranges(
    size: PhantomSize, field_t: float | None, thickness_mm: float, *, is_t1: bool
) -> dict[str, Range]:
    """Return the action limits by measurement. An unknown field gets the most lenient ones."""
    tolerance = size.tolerance_mm
    diameter = Range(size.diameter_mm - tolerance, size.diameter_mm + tolerance)
    is_3_tesla = (field_t or math.inf) >= _MIN_3_TESLA
    if size is LARGE:
        uniformity = Range(82, review_margin=2) if is_3_tesla else Range(87.5, review_margin=2.5)
    else:
        uniformity = Range(85 if is_3_tesla else 90)
    min_spokes = 7
    if field_t and field_t >= _MIN_1_5_TESLA:
        min_spokes = 37 if is_3_tesla else 30 if is_t1 else 25
    return {
        "acr_diameter_min": diameter,
        "acr_diameter_max": diameter,
        "acr_length": Range(size.length_mm - tolerance, size.length_mm + tolerance),
        "acr_resolution": Range(high=1),
        "acr_slice_thickness": Range(thickness_mm - 0.7, thickness_mm + 0.7, 0.3),
        "acr_slice_position_first": Range(-5, 5, 2),
        "acr_slice_position_last": Range(-5, 5, 2),
        "phantom_uniformity": uniformity,
        "phantom_ghosting": Range(high=3),
        "acr_low_contrast_spokes": Range(min_spokes),
    }


def judge_values(
    values: Mapping[str, float | str],
    acr_ranges: Mapping[str, Range],
    site_limits: Mapping[str, float],
    failed_names: frozenset[str] = frozenset(),
) -> StageResult:
    """Return the measurements with their limits, and one finding for each test that they fail.

    `failed_names` have no value because they are worse than the phantom can measure.
    """
    ranges = _tighten_ranges(acr_ranges, site_limits)
    bounds = {
        f"{bound}_{name}": limit
        for name, limits in ranges.items()
        for bound, limit in (("min", limits.low), ("max", limits.high))
        if math.isfinite(limit)
    }
    measurements = build_measurements(MEASUREMENTS, values, bounds)
    sentences, unmeasured = defaultdict(list), defaultdict(list)
    failed, advice = set[FindingDefinition](), {}
    for definition in MEASUREMENTS:
        name, limit = definition.name, definition.limit
        if not (limit and name in ranges and (measurement := measurements.get(name))):
            continue
        advice[limit.finding] = limit.message_template
        if name in failed_names:
            sentences[limit.finding].append(f"{str(measurement.reason).capitalize()}.")
            failed.add(limit.finding)
        elif (value := measurement.value) is None:
            unmeasured[measurement.reason].append(definition.label.lower())
        elif ranges[name].compute_excess(value) > 0:
            acr = acr_ranges.get(name, Range())
            source = "the ACR's" if ranges[name] == acr else "this site's"
            sentences[limit.finding].append(_describe_excess(definition.label, measurement, source))
            if acr.compute_excess(value) > acr.review_margin:
                failed.add(limit.finding)
    findings = [
        test.create(" ".join([*texts, advice[test]]), Severity.FAIL if test in failed else None)
        for test, texts in sentences.items()
    ]
    findings += [_report_unmeasured(unmeasured)] if unmeasured else []
    return StageResult(
        findings=findings, measurements=measurements, checks={NOT_MEASURED: None} if advice else {}
    )


def _tighten_ranges(
    acr_ranges: Mapping[str, Range], site_limits: Mapping[str, float]
) -> dict[str, Range]:
    """Return the intersection of the ACR's range and the site's, for each measurement."""
    ranges = dict(acr_ranges)
    for definition in MEASUREMENTS:
        if not definition.limit or (limit := site_limits.get(definition.limit_key)) is None:
            continue
        acr = ranges.get(definition.name, Range())
        low, high = (limit, math.inf) if definition.limit.bound == "min" else (-math.inf, limit)
        if definition.limit.bound == "tolerance":
            if definition.name not in ranges:
                continue
            nominal = (acr.low + acr.high) / 2
            low, high = nominal - limit, nominal + limit
        ranges[definition.name] = replace(acr, low=max(low, acr.low), high=min(high, acr.high))
    return ranges


def _describe_excess(label: str, measurement: Measurement, source: str) -> str:
    low, high, unit = measurement.low, measurement.high, format_unit(measurement.unit)
    if low is None or high is None:
        allowed = f"at most {high:g}" if low is None else f"at least {low:g}"
    else:
        allowed = f"{low:g} to {high:g}"
    return f"{label} is {measurement.value:g}{unit}; {source} limit is {allowed}{unit}."


def _report_unmeasured(labels_by_reason: Mapping[str | None, list[str]]) -> Finding:
    causes = (f"{', '.join(labels)} ({reason})" for reason, labels in labels_by_reason.items())
    return NOT_MEASURED.create(f"Not measured, and so not passed: {'; '.join(causes)}.")
