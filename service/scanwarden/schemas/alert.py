"""The API records for alerts and deliveries."""

from enum import StrEnum

from pydantic import AwareDatetime, Field

from scanwarden.schemas.records import Record


class Mute(Record):
    """The time until which a scanner's alerts are muted, if they are."""

    scanner: str
    muted_until: AwareDatetime | None


class DeliveryState(StrEnum):
    """The state of a delivery in the outbox."""

    WAITING = "waiting"
    DELIVERED = "delivered"
    SUPERSEDED = "superseded"  # before it was sent
    DISCARDED = "discarded"  # by a person
    STRANDED = "stranded"  # waiting for a destination that is not in the settings
    REFUSED = "refused"  # the destination responds and rejects this object
    EXPIRED = "expired"  # it timed out, or its source data is gone


class Delivery(Record):
    """One alert or DICOM object in the outbox, for one destination."""

    id: int
    destination: str
    kind: str = Field(description="alert, sr, pdf, seg, kos or exam-pdf.")
    report_id: str | None
    exam: str | None = Field(default=None, description="The key of the exam of that report.")
    state: DeliveryState
    created_at: AwareDatetime
    attempts: int
    failure: str | None = Field(description="Why the last attempt failed.")


class Backlog(Record):
    """The pending deliveries of one destination."""

    destination: str
    waiting: int = Field(description="The number of undelivered messages.")
    oldest: AwareDatetime | None
    failed_attempts: int


class AlertStatus(Record):
    """The mute state of each scanner, and the backlog of each alert channel."""

    scanners: list[Mute]
    channels: list[Backlog]
