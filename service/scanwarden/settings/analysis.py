"""The settings that a report depends on."""

from pydantic import Field

from scanwarden.schemas.records import Record
from scanwarden.schemas.report import Route
from scanwarden.settings.fields import EquipmentField, ExpandedPath, Keyword


class AnalysisSettings(Record):
    """The `[analysis]` section: model and protocol directories, and thresholds."""

    models_dir: ExpandedPath | None = None
    protocols_dir: ExpandedPath | None = None
    exam_keywords: tuple[Keyword, ...]
    outlier_p: float = Field(gt=0, lt=1)
    drift_p: float = Field(gt=0, lt=1)
    min_brain_coverage: float = Field(ge=0, le=1)


class RoutingRule(Record):
    """Assigns `route` to a series whose attributes match every pattern in `match`."""

    name: str
    route: Route
    match: dict[Keyword, str] = Field(min_length=1)


class RoutingSettings(Record):
    """The `[routing]` section."""

    rules: tuple[RoutingRule, ...] = ()


class ExpectedEquipment(Record):
    """The equipment attributes that a scanner's headers must have."""

    vendor: str | None = None
    model: str | None = None
    serial: str | None = None
    station: str | None = None
    field_t: float | None = Field(default=None, gt=0)


class ScannerAlias(Record):
    """Assigns `id` to the scanner whose equipment matches every pattern in `match`."""

    id: str = Field(min_length=1)
    match: dict[EquipmentField, str] = Field(min_length=1)
    expect: ExpectedEquipment = ExpectedEquipment()
