"""The reasons why a scanner needs attention, each with its next action."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import median
from urllib.parse import quote, urlencode

from sqlalchemy.orm import Session

from scanwarden.checks.definitions import DEVIATION
from scanwarden.pipeline.registry import CATALOG
from scanwarden.schemas.drift import DriftEvent
from scanwarden.schemas.phantom_qa import Schedule
from scanwarden.schemas.report import Severity
from scanwarden.schemas.scanner_status import (
    AttentionReason,
    ReasonCode,
    ScannerActivity,
    build_scanner_path,
)
from scanwarden.storage import scanner_activity
from scanwarden.storage.deliveries import DAY_SECONDS

ACTIVITY_DAYS = 7
_HIGH_REPEAT_RATE, _MIN_REPEAT_COUNT = 0.1, 3
# Longer than a weekend with a holiday.
_MIN_SILENT_DAYS = 4
_EXAMS_FOR_USUAL_INTERVAL = 100


def format_count(count: int, noun: str) -> str:
    """Return `count` with `noun` in the singular or plural, for example "2 exams"."""
    return f"{count} {noun}{'s' * (count != 1)}"


def explain_drifts(scanner: str, events: Sequence[DriftEvent]) -> Iterator[AttentionReason]:
    """Yield one reason for the open drift `events`, which is `info` once they are acknowledged."""
    if not events:
        return
    new = [event for event in events if not event.acknowledgement]
    shown = new or events
    label = CATALOG.measurements[shown[0].shifts[0].measurement].label
    subject = f"{len(shown)} protocols have" if len(shown) > 1 else f"{label} has"
    start = min((event.started_on for event in shown if event.started_on), default=None)
    message = f"{subject} drifted{f' since {start}' if start else ''}."
    is_urgent = any(event.severity is not Severity.INFO for event in new)
    yield AttentionReason(
        code=ReasonCode.DRIFT,
        severity=Severity.REVIEW if is_urgent else Severity.INFO,
        message=message if new else f"{message} This is acknowledged.",
        action="Review the drift" if new else "Follow up the drift",
        link=f"{build_scanner_path(scanner)}#drift-{shown[0].id}",
    )


def explain_phantom_qa(
    scanner: str, failure_count: int, schedule: Schedule | None
) -> Iterator[AttentionReason]:
    """Yield the reasons for failed and for overdue phantom scans."""
    link = f"/phantom?{urlencode({'scanner': scanner})}"
    if failure_count:
        yield AttentionReason(
            code=ReasonCode.PHANTOM_FAILED,
            severity=Severity.FAIL,
            message=f"{format_count(failure_count, 'phantom scan')} failed, with no sign-off.",
            action="Record the corrective action",
            link=link,
        )
    if schedule and schedule.is_overdue:
        yield AttentionReason(
            code=ReasonCode.PHANTOM_OVERDUE,
            severity=Severity.REVIEW,
            message=f"The ACR phantom scan was due by {schedule.due_by}.",
            action="Scan the phantom",
            link=link,
        )


def explain_activity(scanner: str, activity: ScannerActivity) -> Iterator[AttentionReason]:
    """Yield the reasons for unreviewed deviations and for a high repeat rate."""
    period, repeats = f"in the last {ACTIVITY_DAYS} days", activity.repeats
    if count := activity.open_deviation_count:
        yield AttentionReason(
            code=ReasonCode.DEVIATIONS,
            severity=Severity.REVIEW,
            message=f"{count} series deviated from the protocol {period}, with no decision.",
            action="Review the deviations",
            link=f"/?{urlencode({'scanner': scanner, 'state': 'open', 'search': DEVIATION.code})}",
        )
    if (
        repeats
        and repeats.repeat_count >= _MIN_REPEAT_COUNT
        and repeats.repeat_rate >= _HIGH_REPEAT_RATE
    ):
        yield AttentionReason(
            code=ReasonCode.REPEAT_RATE,
            severity=Severity.REVIEW,
            message=f"{repeats.repeat_rate:.0%} of the series were repeated {period}.",
            action="See the repeats by protocol",
            link=f"{build_scanner_path(scanner)}#repeats",
        )


def explain_silence(session: Session, scanner: str, idle_days: float) -> Iterator[AttentionReason]:
    """Yield a reason if `idle_days` is over twice the usual interval between days with exams."""
    if idle_days < _MIN_SILENT_DAYS:
        return
    times = scanner_activity.list_exam_times(session, scanner, _EXAMS_FOR_USUAL_INTERVAL)
    days = sorted({time // DAY_SECONDS for time in times})
    if idle_days > 2 * median([b - a for a, b in pairwise(days)] or [0]):
        yield AttentionReason(
            code=ReasonCode.SILENT,
            severity=Severity.REVIEW,
            message=f"It has sent nothing for {int(idle_days)} days.",
            action="Check its connection",
            link=f"/equipment/{quote(scanner, safe='')}",
        )


def explain_proposals(
    scanner: str, protocol_count: int, baseline_count: int
) -> Iterator[AttentionReason]:
    """Yield one reason for all the proposals that await approval."""
    # The approval of an exam's protocol includes its other baselines.
    if protocol_count or baseline_count:
        noun = "protocols" if protocol_count else "baselines"
        yield AttentionReason(
            code=ReasonCode.PROPOSALS,
            severity=Severity.INFO,
            message=f"Learned {noun} await approval, and raise no alert until then.",
            action=f"Approve the {noun}",
            link=f"/{noun}?{urlencode({'scanner': scanner})}",
        )
