"""The outbox in the database."""

from collections.abc import Collection, Sequence
from datetime import UTC, datetime

from sqlalchemy import delete, func, select, update
from sqlalchemy.orm import Session

from scanwarden.errors import NotFoundError, StateError
from scanwarden.schemas.alert import Backlog, Delivery, DeliveryState
from scanwarden.storage.clock import ServiceClock
from scanwarden.storage.tables import DeliveryRow, ReportRow

IS_WAITING = DeliveryRow.state == DeliveryState.WAITING
DAY_SECONDS = 24 * 3600
# A delivery is retried for this long, and stays listed for this long after its last attempt.
_DELIVERY_DAYS = 30


def add_delivery(
    session: Session,
    clock: ServiceClock,
    destination: str,
    kind: str,
    content: str,
    report_id: str | None = None,
) -> None:
    """Queue `content` for `destination`, due immediately."""
    session.add(
        DeliveryRow(
            destination=destination,
            kind=kind,
            report_id=report_id,
            content=content,
            state=DeliveryState.WAITING,
            created_at=(now := clock.now()) + clock.get_offset(),
            queued_at=now,
            due_at=now,
        )
    )


def expire_deliveries(session: Session, now: float) -> int:
    """Delete old completed deliveries, expire overdue ones, and return the number expired."""
    cutoff = now - _DELIVERY_DAYS * DAY_SECONDS
    is_ended = DeliveryRow.state.in_(set(DeliveryState) - {DeliveryState.WAITING})
    session.execute(delete(DeliveryRow).where(is_ended, DeliveryRow.due_at < cutoff))
    overdue = update(DeliveryRow).where(IS_WAITING, DeliveryRow.queued_at < cutoff)
    ended = overdue.values(state=DeliveryState.EXPIRED, due_at=now).returning(DeliveryRow.id)
    return len(session.scalars(ended).all())


def get_next_delivery(session: Session, destination: str) -> DeliveryRow | None:
    """Return the waiting delivery due first. Backoff keeps a failing one from blocking others."""
    query = select(DeliveryRow).filter_by(destination=destination).where(IS_WAITING)
    return session.scalars(query.order_by(DeliveryRow.due_at, DeliveryRow.id).limit(1)).first()


def retry_waiting_deliveries(session: Session, destination: str) -> None:
    """Make all waiting deliveries for `destination` due immediately, in their original order."""
    waiting = update(DeliveryRow).filter_by(destination=destination).where(IS_WAITING)
    session.execute(waiting.values(due_at=DeliveryRow.queued_at))


def retry_delivery(
    session: Session,
    delivery_id: int,
    now: float,
    configured: Collection[str],
    *,
    only_waiting: bool,
) -> Delivery:
    """Make a delivery due now. Unless `only_waiting`, that includes one that has ended."""
    row = _get_delivery_row(session, delivery_id)
    if row.state != DeliveryState.WAITING and not only_waiting:
        row.state, row.queued_at = DeliveryState.WAITING, now
    if row.state == DeliveryState.WAITING:
        row.due_at = row.queued_at
    return _describe_deliveries(session, [row], configured)[0]


def discard_delivery(session: Session, delivery_id: int) -> Delivery:
    """Mark a waiting delivery as discarded, and return it."""
    if (row := _get_delivery_row(session, delivery_id)).state != DeliveryState.WAITING:
        raise StateError(f"This delivery is {row.state}, not waiting.")
    row.state = DeliveryState.DISCARDED
    return _describe_deliveries(session, [row], ())[0]


def reroute_deliveries(session: Session, old_name: str, new_name: str, *, is_channel: bool) -> int:
    """Move waiting alerts (if `is_channel`) or results to `new_name`, and return their count."""
    is_alert = DeliveryRow.kind == "alert"
    waiting = update(DeliveryRow).filter_by(destination=old_name)
    waiting = waiting.where(IS_WAITING, is_alert if is_channel else ~is_alert)
    moved = waiting.values(destination=new_name, due_at=DeliveryRow.queued_at)
    if not (count := len(session.scalars(moved.returning(DeliveryRow.id)).all())):
        kind = "alert" if is_channel else "result"
        raise StateError(f"No {kind} waits for {old_name}, and {new_name} takes nothing else.")
    return count


def list_deliveries(
    session: Session,
    configured: Collection[str],
    limit: int,
    offset: int = 0,
    report_id: str | None = None,
) -> list[Delivery]:
    """Return a page of deliveries: waiting ones first, and newest first within each group."""
    query = select(DeliveryRow).filter_by(**{"report_id": report_id} if report_id else {})
    newest = query.order_by(DeliveryRow.id.desc())
    rows = [*session.scalars(newest.where(IS_WAITING).limit(limit).offset(offset))]
    count = session.scalar(query.where(IS_WAITING).with_only_columns(func.count())) or 0
    others = newest.where(~IS_WAITING).limit(limit - len(rows)).offset(max(offset - count, 0))
    return _describe_deliveries(session, [*rows, *session.scalars(others)], configured)


def list_stranded_destinations(session: Session, configured: Collection[str]) -> Sequence[str]:
    """Return the destinations that have waiting deliveries and are not `configured`."""
    names = select(DeliveryRow.destination).distinct().order_by(DeliveryRow.destination)
    query = names.where(IS_WAITING, DeliveryRow.destination.not_in(configured))
    return session.scalars(query).all()


def count_recent_refusals(session: Session, now: float) -> dict[str, int]:
    """Return the number of deliveries that each destination refused in the last 24 hours."""
    query = select(DeliveryRow.destination, func.count()).filter_by(state=DeliveryState.REFUSED)
    query = query.where(DeliveryRow.due_at > now - DAY_SECONDS).group_by(DeliveryRow.destination)
    return dict(session.execute(query).all())


def list_backlogs(
    session: Session, clock: ServiceClock, destinations: Sequence[str]
) -> list[Backlog]:
    """Return the backlog of waiting deliveries for each of `destinations`."""
    totals = select(func.count(), func.min(DeliveryRow.queued_at), func.sum(DeliveryRow.attempts))
    results = []
    for name in destinations:
        query = totals.where(IS_WAITING, DeliveryRow.destination == name)
        count, oldest, attempts = session.execute(query).one()
        since = clock.to_datetime(oldest) if count else None
        results.append(
            Backlog(destination=name, waiting=count, oldest=since, failed_attempts=attempts or 0)
        )
    return results


def _get_delivery_row(session: Session, delivery_id: int) -> DeliveryRow:
    if (row := session.get(DeliveryRow, delivery_id)) is None:
        raise NotFoundError("There is no delivery with this id.")
    return row


def _describe_deliveries(
    session: Session, rows: Sequence[DeliveryRow], configured: Collection[str]
) -> list[Delivery]:
    query = select(ReportRow.id, ReportRow.study_key)
    reports = session.execute(query.where(ReportRow.id.in_({row.report_id for row in rows})))
    exams: dict[str | None, str | None] = {report.id: report.study_key for report in reports}
    deliveries = []
    for row in rows:
        fields = {name: getattr(row, name) for name in Delivery.model_fields.keys() - {"exam"}}
        fields["created_at"] = datetime.fromtimestamp(row.created_at, UTC)
        if row.state == DeliveryState.WAITING and row.destination not in configured:
            fields["state"] = DeliveryState.STRANDED
        deliveries.append(Delivery(**fields, exam=exams.get(row.report_id)))
    return deliveries
