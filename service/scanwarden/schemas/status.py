"""The API record of the flow of images and results through the service."""

from pydantic import AwareDatetime, Field

from scanwarden.schemas.alert import Backlog
from scanwarden.schemas.records import Record


class SenderActivity(Record):
    """What one sender has sent lately."""

    sender: str | None = Field(description="Its AE title. Null for uploads.")
    last_arrival: AwareDatetime
    exams: int = Field(description="In the last 24 hours.")
    is_silent: bool = Field(
        description="Whether it has paused for far longer than it usually does."
    )


class ServiceStatus(Record):
    """The state of receiving, analysis and delivery."""

    problems: list[str] = Field(description="What needs an administrator. Empty if all flows.")
    senders: list[SenderActivity]
    refused_objects: dict[str, int] = Field(description="By cause, since the service started.")
    unindexed_objects: int
    stacks: dict[str, int] = Field(description="Those without a final report, by state.")
    failed_analyses: int = Field(description="Reports with the verdict error that nobody reviewed.")
    workers: int
    free_bytes: int
    destinations: list[Backlog]
