"""The stored and API records for site baselines."""

from collections.abc import Iterable
from datetime import date
from enum import StrEnum

from pydantic import AwareDatetime, Field

from scanwarden.schemas.records import Record
from scanwarden.schemas.report import Route, Setting


class BaselineKind(StrEnum):
    """What a baseline models."""

    POPULATION = "population"  # the anatomy of a scanner's patients
    PROTOCOL = "protocol"  # acquisition parameters
    SCANNER = "scanner"  # image texture, and control charts of image quality


class BaselineObservation(Record):
    """The parameters and measurements of one scan, for a protocol or scanner baseline."""

    acquired: str = Field(
        description="As YYYY-MM-DD HHMMSS, in the scanner's time. Empty if unknown."
    )
    parameters: dict[str, Setting]
    values: dict[str, float] = Field(default_factory=dict)
    texture: tuple[float, ...] | None = None
    drifting: dict[str, str] = Field(default_factory=dict)

    @property
    def acquired_on(self) -> date | None:
        """The acquisition date, if it is known."""
        return date.fromisoformat(self.acquired[:10]) if self.acquired else None

    @property
    def day(self) -> str:
        """The acquisition date as YYYY-MM-DD, or a phrase saying that it is unknown."""
        return self.acquired[:10] or "an unknown date"

    @property
    def software(self) -> Setting | None:
        """The scanner's software version, if known."""
        return self.parameters.get("software")

    def list_history(self, others: Iterable[BaselineObservation]) -> list[BaselineObservation]:
        """Return the `others` acquired up to this observation, in acquisition order, then itself.

        An archive may send old scans late. Undated observations come first, in arrival order.
        """
        earlier = (other for other in others if other.acquired <= self.acquired)
        return [*sorted(earlier, key=lambda other: other.acquired), self]


class VersionState(StrEnum):
    """The lifecycle state of a baseline version."""

    FITTING = "fitting"
    FAILED = "failed"
    PROPOSED = "proposed"
    ACTIVE = "active"
    REPLACED = "replaced"  # a rollback may return to it
    WITHDRAWN = "withdrawn"  # by a rollback


class VersionScans(Record):
    """The report ids of the scans included in and excluded from a baseline version."""

    used: tuple[str, ...]
    left_out: dict[str, str] = Field(description="The reason for each exclusion, by report id.")


class BaselineVersion(Record):
    """One fit of a baseline."""

    number: int
    state: VersionState
    created_at: AwareDatetime
    approved_at: AwareDatetime | None
    model_version: str | None = Field(description="The version of the fitted model.")
    failure: str | None
    is_outdated: bool = Field(
        default=False, description="Its scans include a drift, or predate an accepted one."
    )
    scans: VersionScans | None = Field(description="Null in a listing.")
    summary: str | None = Field(description="A protocol as TOML, or the charts. Null in a listing.")


class BaselineAction(Record):
    """An action of a person on a version of a baseline."""

    action: str = Field(description="approve, refit, rollback or restore.")
    version: int
    user: str
    at: AwareDatetime


class Baseline(Record):
    """The reference for one protocol on one scanner, with its versions."""

    id: str
    kind: BaselineKind
    scanner: str
    route: Route
    protocol: str
    usable_studies: int = Field(description="The number of studies available for a fit.")
    drift: str | None = Field(description="The severity of its open drift event, if any.")
    active_version: int | None
    versions: tuple[BaselineVersion, ...]
    actions: tuple[BaselineAction, ...] = Field(
        default=(), description="Oldest first. Empty in a listing."
    )


class TrendPoint(Record):
    """The measurements of one scan on a scanner's control charts."""

    report: str
    day: str
    acquired: str = Field(description="As YYYY-MM-DD HHMMSS. Empty if unknown.")
    software: Setting | None
    values: dict[str, float]
    drifting: dict[str, str] = Field(description="A description of each drifting measurement.")


class Trends(Record):
    """The latest scans of a scanner baseline, in the order of their acquisition."""

    centres: dict[str, float] = Field(description="The center lines of the active version.")
    limits: dict[str, tuple[float, float]] = Field(
        description="Three standard deviations below and above each center line."
    )
    points: tuple[TrendPoint, ...]
