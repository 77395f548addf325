"""The stored and API records of drift events."""

from datetime import date
from enum import StrEnum

from pydantic import AwareDatetime, Field

from scanwarden.schemas.records import Record
from scanwarden.schemas.report import Route, Severity


class DriftOutcome(StrEnum):
    """How a drift event ended."""

    RECOVERED = "recovered"  # the measurements returned to their baseline
    ACCEPTED = "accepted"  # a person made it the new state


class MeasurementShift(Record):
    """One shifted measurement of a drift event. Values are in the measurement's unit."""

    measurement: str
    baseline: float | None = Field(description="Null until an event of release 0.1.0 is checked.")
    current: float
    message: str


class DriftAction(Record):
    """Who acknowledged or ended a drift event, when and why."""

    user: str | None = Field(description="Null for a recovery.")
    at: AwareDatetime
    comment: str


class DriftEvent(Record):
    """A persistent shift in the measurements of one protocol on one scanner."""

    id: int
    scanner: str
    baseline_id: str
    route: Route
    protocol: str
    severity: Severity = Field(description="info until the baseline is approved, and then review.")
    started_on: date | None = Field(description="The acquisition date of the first shifted scan.")
    detected_at: AwareDatetime
    shifts: tuple[MeasurementShift, ...]
    acknowledgement: DriftAction | None
    outcome: DriftOutcome | None = Field(description="Null while the event is open.")
    end: DriftAction | None
