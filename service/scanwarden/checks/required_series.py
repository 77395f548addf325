"""Finds the required series that a study or a visit lacks."""

from collections.abc import Iterator, Sequence

from scanwarden.analysis.protocol.rules import AcquisitionProtocol
from scanwarden.analysis.protocol.trial import Trial, TrialVisit, normalize_visit
from scanwarden.checks.definitions import MISSING_SERIES
from scanwarden.checks.exam_protocols import find_missing_exam_series
from scanwarden.imaging.bids import matches_converted_text
from scanwarden.imaging.header import matches_pattern
from scanwarden.schemas.report import Finding, Report, Route, Severity
from scanwarden.schemas.trial import VisitFinding


def list_trial_visits(protocols: Sequence[AcquisitionProtocol]) -> tuple[TrialVisit, ...]:
    """Return the visits of the trial among `protocols` in order, or () if there is none."""
    return next((p.trial.visits for p in protocols if p.trial and p.trial.visits), ())


def find_visit_index(visits: Sequence[TrialVisit], label: str | None) -> int | None:
    """Return the index in `visits` of the visit whose name or alias is `label`, if any."""
    key = label and normalize_visit(label)
    return next((index for index, visit in enumerate(visits) if key in visit.keys), None)


def find_missing_visit_series(
    protocols: Sequence[AcquisitionProtocol],
    reports: Sequence[Report],
    default_site: str | None = None,
) -> Iterator[VisitFinding]:
    """Yield a finding for each required series that `reports`, of one subject's visit, lack."""
    site = next((report.site for report in reports if report.site), default_site)
    for finding in _find_missing(protocols, reports, reports, "visit", is_final=True):
        yield VisitFinding(
            site=site, subject=reports[0].subject, visit=reports[0].visit, finding=finding
        )


def find_missing_series(
    protocols: Sequence[AcquisitionProtocol],
    reports: Sequence[Report],
    *,
    is_final: bool,
    visit_reports: Sequence[Report] = (),
) -> Iterator[Finding]:
    """Yield a finding for each required series that is in neither the study nor its visit.

    It is `info` unless the study `is_final`.
    """
    received = [*reports, *visit_reports]
    yield from _find_missing(protocols, reports, received, "study", is_final=is_final)
    yield from find_missing_exam_series(protocols, received, is_final=is_final)


def _find_missing(
    protocols: Sequence[AcquisitionProtocol],
    reports: Sequence[Report],
    received: Sequence[Report],
    scope: str,
    *,
    is_final: bool,
) -> Iterator[Finding]:
    names = [(name, r) for r in received for name in _list_series_names(r, protocols)]
    for protocol, required_series in _list_requirements(protocols, reports):
        for expected in dict.fromkeys(required_series):
            if not any(_matches_name(expected, name, report) for name, report in names):
                yield MISSING_SERIES.create(
                    severity=protocol.severity if is_final else Severity.INFO,
                    message=f"The {scope} has no series '{expected}'{'' if is_final else ' yet'}; "
                    f"protocol {protocol.name} requires one.",
                    parameter=expected,
                )


def _list_requirements(
    protocols: Sequence[AcquisitionProtocol], reports: Sequence[Report]
) -> Iterator[tuple[AcquisitionProtocol | Trial, Sequence[str]]]:
    applied = {name for r in reports if r.protocol for name in r.protocol.checked_against}
    yield from ((p, p.required_series) for p in protocols if p.name in applied)
    label = next((report.visit for report in reports if report.visit), None)
    has_subject = any(report.subject for report in reports)
    for trial in dict.fromkeys(protocol.trial for protocol in protocols if protocol.trial):
        index = find_visit_index(trial.visits, label)
        is_applied = any(p.name in applied for p in protocols if p.trial == trial)
        if index is not None:
            yield trial, (*trial.required_series, *trial.visits[index].required_series)
        elif is_applied or (trial.visits and has_subject and label is None):
            yield trial, trial.required_series


def _list_series_names(report: Report, protocols: Sequence[AcquisitionProtocol]) -> list[str]:
    """Return the names by which `required_series` may refer to the scan of `report`."""
    if acquisition := report.protocol:
        own = (report.route, report.source.description, acquisition.parameters.get("protocol_name"))
        acquired = [] if acquisition.is_derived else [str(name or "") for name in own]
        return [*acquisition.checked_against, *acquired]
    if report.route is Route.NONE:
        return []
    # No protocol is applied to a volume file without a sidecar, but its route is known.
    routes = ((protocol.name, protocol.applies_to.get("route")) for protocol in protocols)
    return [report.route, *(name for name, r in routes if r and r.allows_value(report.route))]


def _matches_name(pattern: str, name: str, report: Report) -> bool:
    is_converted = not report.source.series_uids
    return (matches_converted_text if is_converted else matches_pattern)(pattern, name)
