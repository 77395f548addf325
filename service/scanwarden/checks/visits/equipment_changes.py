"""Compares a scan's scanner and coil with those of the subject's earlier visits."""

import re
from collections.abc import Callable, Sequence

from scanwarden.analysis.definitions import FindingDefinition
from scanwarden.analysis.scanner import is_same_field_strength
from scanwarden.checks.visits.definitions import (
    COIL_CHANGED,
    SCANNER_CHANGED,
    CheckOutcome,
    describe_visit,
)
from scanwarden.checks.visits.features import AnalyzedScan, normalize_name
from scanwarden.schemas.report import Report, Severity

# The scans of each earlier visit, the latest visit first.
type Visits = Sequence[Sequence[AnalyzedScan]]
# Returns whether two scans agree, or None if their headers do not tell.
type _Comparison = Callable[[AnalyzedScan, AnalyzedScan], bool | None]


def check_scanner_change(scan: AnalyzedScan, visits: Visits) -> CheckOutcome:
    """Compare the scanner of `scan` with that of the latest of `visits` that names one."""
    return _check_change(SCANNER_CHANGED, "scanner", scan, visits, _is_same_scanner, _name_scanner)


def check_coil_change(scan: AnalyzedScan, visits: Visits) -> CheckOutcome:
    """Compare the coil of `scan` with that of the latest of `visits` that names one."""
    return _check_change(COIL_CHANGED, "coil", scan, visits, _is_same_coil, _name_coil)


def _check_change(
    definition: FindingDefinition,
    noun: str,
    scan: AnalyzedScan,
    visits: Visits,
    compare: _Comparison,
    get_name: Callable[[AnalyzedScan], str],
) -> CheckOutcome:
    known = ([other for other in visit if compare(scan, other) is not None] for visit in visits)
    last_visit, *older_visits = [visit for visit in known if visit] or [[]]
    if not last_visit:
        reason = f"the headers of this and an earlier visit do not both identify the {noun}"
        return CheckOutcome(definition, not_run_reason=reason)
    if any(compare(scan, other) for other in last_visit):
        return CheckOutcome(definition)
    last, name = last_visit[0], get_name(scan)
    text = f"The {noun} has changed since {describe_visit(last.report)}"
    if not is_same_site(scan.report, last.report):
        text += ", which was at another site."
    elif name == get_name(last):
        text += ": its serial number or station name differs."
    else:
        text += f", from {get_name(last)} to {name}."
    if older := next((x for visit in older_visits for x in visit if compare(scan, x)), None):
        text += f" It is that of {describe_visit(older.report)} again."
        return CheckOutcome(definition, (definition.create(text, Severity.INFO),))
    return CheckOutcome(definition, (definition.create(f"{text} Use one {noun} for all visits."),))


def is_same_site(first: Report, second: Report) -> bool:
    """Return whether a message about `first` may quote the values of `second`."""
    return second.site in (None, first.site)


def _is_same_scanner(first: AnalyzedScan, second: AnalyzedScan) -> bool | None:
    one, other = first.report.scanner, second.report.scanner
    if one.id and one.id == other.id:  # also by an alias in the settings
        return True
    has_fields = one.field_t and other.field_t
    if has_fields and not is_same_field_strength(one.field_t or 0, other.field_t or 0):
        return False
    is_same_model = _compare_names(one.model, other.model)
    if False in (is_same_model, _compare_names(one.vendor, other.vendor)):
        return False
    # A station may be renamed, so it counts only without serial numbers.
    by_serial = _compare_names(first.features.serial_key, second.features.serial_key)
    by_station = _compare_names(first.features.station_key, second.features.station_key)
    return next((x for x in (by_serial, by_station, is_same_model) if x is not None), None)


def _is_same_coil(first: AnalyzedScan, second: AnalyzedScan) -> bool | None:
    by_name = _compare_names(first.features.coil_name, second.features.coil_name)
    if by_name is not None:
        return by_name
    # The scanner selects elements by position: HE1-4 and HE1-4;NE1,2 are one coil.
    one, other = (
        set(re.findall(r"[A-Z]{2,}", (x.features.coil_elements or "").upper()))
        for x in (first, second)
    )
    return bool(one & other) if one and other else None


def _compare_names(first: str | None, second: str | None) -> bool | None:
    one, other = normalize_name(first), normalize_name(second)
    return one == other if one and other else None


def _name_scanner(scan: AnalyzedScan) -> str:
    scanner = scan.report.scanner
    field = scanner.field_t and f"({scanner.field_t:.2g} T)"
    name = " ".join(str(part) for part in (scanner.vendor, scanner.model, field) if part)
    return name.replace("_", " ") or "an unnamed scanner"


def _name_coil(scan: AnalyzedScan) -> str:
    return f"'{scan.features.coil_name or scan.features.coil_elements}'"
