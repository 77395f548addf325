"""Queues a weekly digest of each scanner for the alert channels."""

from collections.abc import Iterator, Sequence
from datetime import date, datetime, time, timedelta
from functools import cache

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from scanwarden.checks.definitions import DRIFT
from scanwarden.runtime.alerts.messages import Alert, Notice
from scanwarden.runtime.alerts.routing import list_scanner_aliases, matches_channel, matches_scanner
from scanwarden.runtime.attention_reasons import format_count
from scanwarden.runtime.scanner_status import list_scanner_statuses
from scanwarden.schemas.report import Severity
from scanwarden.schemas.scanner_status import (
    ReasonCode,
    ScannerActivity,
    ScannerStatus,
    build_scanner_path,
)
from scanwarden.settings import Settings
from scanwarden.settings.service import AlertChannel
from scanwarden.storage import drift_events
from scanwarden.storage.clock import ServiceClock
from scanwarden.storage.deliveries import DAY_SECONDS, add_delivery
from scanwarden.storage.mutes import get_mute_end
from scanwarden.storage.scanner_activity import compute_activities
from scanwarden.storage.scanners import get_assigned_name
from scanwarden.storage.tables import DigestWeekRow, DriftEventRow, PendingDigestRow

_SEND_TIME, _WEEK = timedelta(hours=7), timedelta(weeks=1)
# A step of the wall clock into another week must not bring a second digest.
_MIN_INTERVAL_SECONDS = 6 * DAY_SECONDS


def queue_digests(
    session: Session, clock: ServiceClock, settings: Settings, offset_at_start: int
) -> None:
    """Queue the digests that are due. That of a muted scanner waits until its mute ends.

    `offset_at_start` is the offset of `clock` when this process started.
    """
    if not (settings.alerts.weekly_digest and settings.alerts.channels):
        return
    if monday := _open_week(session, clock, offset_at_start):
        statuses = list_scanner_statuses(session, clock, settings)
        session.add_all(
            PendingDigestRow(scanner=s.scanner, monday=monday) for s in statuses if s.is_in_use
        )
    pending = session.scalars(select(PendingDigestRow)).all()
    if not (due := [row for row in pending if not get_mute_end(session, clock, row.scanner)]):
        return
    by_id = {status.scanner: status for status in list_scanner_statuses(session, clock, settings)}
    compute_week = cache(lambda day: compute_activities(session, *_get_period(day)))
    for row in due:
        session.delete(row)
        if status := by_id.get(row.scanner):
            activity = compute_week(row.monday).get(row.scanner, ScannerActivity())
            content = _build_digest(session, status, activity, row.monday).model_dump_json()
            aliases = list_scanner_aliases(session, row.scanner)
            for channel in (c for c in settings.alerts.channels if _accepts_digest(c, aliases)):
                add_delivery(session, clock, channel.name, "alert", content)


def _open_week(session: Session, clock: ServiceClock, offset_at_start: int) -> date | None:
    """Return this week's Monday if its digests become due now, and record that."""
    now = clock.now()
    local_time = clock.to_datetime(now).astimezone().replace(tzinfo=None)
    day = (local_time - _SEND_TIME).date()
    monday = day - timedelta(day.weekday())
    last = session.scalar(select(DigestWeekRow))
    if last and last.monday == monday:
        return None
    if last is None:  # the first start: count from Monday, so that the next one has a digest
        now -= (local_time - datetime.combine(monday, time.min) - _SEND_TIME).total_seconds()
    # The service clock omits long downtime, which the offset of the next start includes.
    elif now - last.opened_at + max(offset_at_start - last.clock_offset, 0) < _MIN_INTERVAL_SECONDS:
        return None
    session.merge(
        DigestWeekRow(id=1, monday=monday, opened_at=now, clock_offset=clock.get_offset())
    )
    session.execute(delete(PendingDigestRow))
    return monday if last else None


def _get_period(monday: date) -> tuple[float, float]:
    """Return the Unix times of the start and the end of the week before `monday`."""
    end = datetime.combine(monday, time.min)
    return (end - _WEEK).timestamp(), end.timestamp()


def _accepts_digest(channel: AlertChannel, aliases: Sequence[str | None]) -> bool:
    """By default it goes where drift does: not to a pager for failures, or a list for anatomy."""
    if channel.digest is None:
        return matches_channel(channel, DRIFT.create("", Severity.REVIEW), aliases)
    return channel.digest and matches_scanner(channel, aliases)


def _build_digest(
    session: Session, status: ScannerStatus, activity: ScannerActivity, monday: date
) -> Alert:
    since, until = _get_period(monday)
    is_ended = (DriftEventRow.ended_at >= since) & (DriftEventRow.ended_at < until)
    ended = drift_events.list_events(session, DriftEventRow.scanner == status.scanner, is_ended)
    facts = [
        *_describe_activity(activity),
        *(f"Drift {event.id} has ended: {event.outcome}." for event in ended),
        *_describe_monitoring(status),
    ]
    subject = f"{monday - _WEEK} to {monday - timedelta(1)}"
    link = build_scanner_path(status.scanner)
    lines = [(r.severity, f"{r.message} {r.action}.") for r in status.reasons]
    lines += ((Severity.INFO, fact) for fact in facts)
    notices = (Notice(subject=subject, link=link, severity=s, text=text) for s, text in lines)
    name = get_assigned_name(session, status.scanner)
    return Alert(scanner=status.scanner, scanner_name=name, notices=tuple(notices), is_digest=True)


def _describe_activity(activity: ScannerActivity) -> Iterator[str]:
    if not activity.exam_count:
        yield "No exam was received in this week."
        return
    yield f"{format_count(activity.exam_count, 'exam')}, {activity.flagged_exam_count} flagged."
    if repeats := activity.repeats:
        bound = "at least " if repeats.unknown_duration_count else ""
        yield (
            f"Repeated: {repeats.repeat_count} of {repeats.series_count} series "
            f"({repeats.repeat_rate:.1%}), {bound}{repeats.lost_minutes:g} minutes lost."
        )
    if count := activity.checked_count:
        yield f"On protocol: {count - activity.deviating_count} of {count} checked series."
    else:
        yield "No series was checked against a protocol."


def _describe_monitoring(status: ScannerStatus) -> Iterator[str]:
    if all(reason.code is not ReasonCode.DRIFT for reason in status.reasons):
        if count := status.monitored_protocol_count:
            yield f"No open drift, in {format_count(count, 'monitored protocol')}."
        else:
            yield "Drift is not monitored yet: no protocol has a baseline."
    schedule = status.phantom_schedule
    if not (schedule and schedule.last_test):
        yield "No ACR phantom scan is on record."
    elif schedule.due_by and not schedule.is_overdue:
        yield f"The next ACR phantom scan is due by {schedule.due_by}."
