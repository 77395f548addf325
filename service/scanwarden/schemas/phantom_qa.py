"""The records of a scanner's phantom QA programme."""

from datetime import date
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, StringConstraints, model_validator

from scanwarden.schemas.records import Record
from scanwarden.schemas.report import Measurement, Scanner, Verdict
from scanwarden.schemas.review import Decision, Ruling


class Period(Record):
    """A scanner and a range of dates, both ends included. An absent end is open."""

    scanner: str
    since: date | None = None
    until: date | None = None

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.since and self.until and self.since > self.until:
            raise ValueError("since is later than until")
        return self


class Schedule(Record):
    """Whether a scanner's periodic test is up to date."""

    scanner: str
    last_test: date | None = Field(description="Null if it has sent only other phantoms.")
    due_by: date | None = Field(description="Null without a test, or if reminders are off.")
    is_overdue: bool


class PhantomScan(Record):
    """One series of a phantom, with its results and its sign-off."""

    report_id: str
    acquired_on: date = Field(description="The date of arrival, if its header has none.")
    is_periodic_test: bool
    protocol: str = Field(description="Equal for the scans that share a chart.")
    verdict: Verdict
    findings: tuple[str, ...] = Field(description="The messages that need attention.")
    measurements: dict[str, Measurement]
    software_version: str = Field(description="Of scanwarden.")
    decision: Decision | None = Field(description="The latest one.")
    is_signed_off: bool = Field(description="Whether a named user has accepted it.")

    @property
    def is_rejected(self) -> bool:
        """Whether a reviewer has declared the scan void."""
        return self.decision is not None and self.decision.decision is Ruling.REJECTED


class Gap(Record):
    """An interval without a periodic test that is longer than allowed."""

    start: date
    end: date


class PhantomRecord(Record):
    """A scanner's phantom scans in a period, oldest first."""

    period: Period
    scanner: Scanner
    scanner_name: str
    schedule: Schedule
    gaps: tuple[Gap, ...]
    scans: tuple[PhantomScan, ...]


class SignOff(Record):
    """A reviewer's statement that they have reviewed these phantom scans."""

    # A form sends one string.
    report_ids: Annotated[
        tuple[str, ...], BeforeValidator(lambda ids: ids.split() if isinstance(ids, str) else ids)
    ] = Field(min_length=1, max_length=200)
    comment: Annotated[str, StringConstraints(strip_whitespace=True, max_length=2000)] = Field(
        default="", description="The corrective action. Required if a scan needs attention."
    )
    name: Annotated[str, StringConstraints(strip_whitespace=True, max_length=100)] = Field(
        default="", description="Required, and used, only if the service has no logins."
    )
