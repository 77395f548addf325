"""The earlier and later versions of a report."""

from collections.abc import Sequence

from pydantic import AwareDatetime, Field
from sqlalchemy import select
from sqlalchemy.orm import Session

from scanwarden.schemas.records import Record
from scanwarden.schemas.report import Report, StudyReport, Verdict
from scanwarden.schemas.review import Decision
from scanwarden.storage import decisions, reports
from scanwarden.storage.tables import ReportRow, ReportSeriesRow, StudyReportRow


class ReportVersion(Record):
    """One version of a report, with its decisions, newest first."""

    id: str
    created_at: AwareDatetime
    verdict: Verdict
    instances: int | None = Field(description="Null for a study report.")
    is_current: bool
    decisions: list[Decision]


def list_report_versions(session: Session, report: Report | StudyReport) -> list[ReportVersion]:
    """Return `report`, those that it replaced and those that replaced it, newest first."""
    study_key = reports.get_study_key(session, report.id)
    rows: Sequence[tuple[Report | StudyReport, bool]]
    if isinstance(report, Report):
        rows = _list_scan_versions(session, report, study_key)
    else:
        row = StudyReportRow
        query = select(row.document, row.is_current).filter_by(study_key=study_key)
        found = session.execute(query.order_by(row.number.desc()))
        rows = [(StudyReport.model_validate_json(text), is_current) for text, is_current in found]
    return [
        ReportVersion(
            id=item.id,
            created_at=item.created_at,
            verdict=item.verdict,
            instances=item.source.instances if isinstance(item, Report) else None,
            is_current=is_current,
            decisions=decisions.list_decisions(session, item.id),
        )
        for item, is_current in rows
    ]


def _list_scan_versions(
    session: Session, report: Report, study_key: str | None
) -> list[tuple[Report, bool]]:
    """A version is linked by `supersedes`, or was merged into a later stack of its series."""
    links = ReportSeriesRow
    of_series = select(links.report_id).where(links.series_uid.in_(report.source.series_uids))
    query = select(ReportRow.document, ReportRow.is_current).filter_by(study_key=study_key)
    if report.source.series_uids:
        query = query.where(ReportRow.id.in_(of_series))
    found = session.execute(query.order_by(ReportRow.number))
    rows = [(Report.model_validate_json(text), is_current) for text, is_current in found]
    successors = {item.supersedes: item for item, _ in rows}
    for index, (item, is_current) in enumerate(rows):
        if not is_current and item.id not in successors:
            paths = set(item.source.paths)
            later = (other for other, _ in rows[index + 1 :])
            if merged := next((x for x in later if not paths.isdisjoint(x.source.paths)), None):
                successors[item.id] = merged

    def find_latest_id(item: Report) -> str:
        while item.id in successors:
            item = successors[item.id]
        return item.id

    latest_id = find_latest_id(report)
    return [row for row in reversed(rows) if find_latest_id(row[0]) == latest_id]
