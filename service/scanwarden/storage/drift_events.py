"""Drift events in the database."""

from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime

from pydantic import TypeAdapter
from sqlalchemy import ColumnElement, func, select
from sqlalchemy.orm import Session

from scanwarden.errors import NotFoundError
from scanwarden.schemas.drift import DriftAction, DriftEvent, DriftOutcome, MeasurementShift
from scanwarden.schemas.report import Route, Severity
from scanwarden.storage.tables import DriftEventRow

IS_OPEN = DriftEventRow.outcome.is_(None)
_SHIFTS = TypeAdapter(tuple[MeasurementShift, ...])


def get_event_row(session: Session, event_id: int) -> DriftEventRow:
    """Return the event `event_id`, or raise `NotFoundError`."""
    if (row := session.get(DriftEventRow, event_id)) is None:
        raise NotFoundError("There is no drift event with this id.")
    return row


def list_event_rows(session: Session, baseline_id: str) -> Sequence[DriftEventRow]:
    """Return the events of a baseline, oldest first."""
    query = select(DriftEventRow).filter_by(baseline_id=baseline_id)
    return session.scalars(query.order_by(DriftEventRow.id)).all()


def find_open_event(session: Session, baseline_id: str) -> DriftEventRow | None:
    """Return the oldest open event of a baseline, if it has one."""
    return next(iter(list_open_events(session, baseline_id)), None)


def list_open_events(session: Session, baseline_id: str) -> list[DriftEventRow]:
    """Return the open events of a baseline. Only a merge of scanners leaves more than one."""
    return [row for row in list_event_rows(session, baseline_id) if row.outcome is None]


def list_events(
    session: Session, *where: ColumnElement[bool], limit: int | None = None, offset: int = 0
) -> list[DriftEvent]:
    """Return the events that match `where`: open ones first, and then newest first."""
    query = select(DriftEventRow).where(*where).order_by(~IS_OPEN, DriftEventRow.id.desc())
    return list(map(describe_event, session.scalars(query.limit(limit).offset(offset))))


def count_events(session: Session) -> Sequence[tuple[str, str, str, int]]:
    """Return (scanner, severity, state, count). A state is an outcome, `new` or `acknowledged`."""
    row = DriftEventRow
    groups = (row.scanner, row.severity, row.outcome, row.acknowledgement.is_(None))
    return [
        (scanner, severity, outcome or ("new" if is_new else "acknowledged"), count)
        for scanner, severity, outcome, is_new, count in session.execute(
            select(*groups, func.count()).group_by(*groups)
        )
    ]


def get_shifts(row: DriftEventRow) -> tuple[MeasurementShift, ...]:
    """Return the shifted measurements of `row`."""
    return _SHIFTS.validate_json(row.shifts)


def set_shifts(row: DriftEventRow, shifts: Iterable[MeasurementShift]) -> None:
    """Replace the shifted measurements of `row`."""
    row.shifts = _SHIFTS.dump_json(tuple(shifts)).decode()


def end_event(
    row: DriftEventRow, outcome: DriftOutcome, action: DriftAction, end_key: str | None
) -> None:
    """End `row`. Later tests for drift omit its scans before `end_key`, if that is given."""
    row.outcome, row.end_key, row.ended_at = outcome, end_key, action.at.timestamp()
    row.ended_by, row.end_comment = action.user, action.comment


def describe_event(row: DriftEventRow) -> DriftEvent:
    """Return the API record for `row`."""
    day, acknowledgement, end = row.start_key[:10].strip(), None, None
    if row.acknowledgement:
        acknowledgement = DriftAction.model_validate_json(row.acknowledgement)
    if row.ended_at is not None:
        ended_at = datetime.fromtimestamp(row.ended_at, UTC)
        end = DriftAction(user=row.ended_by, at=ended_at, comment=row.end_comment or "")
    return DriftEvent(
        id=row.id,
        scanner=row.scanner,
        baseline_id=row.baseline_id,
        route=Route(row.route),
        protocol=row.protocol,
        severity=Severity(row.severity),
        started_on=date.fromisoformat(day) if day else None,
        detected_at=datetime.fromtimestamp(row.detected_at, UTC),
        shifts=get_shifts(row),
        acknowledgement=acknowledgement,
        outcome=DriftOutcome(row.outcome) if row.outcome else None,
        end=end,
    )
