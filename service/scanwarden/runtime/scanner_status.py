"""Decides which scanners need attention, for the dashboard, the API and the weekly digest."""

import math
from collections import defaultdict
from datetime import UTC, datetime

from sqlalchemy.orm import Session

from scanwarden.runtime.attention_reasons import (
    ACTIVITY_DAYS,
    explain_activity,
    explain_drifts,
    explain_phantom_qa,
    explain_proposals,
    explain_silence,
)
from scanwarden.schemas.report import Severity
from scanwarden.schemas.scanner_status import (
    AttentionReason,
    ReasonCode,
    ScannerActivity,
    ScannerStatus,
)
from scanwarden.settings import Settings
from scanwarden.storage import drift_events, scanner_activity
from scanwarden.storage.clock import ServiceClock
from scanwarden.storage.deliveries import DAY_SECONDS
from scanwarden.storage.mutes import list_mutes
from scanwarden.storage.phantom_qa import list_schedules
from scanwarden.storage.scanners import get_scanner_names
from scanwarden.storage.worklist import RECENT_DAYS


def list_scanner_statuses(
    session: Session, clock: ServiceClock, settings: Settings, only: str | None = None
) -> list[ScannerStatus]:
    """Return the status of each scanner, or of `only`: by severity of reasons, then by name."""
    now = clock.now() + clock.get_offset()
    activities = scanner_activity.compute_activities(
        session, now - ACTIVITY_DAYS * DAY_SECONDS, math.inf, only
    )
    last_times = scanner_activity.get_last_series_times(session)
    failure_counts = scanner_activity.count_failed_phantom_scans(session)
    monitored_counts = scanner_activity.count_monitored_protocols(session)
    proposal_counts = [
        scanner_activity.count_proposals(session, is_protocol=x) for x in (True, False)
    ]
    overdue_days = settings.alerts.phantom_overdue_days
    schedules = {s.scanner: s for s in list_schedules(session, clock.get_date(), overdue_days)}
    mutes = {mute.scanner: mute.muted_until for mute in list_mutes(session, clock, ())}
    drifts = defaultdict(list)
    for event in drift_events.list_events(session, drift_events.IS_OPEN):
        drifts[event.scanner].append(event)

    def build_status(scanner: str, name: str) -> ScannerStatus:
        activity, last_time = activities.get(scanner, ScannerActivity()), last_times.get(scanner, 0)
        idle_days, schedule = (now - last_time) / DAY_SECONDS, schedules.get(scanner)
        reasons = [*explain_drifts(scanner, drifts[scanner])]
        # A scanner that sends nothing for that long has probably been retired.
        if is_in_use := idle_days < RECENT_DAYS:
            reasons += explain_phantom_qa(scanner, failure_counts.get(scanner, 0), schedule)
            reasons += explain_activity(scanner, activity)
            reasons += explain_silence(session, scanner, idle_days)
            reasons += explain_proposals(scanner, *(c.get(scanner, 0) for c in proposal_counts))
        return ScannerStatus(
            scanner=scanner,
            name=name,
            reasons=tuple(sorted(reasons, key=_rank_reason)),
            activity=activity,
            last_series_at=datetime.fromtimestamp(last_time, UTC) if last_time else None,
            is_in_use=is_in_use,
            monitored_protocol_count=monitored_counts.get(scanner, 0),
            phantom_schedule=schedule,
            muted_until=mutes.get(scanner),
        )

    names = get_scanner_names(session).items()
    statuses = (build_status(id, name) for id, name in names if only in (None, id))
    return sorted(statuses, key=lambda s: [*map(_rank_reason, s.reasons), (1, not s.is_in_use)])


def _rank_reason(reason: AttentionReason) -> tuple[int, int]:
    return -list(Severity).index(reason.severity), list(ReasonCode).index(reason.code)
