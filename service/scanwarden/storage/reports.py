"""Reports and study reports in the database."""

from collections.abc import Collection, Iterator

from sqlalchemy import ColumnElement, Select, delete, select, update
from sqlalchemy.orm import Session

from scanwarden.errors import NotFoundError
from scanwarden.schemas.records import Record
from scanwarden.schemas.report import Report, Route, Status, StudyReport, Verdict
from scanwarden.schemas.series_details import SeriesDetails
from scanwarden.storage import worklist
from scanwarden.storage.exam_updates import TRIAL_FIELDS, update_exam
from scanwarden.storage.tables import (
    ExamRow,
    ReportRow,
    ReportSeriesRow,
    StudyReportRow,
    StudyRow,
    WorklistRow,
)


class Page[T: (Report, StudyReport)](Record):
    """One page of reports, newest first."""

    items: list[T]
    next_cursor: int | None


def add_report(
    session: Session, report: Report, study: StudyRow, details: SeriesDetails | None = None
) -> None:
    """Store `report`, add it to the worklist, and withdraw the report that it supersedes."""
    _mark_superseded(session, report.supersedes)
    worklist.add_report_entry(session, report, study, details)
    session.add(
        ReportRow(
            id=report.id,
            study_key=study.key,
            study_uid=report.study_uid,
            route=report.route,
            verdict=report.verdict,
            status=report.status,
            is_current=True,
            document=report.model_dump_json(),
            **report.model_dump(include=set(TRIAL_FIELDS)),
        )
    )
    session.flush()
    session.add_all(
        ReportSeriesRow(series_uid=uid, report_id=report.id) for uid in report.source.series_uids
    )


def withdraw_report(session: Session, report_id: str | None) -> None:
    """Remove a report from all listings. It can still be fetched by `report_id`."""
    if study_key := _mark_superseded(session, report_id):
        update_exam(session, study_key)


def _mark_superseded(session: Session, report_id: str | None) -> str | None:
    session.execute(update(ReportRow).where(ReportRow.id == report_id).values(is_current=False))
    return worklist.remove_entry(session, report_id)


def remove_subject(session: Session, study_key: str) -> None:
    """Remove the subject ID, which identifies the patient, from the study's reports and exam."""
    remove_report_subjects(session, ReportRow.study_key == study_key)
    for row in session.scalars(select(StudyReportRow).filter_by(study_key=study_key)).all():
        if (report := StudyReport.model_validate_json(row.document)).subject:
            row.document = report.model_copy(update={"subject": None}).model_dump_json()
    session.execute(update(ExamRow).filter_by(study_key=study_key).values(subject=None))
    update_exam(session, study_key)


def remove_report_subjects(session: Session, condition: ColumnElement[bool]) -> None:
    """Remove the subject ID from the stored reports that meet `condition`."""
    for row in session.scalars(select(ReportRow).where(condition)).all():
        if row.subject:
            report = Report.model_validate_json(row.document).model_copy(update={"subject": None})
            row.subject, row.document = None, report.model_dump_json()


def finalize_report(session: Session, report_id: str | None) -> Report:
    """Set the status of a stored report to final, and return the updated report."""
    row = session.scalars(select(ReportRow).where(ReportRow.id == report_id)).one()
    report = Report.model_validate_json(row.document).model_copy(update={"status": Status.FINAL})
    row.status, row.document = report.status, report.model_dump_json()
    worklist.mark_final(session, report.id)
    return report


def get_report(session: Session, report_id: str) -> Report:
    """Return the report `report_id`, or raise `NotFoundError`."""
    for report in get_reports(session, [report_id]):
        return report
    raise NotFoundError("There is no report with this id.")


def get_history(session: Session, report_id: str | None) -> Iterator[Report]:
    """Yield the report `report_id` and then the reports that it supersedes, newest first."""
    while report_id and (found := get_reports(session, [report_id])):
        yield found[0]
        report_id = found[0].supersedes


def find_last_final_report(session: Session, report_id: str | None) -> Report | None:
    """Return the newest final (published) report in the history of `report_id`, if any."""
    return next((r for r in get_history(session, report_id) if r.status is Status.FINAL), None)


def get_study_key(session: Session, report_id: str) -> str | None:
    """Return the key of the study that has the report or study report `report_id`."""
    study_key = session.scalar(select(ReportRow.study_key).filter_by(id=report_id))
    return study_key or session.scalar(select(StudyReportRow.study_key).filter_by(id=report_id))


def get_reports(session: Session, report_ids: Collection[str]) -> list[Report]:
    """Return the stored reports among `report_ids`, in no particular order."""
    documents = session.scalars(select(ReportRow.document).where(ReportRow.id.in_(report_ids)))
    return [Report.model_validate_json(document) for document in documents]


def find_reports(
    session: Session,
    *,
    series_uid: str | None,
    study_uid: str | None,
    route: Route | None,
    verdict: Verdict | None,
    status: Status | None,
    cursor: int | None,
    limit: int,
    subject: str | None = None,
    visit: str | None = None,
    site: str | None = None,
) -> Page[Report]:
    """Return a page of the current reports that match every filter that is not None."""
    query = select(ReportRow.number, ReportRow.document)
    if series_uid is not None:
        query = query.join(ReportSeriesRow).where(ReportSeriesRow.series_uid == series_uid)
    for column, expected in (
        (ReportRow.study_uid, study_uid),
        (ReportRow.route, route),
        (ReportRow.verdict, verdict),
        (ReportRow.status, status),
        (ReportRow.subject, subject),
        (ReportRow.visit, visit),
        (ReportRow.site, site),
    ):
        if expected is not None:
            query = query.where(column == expected)
    documents, next_cursor = _fetch_page(session, query, ReportRow, cursor, limit)
    return Page(items=list(map(Report.model_validate_json, documents)), next_cursor=next_cursor)


def find_study_reports(
    session: Session, *, study_uid: str | None, cursor: int | None, limit: int
) -> Page[StudyReport]:
    """Return a page of the current study reports, optionally only those of `study_uid`."""
    query = select(StudyReportRow.number, StudyReportRow.document)
    if study_uid is not None:
        query = query.where(StudyReportRow.study_uid == study_uid)
    documents, next_cursor = _fetch_page(session, query, StudyReportRow, cursor, limit)
    items = list(map(StudyReport.model_validate_json, documents))
    return Page(items=items, next_cursor=next_cursor)


def get_study_report(session: Session, report_id: str) -> StudyReport:
    """Return the newest study report with `report_id`, or raise `NotFoundError`."""
    query = (
        select(StudyReportRow.document)
        .filter_by(id=report_id)
        .order_by(StudyReportRow.number.desc())
    )
    if (document := session.scalars(query).first()) is None:
        raise NotFoundError("There is no study report with this id.")
    return StudyReport.model_validate_json(document)


def get_current_study_report(session: Session, study_key: str) -> StudyReport | None:
    """Return the study's report that no other supersedes, if it has one."""
    query = select(StudyReportRow.document).filter_by(study_key=study_key, is_current=True)
    return StudyReport.model_validate_json(text) if (text := session.scalar(query)) else None


def put_study_report(session: Session, report: StudyReport, study: StudyRow) -> None:
    """Store `report`, superseding the study's final report or replacing its provisional one."""
    current = select(StudyReportRow).filter_by(study_key=study.key, is_current=True)
    for row in session.scalars(current).all():
        if worklist.remove_entry(session, row.id):
            update_exam(session, study.key)
        if StudyReport.model_validate_json(row.document).status is Status.FINAL:
            row.is_current = False
        else:
            session.delete(row)
    worklist.add_study_entry(session, report, study)
    session.add(
        StudyReportRow(
            id=report.id,
            study_key=study.key,
            study_uid=report.study_uid,
            is_current=True,
            document=report.model_dump_json(),
        )
    )


def delete_study_reports(session: Session, study_key: str) -> None:
    """Delete all study reports of `study_key`, and their worklist entry."""
    session.execute(delete(WorklistRow).filter_by(study_key=study_key, is_study=True))
    session.execute(delete(StudyReportRow).filter_by(study_key=study_key))
    update_exam(session, study_key)


def _fetch_page(
    session: Session,
    query: Select[int, str],
    table: type[ReportRow] | type[StudyReportRow],
    cursor: int | None,
    limit: int,
) -> tuple[list[str], int | None]:
    query = query.where(table.is_current).order_by(table.number.desc()).limit(limit + 1)
    if cursor is not None:
        query = query.where(table.number <= cursor)
    rows = session.execute(query).all()
    return [document for _, document in rows[:limit]], rows[limit][0] if len(rows) > limit else None
