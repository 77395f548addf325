"""Orders the scans of a run by visit, and adds to each report what depends on other scans."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from scanwarden.analysis.protocol.rules import AcquisitionProtocol
from scanwarden.analysis.results import compute_verdict, sort_findings
from scanwarden.checks.required_series import find_missing_visit_series, list_trial_visits
from scanwarden.checks.visits.definitions import CheckOutcome
from scanwarden.checks.visits.features import AnalyzedScan
from scanwarden.checks.visits.history import SubjectHistories, skip_visit_checks
from scanwarden.checks.visits.missing_visits import SubjectVisits, find_missing_visits
from scanwarden.checks.visits.resubmission import SubmissionIndex
from scanwarden.checks.visits.trial_layout import SubjectKey, TrialLayout
from scanwarden.inputs.listings import Listing
from scanwarden.pipeline.checklist import build_check
from scanwarden.schemas.report import Report, Verdict
from scanwarden.schemas.trial import VisitFinding


class _Position(NamedTuple):
    visit_rank: int
    group_index: int  # the source index of the first scan of the subject's visit
    source_index: int
    is_visit: bool


class ScanComparison:
    """Compares the scans of `sources` with each other, in the order of `source_indices`.

    That is by visit, and then as given, so that a follow-up comes after every baseline.
    """

    def __init__(
        self, sources: Iterable[Listing], protocols: Sequence[AcquisitionProtocol]
    ) -> None:
        listed = [(s.labels, s.entry.path if s.entry.subject else None) for s in sources]
        self.layout = TrialLayout([labels for labels, _ in listed], list_trial_visits(protocols))
        self.submissions = SubmissionIndex()
        self.pixel_digests: dict[str, str | None] = {}  # by report id
        self._protocols, self._histories = protocols, SubjectHistories()
        self._subjects: dict[SubjectKey, SubjectVisits] = {}
        self._missing_series: list[VisitFinding] = []
        group_indices: dict[Hashable, int] = {}
        positions = []
        for index, (labels, row_path) in enumerate(listed):
            rank = self.layout.get_visit_rank(labels.visit)
            # In a manifest that names no visit, each row of a subject stands for one.
            is_visit = bool(labels.subject and (labels.visit or row_path))
            visit_key = (self.layout.get_subject_key(labels), rank if labels.visit else row_path)
            group_index = group_indices.setdefault(visit_key, index) if is_visit else index
            positions.append(_Position(rank, group_index, index, is_visit))
        self._positions = sorted(positions)
        self.source_indices = [position.source_index for position in self._positions]

    def compare_scans(self, scans: Iterable[AnalyzedScan]) -> Iterator[Report]:
        """Yield the final report of each of `scans`, as soon as its visit is complete."""
        remaining = iter(scans)
        for _, group in groupby(self._positions, lambda position: position.group_index):
            positions = list(group)
            members = [next(remaining) for _ in positions]
            yield from self._compare_group(members, is_visit=positions[0].is_visit)

    def list_visit_findings(self) -> list[VisitFinding]:
        """Return the missing visits and series, once every scan has been compared."""
        subjects = list(self._subjects.values())
        return [*find_missing_visits(subjects, self.layout), *self._missing_series]

    def _compare_group(self, scans: list[AnalyzedScan], *, is_visit: bool) -> Iterator[Report]:
        submissions = [self.submissions.check_scan(scan) for scan in scans]
        outcomes = {}
        if is_visit:
            outcomes = {
                scan.report.id: skip_visit_checks(scan, "its images are those of another exam")
                for scan, submission in zip(scans, submissions, strict=True)
                if compute_verdict(submission.findings)
            }
            subject = self.layout.get_subject_key(scans[0].report.labels)
            originals = [scan for scan in scans if scan.report.id not in outcomes]
            outcomes |= self._histories.check_visit(subject, originals)
            self._record_visit(subject, scans)
        for scan, submission in zip(scans, submissions, strict=True):
            report = scan.report
            self.pixel_digests[report.id] = scan.features.pixel_digest
            is_listed = submission.findings or (report.subject and report.analyzer)
            own = [submission] if is_listed else []
            yield _add_outcomes(report, [*own, *outcomes.get(report.id, ())])

    def _record_visit(self, key: SubjectKey, scans: Sequence[AnalyzedScan]) -> None:
        reports = [scan.report for scan in scans]
        subject, visit = reports[0].subject, reports[0].visit
        if not (subject and visit):
            return
        record = self._subjects.setdefault(key, SubjectVisits(subject))
        record.site = next((report.site for report in reports if report.site), record.site)
        dates = filter(None, (scan.features.acquired_on for scan in scans))
        record.dates[self.layout.get_visit_rank(visit)] = min(dates, default=None)
        self._missing_series += find_missing_visit_series(self._protocols, reports, record.site)


def _add_outcomes(report: Report, outcomes: Sequence[CheckOutcome]) -> Report:
    if not outcomes:
        return report
    findings, checks = list(report.findings), list(report.checks)
    for definition, new_findings, reason in outcomes:
        findings += new_findings
        flagged = (
            " ".join(x.message for x in new_findings) if compute_verdict(new_findings) else None
        )
        checks.append(build_check(definition.code, reason, flagged))
    verdicts = (report.verdict, compute_verdict(findings) or report.verdict)
    verdict = max(verdicts, key=list(Verdict).index)
    update = {"findings": sort_findings(findings), "checks": tuple(checks), "verdict": verdict}
    return report.model_copy(update=update)
