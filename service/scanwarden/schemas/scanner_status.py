"""The API records that say which scanner needs attention, and why."""

from enum import StrEnum
from urllib.parse import quote

from pydantic import AwareDatetime, Field

from scanwarden.schemas.exam import RepeatStatistics
from scanwarden.schemas.phantom_qa import Schedule
from scanwarden.schemas.records import Record
from scanwarden.schemas.report import Severity


class ReasonCode(StrEnum):
    """Why a scanner needs attention."""

    PHANTOM_FAILED = "phantom_failed"
    DRIFT = "drift"
    DEVIATIONS = "deviations"
    PHANTOM_OVERDUE = "phantom_overdue"
    REPEAT_RATE = "repeat_rate"
    SILENT = "silent"
    PROPOSALS = "proposals"


class AttentionReason(Record):
    """One reason to attend to a scanner, with the next action. It quotes no header."""

    code: ReasonCode
    severity: Severity
    message: str
    action: str
    link: str = Field(description="The path of the dashboard page for `action`.")


class ScannerActivity(Record):
    """The counts of a scanner in one period."""

    exam_count: int = 0
    flagged_exam_count: int = Field(default=0, description="Those with an acquisition fault.")
    checked_count: int = Field(default=0, description="Series checked against a protocol.")
    deviating_count: int = 0
    open_deviation_count: int = Field(default=0, description="Deviating series to review.")
    repeats: RepeatStatistics | None = None


class ScannerStatus(Record):
    """A scanner with its reasons for attention, the most severe first."""

    scanner: str
    name: str
    reasons: tuple[AttentionReason, ...]
    activity: ScannerActivity = Field(description="In the last 7 days.")
    last_series_at: AwareDatetime | None
    is_in_use: bool = Field(description="It has sent a series in the last 30 days.")
    monitored_protocol_count: int = Field(description="Protocols that are tested for drift.")
    phantom_schedule: Schedule | None
    muted_until: AwareDatetime | None


def build_scanner_path(scanner: str) -> str:
    """Return the path of the dashboard page of `scanner`."""
    return f"/scanners/{quote(scanner, safe='')}"
