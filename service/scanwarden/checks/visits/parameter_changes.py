"""Compares a series' acquisition parameters with those at the subject's earlier visits."""

from collections.abc import Mapping, Sequence

import numpy as np

from scanwarden.analysis.protocol.parameters import PARAMETERS
from scanwarden.checks.compliance import format_parameter_value
from scanwarden.checks.definitions import DEVIATION
from scanwarden.checks.visits.definitions import PARAMETERS_CHANGED, CheckOutcome, describe_visit
from scanwarden.checks.visits.equipment_changes import Visits, is_same_site
from scanwarden.checks.visits.features import AnalyzedScan, normalize_name
from scanwarden.schemas.report import Finding, Report, Route, Setting, Severity

# Those that change contrast or resolution. Coverage, such as the slice count, suits the patient.
_KEYS = (
    *("tr_ms", "te_ms", "ti_ms", "flip_deg", "bandwidth_hz", "voxel_mm", "orientation"),
    *("phase_axis", "phase_polarity", "acceleration", "b_values", "directions"),
)
_ROUNDING = {"tr_ms": 0.2, "te_ms": 0.2}  # a "shortest" time varies with the angulation
_FIXED_TOLERANCE, _ADAPTED_TOLERANCE = 0.03, 0.2
_HEAD_ANALYZERS = ("brain", "diffusion", "fmri")
_CONTRAST_KEYS = ("te_ms", "ti_ms", "voxel_mm", "b_values", "directions")


def get_series_kind(report: Report) -> str:
    """Return a key that is equal for the series of different visits that have one purpose."""
    if report.route is not Route.NONE:
        return report.route
    return str(report.analyzer) if report.analyzer in _HEAD_ANALYZERS else _get_name(report)


def check_parameter_changes(
    scan: AnalyzedScan, siblings: Sequence[AnalyzedScan], visits: Visits
) -> CheckOutcome:
    """Compare `scan` with the most similar series of its kind at the latest of `visits`.

    `siblings` are the series of that kind at the visit of `scan`.
    """
    report = scan.report
    known = ([x.report for x in visit if _list_shared_keys(report, x.report)] for visit in visits)
    last_visit, *older_visits = [visit for visit in known if visit] or [[]]
    if not last_visit:
        reason = "no earlier visit has a series of this kind with known parameters"
        return CheckOutcome(PARAMETERS_CHANGED, not_run_reason=reason)
    last = min(last_visit, key=lambda other: _measure_distance(report, other))
    if not (keys := _list_changed_keys(report, last)):
        return CheckOutcome(PARAMETERS_CHANGED)
    distances = (_measure_distance(sibling.report, last) for sibling in siblings)
    if min(distances, default=(True, len(keys))) < _measure_distance(report, last):
        reason = "it is an additional series, which the last visit did not have"
        return CheckOutcome(PARAMETERS_CHANGED, not_run_reason=reason)
    is_restored = any(not _list_changed_keys(report, x) for visit in older_visits for x in visit)
    findings = tuple(_report_change(key, report, last, is_restored=is_restored) for key in keys)
    return CheckOutcome(PARAMETERS_CHANGED, findings)


def _report_change(key: str, report: Report, last: Report, *, is_restored: bool) -> Finding:
    label, _, unit, *_ = PARAMETERS[key]
    new, old = (
        f"{format_parameter_value(_get_parameters(item)[key], key)} {unit}".rstrip()
        for item in (report, last)
    )
    before = f"it was {old}" if is_same_site(report, last) else "it differed"
    text = f"{label} is {new}; {before} at {describe_visit(last)}."
    is_corrected = _has_deviation(last, key) and not _has_deviation(report, key)
    severity = Severity.INFO if is_restored or is_corrected else None
    return PARAMETERS_CHANGED.create(text, severity, key)


def _has_deviation(report: Report, key: str) -> bool:
    return any(x.code == DEVIATION.code and x.parameter == key for x in report.findings)


def _measure_distance(report: Report, other: Report) -> tuple[bool, int]:
    """Series with equal parameters are closest, and then those with equal names."""
    change_count = len(_list_changed_keys(report, other))
    return change_count > 0 and _get_name(report) != _get_name(other), change_count


def _list_changed_keys(report: Report, other: Report) -> list[str]:
    new, old = _get_parameters(report), _get_parameters(other)
    keys = _list_shared_keys(report, other)
    return [key for key in keys if not _is_equal(key, new[key], old[key], report)]


def _list_shared_keys(report: Report, other: Report) -> list[str]:
    new, old = _get_parameters(report), _get_parameters(other)
    return [key for key in _KEYS if key in new and key in old]


def _is_equal(key: str, new: Setting, old: Setting, report: Report) -> bool:
    if isinstance(new, str) or isinstance(old, str):
        # The nearest axis of a plane that follows the anatomy may change with a small tilt.
        is_angled = report.route is Route.CARDIAC_SAX or "oblique" in (new, old)
        return is_angled or new == old
    # A converter may permute the axes.
    one, other = (np.sort(np.atleast_1d(value)) for value in (new, old))
    if one.shape != other.shape:
        return False
    allowed = np.maximum(_get_tolerance(key, report) * other, _ROUNDING.get(key, 0))
    return bool((np.abs(one - other) <= allowed + 1e-6).all())


def _get_tolerance(key: str, report: Report) -> float:
    """Operators and scanners adapt other series to the patient's size, heart rate and SAR."""
    is_fixed = report.route is Route.BRAIN_T1 or report.analyzer == "fmri"
    is_head_contrast = report.analyzer in _HEAD_ANALYZERS and key in _CONTRAST_KEYS
    return _FIXED_TOLERANCE if is_fixed or is_head_contrast else _ADAPTED_TOLERANCE


def _get_parameters(report: Report) -> Mapping[str, Setting]:
    return report.protocol.parameters if report.protocol else {}


def _get_name(report: Report) -> str:
    return normalize_name(_get_parameters(report).get("protocol_name"))
