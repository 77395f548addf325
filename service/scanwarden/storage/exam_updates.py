"""Derives an exam's row, and its entries' repeats, from the entries of its study."""

from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from scanwarden.analysis.repeats import (
    Candidate,
    SeriesSignature,
    estimate_duration_seconds,
    find_repeats,
)
from scanwarden.schemas.report import Report, Verdict
from scanwarden.storage.tables import EntryDetailsRow, ExamRow, WorklistRow
from scanwarden.utils.search_text import build_search_text

TAGGED_COLUMNS = ("verdict", "route", "decision")
TRIAL_FIELDS = ("subject", "visit", "site")


def format_tag(column: str, value: str) -> str:
    """Return the text by which `ExamRow.tags` records an entry whose `column` has `value`."""
    return f"{column[0]}={value};"


def get_series_key(entry: WorklistRow) -> tuple[str | None, ...]:
    """Return a key that the entries of one series share, such as its planes or echoes."""
    return entry.series_uid or entry.id, entry.series_number, entry.description


def update_exam(session: Session, study_key: str, new_report: Report | None = None) -> None:
    """Bring the exam `study_key` up to date after any change to its entries or its patient."""
    query = select(WorklistRow, EntryDetailsRow.signature).outerjoin(EntryDetailsRow)
    query = query.where(WorklistRow.study_key == study_key).order_by(WorklistRow.number)
    if not (rows := session.execute(query).all()):
        session.execute(delete(ExamRow).filter_by(study_key=study_key))
        return
    entries = [entry for entry, _ in rows]
    candidates = {entry.id: _build_candidate(entry, text) for entry, text in rows if text}
    _update_repeats([entry for entry in entries if entry.id in candidates], candidates)
    for entry in entries:
        is_flagged = Verdict(entry.verdict).needs_attention
        entry.is_open = is_flagged and not (entry.decision or entry.repeated_by)
    exam = session.scalar(select(ExamRow).filter_by(study_key=study_key)) or ExamRow(
        study_key=study_key, created_at=entries[0].created_at
    )
    for name in TRIAL_FIELDS if new_report else ():
        setattr(exam, name, getattr(new_report, name) or getattr(exam, name))
    _set_exam_date(exam, list(candidates.values()))
    exam.scanner = next((entry.scanner for entry in entries if entry.scanner), None)
    exam.updated_at = max(entry.created_at for entry in entries)
    exam.is_open = any(entry.is_open and entry.faults for entry in entries)
    values = {(name, getattr(entry, name)) for entry in entries for name in TAGGED_COLUMNS}
    exam.tags = "".join(sorted(format_tag(name, value) for name, value in values if value))
    exam.search = build_search_text(exam.subject, *(entry.search for entry in entries))
    session.add(exam)


def _build_candidate(entry: WorklistRow, signature: str) -> Candidate:
    return Candidate(
        report_id=entry.id,
        series_uid=entry.series_uid,
        number=int(entry.series_number) if entry.series_number else None,
        description=entry.description or "",
        faults=entry.faults.split(),
        decision=entry.decision,
        is_unchecked=entry.is_unchecked,
        signature=SeriesSignature.model_validate_json(signature),
    )


def _update_repeats(entries: Sequence[WorklistRow], candidates: dict[str, Candidate]) -> None:
    """Set each entry's repeat. Only one entry of each acquired series counts in the statistics."""
    results = find_repeats(list(candidates.values()))
    acquired = {
        report_id: item
        for report_id, item in candidates.items()
        if item.signature.details.image_count and not item.signature.is_derived
    }
    starts = {start for item in acquired.values() if (start := item.signature.details.started_at)}
    counted = set()
    for entry in sorted(entries, key=lambda entry: not results[entry.id].is_discarded):
        result, key = results[entry.id], get_series_key(entry)
        entry.repeated_by, entry.protocol, entry.lost_seconds = result.repeated_by, None, None
        if entry.id in acquired and key not in counted:
            counted.add(key)
            entry.protocol = result.protocol
            if result.is_discarded:
                entry.lost_seconds = estimate_duration_seconds(acquired[entry.id], starts) or 0


def _set_exam_date(exam: ExamRow, candidates: Sequence[Candidate]) -> None:
    dated = (item.signature.details for item in candidates if item.signature.details.exam_date)
    details = min(dated, key=lambda item: (item.exam_date, str(item.exam_time)), default=None)
    if details and details.exam_date:
        exam.exam_date, exam.exam_time, exam.has_date = details.exam_date, details.exam_time, True
    elif not exam.has_date:
        exam.exam_date = datetime.fromtimestamp(exam.created_at).astimezone().date()
        exam.has_date = False
