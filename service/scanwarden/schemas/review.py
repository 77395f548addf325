"""The records of a reviewer's decision on a report."""

from enum import StrEnum

from pydantic import AwareDatetime, Field

from scanwarden.schemas.records import Record

# The author of every decision in a service without logins.
UNNAMED_USER = "local"


class Ruling(StrEnum):
    """The outcome of a review."""

    ACCEPTED = "accepted"
    REJECTED = "rejected"


class NewDecision(Record):
    """A decision as a reviewer submits it."""

    decision: Ruling
    comment: str = Field(default="", max_length=2000)


class Decision(NewDecision):
    """A stored decision, with its author and time."""

    user: str
    decided_at: AwareDatetime
    inherited_from: str | None = Field(
        default=None, description="The superseded report from which the decision was inherited."
    )
