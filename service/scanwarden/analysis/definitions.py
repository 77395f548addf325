"""The single definition of each route, measurement and finding."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

from scanwarden.schemas.report import Finding, Kind, Route, Severity


class Code(NamedTuple):
    """A DICOM coded concept. Importing pydicom's class loads all its dictionaries of concepts."""

    value: str
    scheme_designator: str
    meaning: str


@dataclass(frozen=True)
class RouteDefinition:
    """A route, its display name, and the BIDS suffix of NIfTI files that take it."""

    route: Route
    label: str
    bids_suffix: str | None = None


@dataclass(frozen=True)
class FindingDefinition:
    """A finding code. `description` says when it is raised."""

    code: str
    description: str
    default_severity: Severity = Severity.REVIEW
    kind: Kind = Kind.ACQUISITION
    is_exported_to_pacs: bool = True
    # If True, the message may contain text from the input, so alerts omit it.
    quotes_input: bool = False
    # If set, a scan with this finding is excluded from population baselines for this reason.
    baseline_exclusion_reason: str | None = None
    # The name, for a reader, of the check that raises it, such as "RF interference".
    check_label: str = ""
    # The codes of the findings that this fault causes. Beside it, they are lowered to `info`.
    explains: tuple[str, ...] = ()
    # If True, one cause affects many series of an exam, so it is alerted once for each exam.
    is_exam_wide: bool = False

    def create(
        self, message: str, severity: Severity | None = None, parameter: str | None = None
    ) -> Finding:
        """Return a finding with this code."""
        severity = severity or self.default_severity
        return Finding(
            code=self.code, kind=self.kind, severity=severity, message=message, parameter=parameter
        )


@dataclass(frozen=True)
class LimitDefinition:
    """A configurable limit. `message_template` is formatted with the measured value."""

    # A tolerance extends to both sides of a nominal value, which the analyzer supplies.
    bound: Literal["min", "max", "tolerance"]
    default_value: float | None  # None: the setting has no value until a site gives it one
    finding: FindingDefinition
    message_template: str
    rank: int = 0  # findings are listed by ascending rank
    key_suffix: str = ""  # replaces the name in the settings key, which measurements then share


@dataclass(frozen=True)
class TrendDefinition:
    """A control chart of log(value + `offset`). Shifts below `min_shift` are not reported."""

    min_shift: float
    offset: float = 0
    # A measurement that varies between patients as this one does. Their ratio is charted too.
    divisor: str | None = None
    is_shown_as_difference: bool = False
    # A scan that has this measurement uses another method than a baseline without its chart did.
    method_marker: str | None = None

    def to_chart_scale(self, value: float) -> float:
        """Return the measured `value` on the chart's logarithmic scale."""
        return math.log(max(value + self.offset, 1e-9))

    def from_chart_scale(self, chart_value: float) -> float:
        """Return `chart_value` in the measurement's unit."""
        return math.exp(chart_value) - self.offset


@dataclass(frozen=True)
class MeasurementDefinition:
    """A measurement's name, label and UCUM unit, and where it is checked and exported."""

    name: str
    label: str
    unit: str = "1"
    limit: LimitDefinition | None = None
    trend: TrendDefinition | None = None
    sr_code: Code | None = None  # default: `name` in the private coding scheme
    short_label: str | None = None  # replaces `label` in sentences and figures
    significant_digits: int = 4  # further digits depend on the processor's rounding
    is_optional: bool = False  # omitted from reports that have no value for it
    is_monitored: bool = False  # exported to Prometheus without a limit or a trend
    needs_lossless: bool = False  # lossy compression falsifies it, so it is then withheld

    @property
    def has_metric(self) -> bool:
        """Whether each scanner's latest value is exported to Prometheus."""
        return bool(self.is_monitored or self.limit or self.trend)

    @property
    def limit_key(self) -> str:
        """The settings key of the limit."""
        return f"{self.limit.bound}_{self.limit.key_suffix or self.name}" if self.limit else ""
