"""The stored and API records of exam protocols."""

from typing import Literal

from pydantic import AwareDatetime, Field

from scanwarden.schemas.records import Record

type ProtocolAction = Literal["approve", "edit", "accept", "undo", "baseline"]


class ProtocolSummary(Record):
    """The state of one kind of exam on one scanner."""

    id: str
    scanner: str
    name: str
    is_approved: bool
    has_proposal: bool = Field(description="Whether anything awaits approval.")
    version: int = Field(description="The number of its latest change, or 0.")
    series_count: int
    exam_count: int
    checked_count: int = Field(description="The exams of the last 30 days that were checked.")
    deviating_count: int = Field(description="Those of them with a deviating or missing series.")


class ProtocolChange(Record):
    """One difference between two versions. A null side means that there is no value."""

    series: str | None
    subject: str = Field(description="The label of a parameter, or another property.")
    before: str | None
    after: str | None


class ProtocolVersion(Record):
    """Who changed an exam protocol, when, and how."""

    number: int
    created_at: AwareDatetime
    user: str
    action: ProtocolAction = Field(description="`baseline` is a change through the baseline API.")
    comment: str = ""
    report_id: str | None = Field(default=None, description="The scan that supplied the values.")
    undoes: int | None = None
    changes: tuple[ProtocolChange, ...]
