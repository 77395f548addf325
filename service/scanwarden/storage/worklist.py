"""The worklist: an entry for each current report."""

import time
from collections.abc import Sequence
from typing import Any

from sqlalchemy import delete, func, select, update
from sqlalchemy.orm import Session

from scanwarden.analysis.repeats import build_signature
from scanwarden.analysis.results import compute_verdict
from scanwarden.checks.protocol_status import has_deviation, is_protocol_checked
from scanwarden.schemas.report import Kind, Report, Route, Severity, Status, StudyReport, Verdict
from scanwarden.schemas.series_details import SeriesDetails
from scanwarden.storage.exam_updates import update_exam
from scanwarden.storage.former_names import delete_former_names
from scanwarden.storage.tables import EntryDetailsRow, StudyRow, WorklistRow
from scanwarden.storage.worklist_filters import WorklistFilters as WorklistFilters
from scanwarden.storage.worklist_filters import build_entry_conditions
from scanwarden.utils.search_text import build_search_text

RECENT_DAYS = 30
ENTRY_ORDER = (WorklistRow.is_open.desc(), WorklistRow.number.desc())


def add_report_entry(
    session: Session, report: Report, study: StudyRow, details: SeriesDetails | None = None
) -> None:
    """Add the entry for the scan `report` of `study`. Without `details`, it matches no repeat."""
    source = report.source
    _add_entry(
        session,
        report,
        study,
        build_signature(report, details).model_dump_json() if details else None,
        verdict=report.verdict,
        series_uid=next(iter(source.series_uids), None),
        is_unchecked=report.is_header_only or report.verdict in (Verdict.SKIPPED, Verdict.ERROR),
        scanner=report.scanner.id,
        route=report.route,
        series_number=None if source.series_number is None else str(source.series_number),
        description=source.description,
        headline=report.headline,
        is_checked=is_protocol_checked(report),
        deviates=has_deviation(report),
    )


def add_study_entry(session: Session, report: StudyReport, study: StudyRow) -> None:
    """Add a worklist entry for the study `report` if its own findings give a verdict."""
    if verdict := compute_verdict(report.findings):
        scanner = select(func.max(WorklistRow.scanner)).where(WorklistRow.study_key == study.key)
        _add_entry(
            session,
            report,
            study,
            verdict=verdict,
            scanner=session.scalar(scanner),
            route=Route.NONE,
            headline=report.findings[0].message,
            is_checked=False,
            deviates=False,
        )


def _add_entry(
    session: Session,
    report: Report | StudyReport,
    study: StudyRow,
    signature: str | None = None,
    **columns: Any,
) -> None:
    flagged = [finding for finding in report.findings if finding.severity is not Severity.INFO]
    anatomy = " ".join(finding.message for finding in flagged if finding.kind is Kind.ANATOMY)
    codes = " ".join(finding.code for finding in report.findings)
    entry = WorklistRow(
        id=report.id,
        is_study=isinstance(report, StudyReport),
        study_key=study.key,
        created_at=report.created_at.timestamp(),
        is_final=report.status is Status.FINAL,
        is_open=columns["verdict"].needs_attention,
        search=_build_search_text(study, columns.get("description"), codes),
        faults=" ".join(dict.fromkeys(f.code for f in flagged if f.kind is Kind.ACQUISITION)),
        is_anatomy=bool(anatomy),
        **columns,
    )
    session.add(entry)
    session.flush()
    scan = report if isinstance(report, Report) else None
    measurements = scan.measurements.items() if scan else ()
    values = {name: item.value for name, item in measurements if item.value is not None}
    session.add(
        EntryDetailsRow(
            number=entry.number,
            series_uids=" ".join(scan.source.series_uids if scan else ()),
            findings=codes,
            anatomy=anatomy,
            measurement_names=",".join(values),
            measurement_values=",".join(map(str, values.values())),
            signature=signature,
        )
    )
    update_exam(session, study.key, scan)


def update_search_text(session: Session, study: StudyRow) -> None:
    """Rebuild the search text of the entries and exam of `study` from its current identifiers."""
    query = select(WorklistRow, EntryDetailsRow.findings).join(EntryDetailsRow)
    for entry, codes in session.execute(query.where(WorklistRow.study_key == study.key)).all():
        entry.search = _build_search_text(study, entry.description, codes)
    if not (study.patient_name or study.patient_id):
        delete_former_names(session, study.key)
    update_exam(session, study.key)


def _build_search_text(study: StudyRow, description: str | None, codes: str) -> str:
    identifiers = (study.patient_name, study.patient_id, study.accession)
    return build_search_text(*identifiers, description, codes)


def remove_entry(session: Session, report_id: str | None) -> str | None:
    """Delete the entry of `report_id`, if any, and return its study key for `update_exam`."""
    deleted = delete(WorklistRow).filter_by(id=report_id).returning(WorklistRow.study_key)
    return session.scalar(deleted)


def mark_final(session: Session, report_id: str) -> None:
    """Mark the entry of `report_id` as final."""
    session.execute(update(WorklistRow).filter_by(id=report_id).values(is_final=True))


def get_entry(session: Session, report_id: str) -> WorklistRow | None:
    """Return the entry of `report_id`, or None if that report is not in the worklist."""
    return session.scalar(select(WorklistRow).filter_by(id=report_id))


def list_study_entries(session: Session, study_key: str) -> Sequence[WorklistRow]:
    """Return the entries of the study `study_key`, oldest first."""
    query = select(WorklistRow).filter_by(study_key=study_key).order_by(WorklistRow.number)
    return session.scalars(query).all()


def find_entry_numbers(session: Session, filters: WorklistFilters) -> Sequence[int]:
    """Return the row numbers of the entries that match `filters`: open ones first, then newest."""
    query = select(WorklistRow.number).where(*build_entry_conditions(session, filters))
    return session.scalars(query.order_by(*ENTRY_ORDER)).all()


def find_next_open_report(session: Session, report_id: str) -> WorklistRow | None:
    """Return the open entry that is next older than `report_id`, or after the oldest the newest."""
    query = select(WorklistRow).filter_by(is_open=True).where(WorklistRow.id != report_id)
    query = query.order_by(WorklistRow.number.desc()).limit(1)
    number = select(WorklistRow.number).filter_by(id=report_id).correlate(None).scalar_subquery()
    return session.scalar(query.where(WorklistRow.number < number)) or session.scalar(query)


def count_open_entries(session: Session) -> int:
    """Return the number of entries that need attention and have no decision."""
    return session.scalar(select(func.count()).where(WorklistRow.is_open == True)) or 0  # noqa: E712


def has_recent_entry(session: Session, scanner: str) -> bool:
    """Return whether `scanner` has an entry of the last `RECENT_DAYS`."""
    is_recent = WorklistRow.created_at > time.time() - RECENT_DAYS * 24 * 3600
    query = select(WorklistRow.number).filter_by(scanner=scanner).where(is_recent)
    return session.scalar(query.limit(1)) is not None
