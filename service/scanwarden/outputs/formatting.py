"""Formats a report's measurements and labels for the web pages and the PDF."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from scanwarden.analysis.formatting import format_number, format_unit
from scanwarden.pipeline.registry import CATALOG
from scanwarden.schemas.report import PIXEL_CHECK, CheckStatus, Measurement, Report, Route, Verdict

ROUTE_LABELS = {route: d.label for route, d in CATALOG.routes.items()} | {Route.NONE: "Other"}
_ADVICE = {
    Verdict.PASS: "Nothing was found that needs attention.",
    Verdict.REVIEW: "A person should look at this series.",
    Verdict.FAIL: "This series is not usable as it stands.",
    Verdict.ERROR: "This series could not be analysed.",
    Verdict.SKIPPED: "The pixels of this series were not checked.",
}


class MeasurementLine(NamedTuple):
    """A measurement formatted for display."""

    label: str
    value: str
    range: str
    is_outside: bool
    measurement: Measurement


def get_advice(report: Report) -> str:
    """Return what the verdict of `report` means for a reader."""
    if report.verdict is Verdict.PASS and report.is_header_only:
        return "Its header follows the protocol. Its pixels were not checked."
    return _ADVICE[report.verdict]


def get_check_label(name: str) -> str:
    """Return the display name of the check `name`."""
    return "Pixels" if name == PIXEL_CHECK else CATALOG.get_finding(name).check_label or name


def describe_checks_not_run(report: Report) -> list[str]:
    """Return a sentence for each reason why checks did not run, with the names of those checks."""
    labels = defaultdict(list)
    for check in report.list_checks(CheckStatus.NOT_RUN):
        labels[str(check.reason).rstrip(".")].append(get_check_label(check.name))
    return [f"{', '.join(names)}: {reason}." for reason, names in labels.items()]


def format_measurements(measurements: Mapping[str, Measurement]) -> list[MeasurementLine]:
    """Return `measurements` with out-of-range ones first, and those without a value last."""
    lines = [_format_line(name, item) for name, item in measurements.items()]
    return sorted(lines, key=lambda line: (not line.is_outside, line.measurement.value is None))


def _format_line(name: str, item: Measurement) -> MeasurementLine:
    label, unit = CATALOG.get_measurement(name).label, format_unit(item.unit)
    low, high = (None if limit is None else f"{limit:g}" for limit in (item.low, item.high))
    limits = f"{low} to {high}" if low and high else f"at least {low}" if low else f"up to {high}"
    if item.value is None:
        return MeasurementLine(label, f"Not measured: {item.reason}", "", False, item)
    is_narrow = item.low and item.high and item.high - item.low < 0.1 * item.high
    # Adding 0 removes the sign of a negative zero.
    value = (
        format_number(round(item.value, 2) + 0 if unit else item.value, 4 if is_narrow else 3)
        + unit
    )
    limits = limits + unit if low or high else ""
    return MeasurementLine(label, value, limits, item.is_outside_range, item)
