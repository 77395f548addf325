"""Reads exams: each with its series, and what to do about them."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Select, exists, func, select
from sqlalchemy.orm import Session

from scanwarden.errors import NotFoundError
from scanwarden.outputs.exam_advice import build_advice, select_series_state
from scanwarden.schemas.exam import Exam, ExamAction, ExamSeries, SeriesReference, SeriesState
from scanwarden.schemas.records import Record
from scanwarden.schemas.report import Verdict
from scanwarden.schemas.review import Ruling
from scanwarden.storage import tables as t
from scanwarden.storage.exam_updates import TRIAL_FIELDS, get_series_key
from scanwarden.storage.worklist_filters import WorklistFilters, build_exam_conditions

# A row of `_ENTRY_COLUMNS`. ORM objects would triple the time to list a page of exams.
type _Entry = Any
_ENTRY_COLUMNS = (
    *("id", "study_key", "is_study", "series_uid", "series_number", "description", "route"),
    *("verdict", "decision", "is_final", "headline", "faults", "is_anatomy", "is_unchecked"),
    "repeated_by",
)
_STATE_RANKS = {state: rank for rank, state in enumerate(SeriesState)}
_VERDICT_RANKS: dict[str, int] = {verdict: -rank for rank, verdict in enumerate(Verdict)}
_UNANALYZED = (t.StackState.WAITING, t.StackState.QUEUED, t.StackState.RUNNING)
IDLE_MINUTES = 45


class ExamPage(Record):
    """One page of exams, newest first."""

    items: list[Exam]
    next_cursor: int | None


def get_exam(session: Session, study_key: str) -> Exam:
    """Return the exam `study_key`. Raises `NotFoundError` if it has no current report."""
    for exam in _load_exams(session, select(t.ExamRow).filter_by(study_key=study_key)):
        return exam
    raise NotFoundError("There is no exam with this key.")


def find_exams(session: Session, filters: WorklistFilters, limit: int, offset: int) -> list[Exam]:
    """Return a page of matching exams: those that need attention first, then newest first."""
    query = select(t.ExamRow).where(*build_exam_conditions(session, filters))
    query = query.order_by(t.ExamRow.is_open.desc(), t.ExamRow.number.desc())
    return _load_exams(session, query.limit(limit).offset(offset))


def find_exam_page(
    session: Session, filters: WorklistFilters, limit: int, cursor: int | None
) -> ExamPage:
    """Return up to `limit` matching exams from `cursor` on, in an order that decisions keep."""
    query = select(t.ExamRow).where(*build_exam_conditions(session, filters))
    if cursor is not None:
        query = query.where(t.ExamRow.number <= cursor)
    query = query.order_by(t.ExamRow.number.desc())
    rows = session.scalars(query.limit(limit + 1)).all()
    next_cursor = rows[limit].number if len(rows) > limit else None
    return ExamPage(items=_build_exams(session, rows[:limit]), next_cursor=next_cursor)


def find_current_exam(session: Session, scanner: str) -> Exam | None:
    """Return the exam that `scanner` began last, unless it has been idle for `IDLE_MINUTES`.

    Pulled exams do not count, and an exam of another day yields to one of today. Raises
    `NotFoundError` if there is no such scanner.
    """
    if session.get(t.ScannerRow, scanner) is None:
        raise NotFoundError("There is no scanner with this id.")
    now = datetime.now().astimezone()
    query = select(t.ExamRow).filter_by(scanner=scanner).join(t.StudyRow).filter_by(is_bulk=False)
    query = query.where(t.ExamRow.updated_at > now.timestamp() - 60 * IDLE_MINUTES)
    rows = session.scalars(query.order_by(t.ExamRow.number.desc()))
    current = min(rows, key=lambda row: row.exam_date != now.date(), default=None)
    return _build_exams(session, [current])[0] if current else None


def count_open_exams(session: Session) -> int:
    """Return the number of exams with a fault that has no decision and no repeat."""
    return session.scalar(select(func.count()).select_from(t.ExamRow).filter_by(is_open=True)) or 0


def count_unreported_exams(session: Session) -> int:
    """Return the number of studies that are arriving, and have no report yet."""
    query = select(func.count()).select_from(t.StudyRow).filter_by(is_open=True)
    has_exam = exists().where(t.ExamRow.study_key == t.StudyRow.key)
    has_images = exists().where(
        t.SeriesRow.study_key == t.StudyRow.key, t.InstanceRow.series_key == t.SeriesRow.key
    )
    return session.scalar(query.where(~has_exam, has_images)) or 0


def has_trial_exams(session: Session) -> bool:
    """Return whether any report has a subject, a visit or a site."""
    columns = (t.ReportRow.subject, t.ReportRow.visit, t.ReportRow.site)
    # A range, unlike IS NOT NULL, makes SQLite use the index.
    return any(session.scalar(select(exists().where(column > ""))) for column in columns)


def describe_identity(exam: t.ExamRow, study: t.StudyRow) -> dict[str, Any]:
    """Return the fields of `ExamIdentity`."""
    identifiers = ("patient_name", "patient_id", "accession", "has_identifiers")
    return {
        **{name: getattr(study, name) for name in identifiers},
        **{name: getattr(exam, name) for name in ("study_key", "scanner", *TRIAL_FIELDS)},
        "study_uid": study.uid,
        "exam_date": exam.exam_date if exam.has_date else None,
        "exam_time": exam.exam_time,
        "received_at": datetime.fromtimestamp(exam.created_at, UTC),
        "updated_at": datetime.fromtimestamp(exam.updated_at, UTC),
    }


def describe_reference(entry: _Entry) -> SeriesReference:
    """Return the reference to the series of the worklist `entry`."""
    return SeriesReference(
        report_id=entry.id, number=entry.series_number, description=entry.description
    )


def _load_exams(session: Session, query: Select[t.ExamRow]) -> list[Exam]:
    return _build_exams(session, session.scalars(query).all())


def _build_exams(session: Session, rows: Sequence[t.ExamRow]) -> list[Exam]:
    keys = [row.study_key for row in rows]
    studies = {
        s.key: s for s in session.scalars(select(t.StudyRow).where(t.StudyRow.key.in_(keys)))
    }
    corrected = select(t.FormerNameRow.study_key).where(t.FormerNameRow.study_key.in_(keys))
    corrected_keys = set(session.scalars(corrected))
    pending = _list_pending_series(session, [key for key in keys if studies[key].is_open])
    entries = defaultdict(list)
    query = select(*(getattr(t.WorklistRow, name) for name in _ENTRY_COLUMNS))
    for entry in session.execute(query.where(t.WorklistRow.study_key.in_(keys))):
        entries[entry.study_key].append(entry)
    exams = []
    for row in rows:
        study, own = studies[row.study_key], entries[row.study_key]
        series = _build_series([e for e in own if not e.is_study], has_images=study.has_images)
        study_actions = [
            ExamAction(text=e.headline, is_repeat=False, report_id=e.id, is_study_report=True)
            for e in own
            if e.is_study and e.decision != Ruling.ACCEPTED
        ]
        exams.append(
            Exam(
                **describe_identity(row, study),
                is_corrected=study.key in corrected_keys,
                needs_attention=row.is_open,
                advice=build_advice(series, study_actions, len(pending[study.key])),
                series=series,
            )
        )
    return exams


def _list_pending_series(session: Session, study_keys: Collection[str]) -> dict[str, set[str]]:
    """Return the keys of the series that have images without an analysis, by study key."""
    pending = defaultdict(set)
    stacks = select(t.StackRow.study_key, t.StackRow.series_keys).where(
        t.StackRow.study_key.in_(study_keys), t.StackRow.state.in_(_UNANALYZED)
    )
    for study_key, series_keys in session.execute(stacks):
        pending[study_key].update(series_keys[:1])
    series = select(t.SeriesRow.study_key, t.SeriesRow.key).filter_by(needs_assembly=True)
    for study_key, key in session.execute(series.where(t.SeriesRow.study_key.in_(study_keys))):
        pending[study_key].add(key)
    return pending


def _build_series(entries: Sequence[_Entry], *, has_images: bool) -> tuple[ExamSeries, ...]:
    """Return one record for the entries of each series, by series number."""
    by_id = {entry.id: entry for entry in entries}
    groups = defaultdict(list)
    for entry in sorted(entries, key=lambda e: (int(e.series_number or 0), e.id)):
        groups[get_series_key(entry)].append((_select_state(entry), entry))
    series = []
    for group in groups.values():
        group.sort(key=lambda pair: (_STATE_RANKS[pair[0]], _VERDICT_RANKS[pair[1].verdict]))
        state, lead = group[0]
        faults = (code for other, e in group if other is state for code in e.faults.split())
        repeat = by_id.get(lead.repeated_by)
        series.append(
            ExamSeries(
                **vars(describe_reference(lead)),
                report_ids=tuple(entry.id for _, entry in group),
                state=state,
                route=lead.route,
                verdict=lead.verdict,
                decision=lead.decision,
                is_final=all(entry.is_final for _, entry in group),
                reason=lead.headline,
                faults=tuple(dict.fromkeys(faults)),
                has_anatomy_finding=any(entry.is_anatomy for _, entry in group),
                has_images=has_images,
                repeated_by=repeat and describe_reference(repeat),
            )
        )
    return tuple(series)


def _select_state(entry: _Entry) -> SeriesState:
    return select_series_state(
        entry.verdict,
        entry.faults.split(),
        entry.decision,
        is_repeated=bool(entry.repeated_by),
        is_unchecked=entry.is_unchecked,
    )
