"""Routes findings to alert channels, and groups each scanner's findings into one alert."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple
from urllib.parse import urlencode

from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

from scanwarden.analysis.protocol.rules import AcquisitionProtocol
from scanwarden.checks.definitions import DEVIATION, DRIFT, MISMATCH, OVERDUE
from scanwarden.pipeline.registry import CATALOG
from scanwarden.runtime.alerts.messages import (
    Alert,
    Notice,
    format_safe_text,
    hide_learned_name,
    hide_learned_series,
)
from scanwarden.runtime.alerts.routing import list_scanner_aliases, matches_channel
from scanwarden.schemas.drift import DriftEvent, DriftOutcome
from scanwarden.schemas.records import compute_digest
from scanwarden.schemas.report import Finding, Report, Route, Severity, StudyReport
from scanwarden.schemas.scanner_status import build_scanner_path
from scanwarden.settings.service import AlertSettings
from scanwarden.storage.clock import ServiceClock
from scanwarden.storage.deliveries import add_delivery, get_next_delivery
from scanwarden.storage.drift_events import IS_OPEN, list_events
from scanwarden.storage.mutes import get_mute_end
from scanwarden.storage.phantom_qa import list_schedules
from scanwarden.storage.reports import get_reports
from scanwarden.storage.scanners import get_assigned_name
from scanwarden.storage.tables import AlertRow, DriftEventRow
from scanwarden.storage.worklist import has_recent_entry

# A report that supersedes another within this time does not repeat its alerts.
_DEDUPLICATION_SECONDS = 30 * 24 * 3600
# While a channel is down, findings are grouped for this long, to avoid a burst when it recovers.
_HOLD_SECONDS = 3600
_END_ALERT_SECONDS = 3600
_END_MESSAGES = {
    DriftOutcome.RECOVERED: "The drift has ended: the measurements are back at their baseline.",
    DriftOutcome.ACCEPTED: "The drift has ended: it was accepted as the scanner's new state.",
}


class _Event(NamedTuple):
    finding: Finding
    scanner: str | None
    subject: str
    link: str
    # Must also be equal for another finding to count as a duplicate of this one.
    dedup_key: object
    is_persistent: bool = False
    # It goes to the channels that accept `finding`, but as `info`.
    is_resolution: bool = False


def queue_alerts(
    session: Session,
    clock: ServiceClock,
    reports: Iterable[Report],
    studies: Iterable[StudyReport],
    protocols: Sequence[AcquisitionProtocol],
    settings: AlertSettings,
) -> None:
    """Queue each finding for the channels that accept it, except duplicates and muted scanners."""
    events = [event for report in reports for event in _iter_report_events(report)]
    events += (
        event for study in studies for event in _iter_study_events(session, study, protocols)
    )
    _queue_events(session, clock, events, settings)


def queue_overdue_alerts(session: Session, clock: ServiceClock, settings: AlertSettings) -> None:
    """Queue `phantom.overdue` once a week for each scanner in use whose test is overdue."""
    today, events = clock.get_date(), []
    for schedule in list_schedules(session, today, settings.phantom_overdue_days):
        # A scanner that sends nothing has probably been retired.
        if schedule.due_by and schedule.is_overdue and has_recent_entry(session, schedule.scanner):
            finding = OVERDUE.create(
                f"The ACR phantom scan was due by {schedule.due_by}. "
                f"The last one is of {schedule.last_test}."
            )
            link = f"/phantom?{urlencode({'scanner': schedule.scanner})}"
            dedup_key = (schedule.due_by, ((today - schedule.due_by).days - 1) // 7)
            events.append(_Event(finding, schedule.scanner, "Phantom QA", link, dedup_key))
    _queue_events(session, clock, events, settings)


def queue_drift_alerts(
    session: Session, clock: ServiceClock, baseline_id: str, settings: AlertSettings
) -> None:
    """Queue the unacknowledged drift of a baseline, and the end of one that has just ended."""
    since = clock.to_datetime(clock.now() - _END_ALERT_SECONDS).timestamp()
    is_due = (IS_OPEN & DriftEventRow.acknowledgement.is_(None)) | (DriftEventRow.ended_at > since)
    drifts = list_events(session, DriftEventRow.baseline_id == baseline_id, is_due)
    _queue_events(session, clock, [e for d in drifts for e in _iter_drift_events(d)], settings)


def _queue_events(
    session: Session, clock: ServiceClock, events: Sequence[_Event], settings: AlertSettings
) -> None:
    now, repeat_seconds = clock.now(), 3600 * settings.repeat_hours
    for event in (e for e in events if not get_mute_end(session, clock, e.scanner)):
        finding = event.finding
        names = list_scanner_aliases(session, event.scanner)
        for channel in (c for c in settings.channels if matches_channel(c, finding, names)):
            signature = (finding.code, finding.parameter, str(finding.severity), event.dedup_key)
            cause = compute_digest(channel.name, event.scanner, signature)
            query = select(func.max(AlertRow.created_at)).where(AlertRow.cause == cause)
            last_at = session.scalar(query)
            if last_at is None or (event.is_persistent and now - last_at >= repeat_seconds):
                notice = Notice(
                    subject=event.subject,
                    link=event.link,
                    severity=Severity.INFO if event.is_resolution else finding.severity,
                    text=format_safe_text(finding),
                )
                session.add(
                    AlertRow(
                        channel=channel.name,
                        scanner=event.scanner,
                        cause=cause,
                        created_at=now,
                        is_waiting=True,
                        notice=notice.model_dump_json(),
                    )
                )
    if events:
        is_expired = AlertRow.created_at < now - max(_DEDUPLICATION_SECONDS, repeat_seconds)
        session.execute(delete(AlertRow).where(is_expired, ~AlertRow.is_waiting))


def group_alerts(session: Session, clock: ServiceClock, settings: AlertSettings) -> float:
    """Move the due groups of alerts to the outbox. Return the seconds until the next is due."""
    min_wait = math.inf
    # Include channels that are not configured; their alerts are then listed as stranded.
    channels = select(AlertRow.channel).filter_by(is_waiting=True).distinct()
    for channel in session.scalars(channels).all():
        delivery = get_next_delivery(session, channel)
        hold_seconds = _HOLD_SECONDS if delivery and delivery.attempts else 0
        groups = defaultdict(list)
        waiting = select(AlertRow).filter_by(channel=channel, is_waiting=True)
        for row in session.scalars(waiting.order_by(AlertRow.id)):
            groups[row.scanner].append(row)
        for scanner, rows in groups.items():
            due_at = rows[0].created_at + max(settings.group_seconds, hold_seconds)
            if (until_due := due_at - clock.now()) > 0:
                min_wait = min(min_wait, until_due)
                continue
            notices = tuple(Notice.model_validate_json(row.notice) for row in rows)
            name = get_assigned_name(session, scanner) if scanner else None
            content = Alert(scanner=scanner, scanner_name=name, notices=notices).model_dump_json()
            add_delivery(session, clock, channel, "alert", content)
            for row in rows:
                row.is_waiting = False
    return min_wait


def _iter_report_events(report: Report) -> Iterator[_Event]:
    source, link = report.source, f"/reports/{report.id}"
    # Technologists identify a series by its number, which does not identify the patient.
    subject = "A series" if source.series_number is None else f"Series {source.series_number}"
    subject += "" if report.route is Route.NONE else f" ({report.route})"
    # A drift is sent from its event, which can be acknowledged.
    for finding in (f for f in report.findings if f.code != DRIFT.code):
        persistent_keys: dict[str, object] = {
            DEVIATION.code: finding.message,
            MISMATCH.code: (report.scanner.vendor, report.scanner.model),
        }
        is_exam_wide = CATALOG.get_finding(finding.code).is_exam_wide or (
            # A restless patient affects every series, and only heads and hearts are told apart.
            report.route is Route.NONE and finding.code.startswith("quality.")
        )
        scope = (is_exam_wide and report.study_uid) or source.series_uids[:1] or report.id
        dedup_key = persistent_keys.get(finding.code, scope)
        is_persistent = finding.code in persistent_keys
        safe_finding = hide_learned_name(finding, report)
        yield _Event(safe_finding, report.scanner.id, subject, link, dedup_key, is_persistent)


def _iter_drift_events(drift: DriftEvent) -> Iterator[_Event]:
    # The protocol's name is header text, so only the page shows it.
    subject = f"Drift {drift.id}" + ("" if drift.route is Route.NONE else f" ({drift.route})")
    link = f"{build_scanner_path(drift.scanner)}#drift-{drift.id}"
    if drift.outcome:
        finding = DRIFT.create(_END_MESSAGES[drift.outcome], drift.severity)
        yield _Event(finding, drift.scanner, subject, link, drift.id, is_resolution=True)
        return
    for shift in drift.shifts:
        finding = DRIFT.create(shift.message, drift.severity, shift.measurement)
        yield _Event(finding, drift.scanner, subject, link, drift.id, is_persistent=True)


def _iter_study_events(
    session: Session, study: StudyReport, protocols: Sequence[AcquisitionProtocol]
) -> Iterator[_Event]:
    for finding in study.findings:
        members = get_reports(session, [entry.id for entry in study.reports])
        scanner = next((member.scanner.id for member in members if member.protocol), None)
        safe_finding = hide_learned_series(finding, protocols)
        yield _Event(safe_finding, scanner, "A study", f"/studies/{study.id}", study.study_uid)
