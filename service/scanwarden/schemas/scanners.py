"""The API records of scanners."""

from enum import StrEnum
from typing import Annotated, Self

from pydantic import AwareDatetime, BeforeValidator, Field, StringConstraints, model_validator

from scanwarden.schemas.records import Record

ScannerName = Annotated[
    str, StringConstraints(strip_whitespace=True, max_length=60, pattern=r"^\P{C}*$")
]
# A form sends one string.
SourceKeys = Annotated[
    tuple[str, ...],
    BeforeValidator(lambda keys: keys.split() if isinstance(keys, str) else keys),
    Field(max_length=200),
]


class ScannerAction(StrEnum):
    """A kind of change to a scanner record."""

    MATCH = "match"  # the service has matched changed headers to it
    NAME = "name"
    MERGE = "merge"
    SPLIT = "split"
    DISTINGUISH = "distinguish"  # a user has declined a suggested merge
    ASSIGN = "assign"
    UNASSIGN = "unassign"


class ScannerSource(Record):
    """One combination of equipment attributes and sender. Placeholders are null."""

    key: str
    vendor: str | None
    model: str | None
    serial: str | None
    station: str | None
    sender: str | None
    field_t: float | None
    software_versions: tuple[str, ...] = Field(description="The oldest first.")
    first_seen: AwareDatetime
    last_seen: AwareDatetime
    is_expired: bool = Field(description="Whether its serial and station were lost to expiry.")
    is_anonymous: bool = Field(description="Whether its headers identify no scanner.")


class ScannerRecord(Record):
    """A scanner. Vendor, model and field strength are the latest; lists have the oldest first."""

    id: str
    name: str
    is_named: bool = Field(description="Whether a user has set the name.")
    is_configured: bool = Field(description="Whether [[scanners]] has its id.")
    vendor: str | None
    model: str | None
    field_t: float | None
    serials: tuple[str, ...]
    stations: tuple[str, ...]
    senders: tuple[str, ...]
    software_versions: tuple[str, ...]
    first_seen: AwareDatetime | None
    last_seen: AwareDatetime | None
    sources: tuple[ScannerSource, ...]


class ScannerChange(Record):
    """Who changed a scanner record, when and how."""

    id: int
    action: ScannerAction
    description: str
    user: str
    created_at: AwareDatetime
    can_undo: bool = Field(description="Whether a split accepts this id as `merge`.")


class ScannerDetails(ScannerRecord):
    """A scanner with its history."""

    other_ids: tuple[str, ...] = Field(description="These resolve to `id`.")
    changes: tuple[ScannerChange, ...] = Field(description="The latest first.")


class MergeSuggestion(Record):
    """Two records that may be one scanner."""

    scanner: str = Field(description="The older record.")
    other: str
    reason: str


class ScannerList(Record):
    """The scanners, and what a user may have to decide about them."""

    items: tuple[ScannerRecord, ...]
    suggestions: tuple[MergeSuggestion, ...]
    unassigned: tuple[ScannerSource, ...] = Field(description="Sources that have no scanner.")


class NameRequest(Record):
    """A scanner's new name."""

    name: ScannerName = Field(default="", description="Empty restores the default name.")


class PairRequest(Record):
    """The second scanner of a pair."""

    other: str


class SplitRequest(Record):
    """The sources that become a new scanner, or the merge to undo."""

    sources: SourceKeys = ()
    name: ScannerName = Field(default="", description="Of the new scanner.")
    merge: int | None = Field(default=None, description="The id of the merge's change.")

    @model_validator(mode="after")
    def _check_selector(self) -> Self:
        if bool(self.sources) == (self.merge is not None):
            raise ValueError("exactly one of sources and merge is required")
        return self


class SourceSelection(Record):
    """Anonymous sources, by their keys or by their sender."""

    sources: SourceKeys = ()
    sender: str | None = None

    @model_validator(mode="after")
    def _check_selector(self) -> Self:
        if bool(self.sources) == bool(self.sender):
            raise ValueError("exactly one of sources and sender is required")
        return self


class AssignmentRequest(SourceSelection):
    """Anonymous sources, and the scanner that they belong to."""

    scanner: str | None = Field(default=None, description="Null adds a new scanner.")
    name: ScannerName = Field(default="", description="Of the new scanner.")
