"""Compares each visit of a subject with the earlier ones."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence

from scanwarden.analysis.results import compute_verdict
from scanwarden.checks.visits.definitions import (
    COIL_CHANGED,
    DIFFERENT_PERSON,
    PARAMETERS_CHANGED,
    SCANNER_CHANGED,
    CheckOutcome,
)
from scanwarden.checks.visits.equipment_changes import check_coil_change, check_scanner_change
from scanwarden.checks.visits.features import AnalyzedScan
from scanwarden.checks.visits.parameter_changes import check_parameter_changes, get_series_kind
from scanwarden.checks.visits.same_person import check_same_person
from scanwarden.checks.visits.trial_layout import SubjectKey
from scanwarden.schemas.report import Severity
from scanwarden.utils.sequences import DiskBackedList

# These bound the work for each scan: earlier visits, and series of one kind at a visit.
_MAX_VISIT_COUNT, _MAX_SERIES_COUNT = 3, 32
_CHECKS = (SCANNER_CHANGED, COIL_CHANGED, PARAMETERS_CHANGED, DIFFERENT_PERSON)


class SubjectHistories:
    """The latest visits of each subject, for each kind of series. The scans are kept on disk."""

    def __init__(self) -> None:
        self._visits = DiskBackedList[list[AnalyzedScan]]()
        # By subject and series kind, or None for any kind: indices in `_visits`, the latest first.
        self._indices: defaultdict[tuple[SubjectKey, str | None], deque[int]] = defaultdict(
            lambda: deque(maxlen=_MAX_VISIT_COUNT)
        )

    def check_visit(
        self, subject: SubjectKey, scans: Sequence[AnalyzedScan]
    ) -> dict[str, list[CheckOutcome]]:
        """Return the outcomes of the `scans` of the subject's next visit by report id; add it."""
        by_kind, outcomes = defaultdict(list), {}
        acquisitions = list(filter(_is_acquisition, scans))
        for scan in acquisitions:
            by_kind[get_series_kind(scan.report)].append(scan)
        any_visits = self._load_visits(subject, None)
        for kind, siblings in by_kind.items():
            visits = self._load_visits(subject, kind)
            for scan in siblings:
                checked = _check_scan(scan, siblings[:_MAX_SERIES_COUNT], visits, any_visits)
                outcomes[scan.report.id] = _select_applicable(scan, checked)
            self._add_visit(subject, kind, siblings)
        self._add_visit(subject, None, acquisitions)
        return outcomes

    def _load_visits(self, subject: SubjectKey, kind: str | None) -> list[list[AnalyzedScan]]:
        return [self._visits[index] for index in self._indices[subject, kind]]

    def _add_visit(self, subject: SubjectKey, kind: str | None, scans: list[AnalyzedScan]) -> None:
        if scans:
            self._indices[subject, kind].appendleft(len(self._visits))
            self._visits.append(scans[:_MAX_SERIES_COUNT])


def skip_visit_checks(scan: AnalyzedScan, reason: str) -> list[CheckOutcome]:
    """Return the outcomes of a `scan` that is not compared with earlier visits, for `reason`."""
    return _select_applicable(scan, (CheckOutcome(x, not_run_reason=reason) for x in _CHECKS))


def _is_acquisition(scan: AnalyzedScan) -> bool:
    protocol = scan.report.protocol
    is_acquired = not protocol.is_derived if protocol else bool(scan.report.analyzer)
    return is_acquired and not scan.features.is_localizer


def _select_applicable(scan: AnalyzedScan, outcomes: Iterable[CheckOutcome]) -> list[CheckOutcome]:
    is_brain = scan.report.analyzer == "brain"
    return [item for item in outcomes if is_brain or item.definition is not DIFFERENT_PERSON]


def _check_scan(
    scan: AnalyzedScan,
    siblings: Sequence[AnalyzedScan],
    visits: Sequence[Sequence[AnalyzedScan]],
    any_visits: Sequence[Sequence[AnalyzedScan]],
) -> Iterator[CheckOutcome]:
    """`visits` have the earlier series of the kind of `scan`, and `any_visits` all series."""
    if not any_visits:
        yield from skip_visit_checks(scan, "there is no earlier visit to compare with")
        return
    yield (scanner := check_scanner_change(scan, visits or any_visits))
    for outcome in check_coil_change(scan, visits), check_parameter_changes(scan, siblings, visits):
        # Another scanner has other coils and settings, which are not faults of their own.
        if compute_verdict(scanner.findings):
            lowered = (x.model_copy(update={"severity": Severity.INFO}) for x in outcome.findings)
            reason = "the scanner has changed" if outcome.findings else outcome.not_run_reason
            outcome = CheckOutcome(outcome.definition, tuple(lowered), reason)
        yield outcome
    yield check_same_person(scan, [other for visit in visits for other in visit])
