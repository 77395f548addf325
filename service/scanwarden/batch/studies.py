"""Builds the study reports of a run."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence

from scanwarden.analysis.protocol.rules import AcquisitionProtocol
from scanwarden.checks.definitions import MISSING_SERIES
from scanwarden.checks.visits.trial_layout import TrialLayout
from scanwarden.pipeline.study import build_study_report, group_studies
from scanwarden.schemas.report import Report, Status, StudyReport
from scanwarden.schemas.trial import VisitFinding


def build_studies(
    reports: Sequence[Report],
    study_keys: Sequence[str],
    protocols: Sequence[AcquisitionProtocol],
    layout: TrialLayout,
) -> Iterator[tuple[StudyReport, Report]]:
    """Yield the report of each study, with its first member."""
    study_uids: list[str | None] = []
    visit_keys: list[Hashable] = []
    visit_indices = defaultdict(list)

    def index_reports() -> Iterator[Report]:
        for index, report in enumerate(reports):
            study_uids.append(report.study_uid)
            visit_keys.append(key := get_visit_key(report, layout) if protocols else None)
            if protocols and report.subject:
                visit_indices[key].append(index)
            yield report

    groups = group_studies(index_reports(), study_keys)
    patient_counts = Counter(study_uids[indices[0]] for indices in groups)
    for indices in groups:
        members = [reports[index] for index in indices]
        has_conflict = bool(uid := members[0].study_uid) and patient_counts[uid] > 1
        visit = [reports[index] for index in visit_indices.get(visit_keys[indices[0]], ())]
        study = build_study_report(
            members, protocols, Status.FINAL, has_conflict=has_conflict, visit_reports=visit
        )
        yield study, members[0]


def get_visit_key(report: Report, layout: TrialLayout) -> Hashable:
    """Return a key that the reports of one subject's visit share."""
    return layout.get_subject_key(report.labels), layout.get_visit_rank(report.visit)


def list_study_findings(study: StudyReport) -> list[VisitFinding]:
    """Return the findings of `study` for the pages, except those that its visit has already."""
    is_visit = study.subject and study.visit
    return [
        VisitFinding(site=study.site, subject=study.subject, visit=study.visit, finding=finding)
        for finding in study.findings
        if not (is_visit and finding.code == MISSING_SERIES.code)
    ]
