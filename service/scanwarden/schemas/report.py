"""The report records for a stack of images and for a study."""

from enum import StrEnum
from typing import Literal, Self

from pydantic import AwareDatetime, Field, model_validator

from scanwarden.schemas.records import Record
from scanwarden.schemas.trial_labels import TrialLabels


class Route(StrEnum):
    """The kind of scan, which selects its analyzer and its reference."""

    BRAIN_T1 = "brain-t1"
    BRAIN_T2 = "brain-t2"
    BRAIN_FLAIR = "brain-flair"
    CARDIAC_SAX = "cardiac-sax"
    NONE = "none"


class Verdict(StrEnum):
    """In rising order of concern."""

    SKIPPED = "skipped"
    PASS = "pass"
    REVIEW = "review"
    FAIL = "fail"
    ERROR = "error"

    @property
    def needs_attention(self) -> bool:
        """Whether the verdict is review, fail or error."""
        return self not in (Verdict.SKIPPED, Verdict.PASS)


class Severity(StrEnum):
    """In rising order of concern."""

    INFO = "info"
    REVIEW = "review"
    FAIL = "fail"


class Kind(StrEnum):
    """What a finding is about."""

    ACQUISITION = "acquisition"
    ANATOMY = "anatomy"


class Status(StrEnum):
    """Whether more images may still arrive."""

    PROVISIONAL = "provisional"
    FINAL = "final"


class CheckStatus(StrEnum):
    """The outcome of one check."""

    PASSED = "passed"
    FLAGGED = "flagged"
    NOT_RUN = "not_run"


# The name of the check that is `not_run` if no analyzer measured the pixels.
PIXEL_CHECK = "pixels"
# In the name of a report's file that may show a face, before its suffix.
FACE_MARKER = "slices."
# The value of an acquisition parameter.
Setting = str | int | float | tuple[int | float, ...]


class Finding(Record):
    """One reason behind a verdict."""

    code: str
    kind: Kind = Kind.ACQUISITION
    severity: Severity
    message: str
    parameter: str | None = Field(
        default=None, description="The parameter, measure or series that it is about."
    )

    @model_validator(mode="after")
    def _check_anatomy_severity(self) -> Self:
        if self.kind is Kind.ANATOMY and self.severity is Severity.FAIL:
            raise ValueError("the severity of an anatomy finding is at most 'review'")
        return self


class Measurement(Record):
    """A value, or null with the reason why there is none."""

    value: float | None
    unit: str = Field(default="1", description="A UCUM code.")
    reason: str | None = None
    low: float | None = Field(default=None, description="Its limit, or its reference range's.")
    high: float | None = Field(default=None, description="Likewise.")

    @model_validator(mode="after")
    def _check_reason(self) -> Self:
        if self.value is None and not self.reason:
            raise ValueError("a measurement without a value needs a reason")
        return self

    @property
    def is_outside_range(self) -> bool:
        """Whether the value is below `low` or above `high`."""
        if self.value is None:
            return False
        is_low = self.low is not None and self.value < self.low
        return is_low or (self.high is not None and self.value > self.high)


class Check(Record):
    """One thing that was looked for, or that could not be."""

    name: str = Field(description="The code of the finding that it raises, or `pixels`.")
    status: CheckStatus
    reason: str | None = Field(default=None, description="Why it was flagged, or was not run.")


class Source(Record):
    """The files behind a report."""

    paths: tuple[str, ...]
    series_uids: tuple[str, ...]
    instances: int = Field(description="Distinct image objects in the stack.")
    series_number: int | None = None
    description: str | None = None


class Prediction(Record):
    """What kind of scanner the pixels of a T1 head suggest."""

    vendor: str
    field_t: float
    confidence: float


class Scanner(Record):
    """The scanner that acquired a stack."""

    id: str | None = Field(description="Null when the headers do not tell which scanner it is.")
    vendor: str | None
    model: str | None
    field_t: float | None
    predicted: Prediction | None = Field(default=None, description="Null unless it is confident.")


class Acquisition(Record):
    """How an MR series was acquired."""

    parameters: dict[str, Setting] = Field(description="Those that its header gives.")
    is_derived: bool
    checked_against: tuple[str, ...] = Field(description="The protocols that apply to it.")


class Report(Record):
    """The verdict on one stack of images, with its reasons."""

    schema_version: Literal[1] = 1
    id: str
    created_at: AwareDatetime
    source: Source
    study_uid: str | None
    subject: str | None = Field(default=None, description="In a trial.")
    visit: str | None = Field(default=None, description="Likewise.")
    site: str | None = Field(default=None, description="Likewise.")
    scanner: Scanner
    protocol: Acquisition | None = Field(
        default=None, description="Null unless it is MR in DICOM, or has a sidecar."
    )
    status: Status
    supersedes: str | None = Field(description="The report that this one replaces.")
    route: Route
    route_reason: str
    analyzer: str | None = Field(default=None, description="Null if none measured the pixels.")
    verdict: Verdict
    findings: tuple[Finding, ...] = Field(description="The most severe first.")
    checks: tuple[Check, ...] = Field(default=(), description="Empty in reports of release 0.1.0.")
    measurements: dict[str, Measurement]
    versions: dict[str, str] = Field(description="Of the software and of each model used.")
    files: dict[str, str] = Field(default_factory=dict)

    @property
    def labels(self) -> TrialLabels:
        """The subject, visit and site."""
        return TrialLabels(subject=self.subject, visit=self.visit, site=self.site)

    @property
    def faults(self) -> list[Finding]:
        """The findings about the acquisition that need attention."""
        acquisition = (finding for finding in self.findings if finding.kind is Kind.ACQUISITION)
        return [finding for finding in acquisition if finding.severity is not Severity.INFO]

    @property
    def is_header_only(self) -> bool:
        """Whether the scan was read, but no analyzer measured its pixels."""
        is_read = self.verdict is not Verdict.ERROR and bool(self.list_checks(CheckStatus.PASSED))
        return is_read and any(check.name == PIXEL_CHECK for check in self.checks)

    @property
    def headline(self) -> str:
        """The text that best explains the verdict."""
        text = self.findings[0].message if self.findings else self.route_reason
        if self.is_header_only:
            parts = (text, "Only its header was checked, not its pixels.")
            return " ".join(parts if self.verdict.needs_attention else parts[::-1])
        if self.findings or not self.analyzer:
            return text
        passed, not_run = map(self.list_checks, (CheckStatus.PASSED, CheckStatus.NOT_RUN))
        return f"Nothing was found. Checks passed: {len(passed)}; not run: {len(not_run)}."

    def list_checks(self, status: CheckStatus) -> list[Check]:
        """Return the checks with `status`."""
        return [check for check in self.checks if check.status is status]


class StudyEntry(Record):
    """One stack's part in a study report."""

    id: str
    series_uids: tuple[str, ...]
    route: Route
    verdict: Verdict
    rena_mse: float | None


class StudyReport(Record):
    """The verdict on a study: that of its most worrying stack or finding."""

    schema_version: Literal[1] = 1
    id: str
    created_at: AwareDatetime
    study_uid: str | None = Field(description="Null for NIfTI files that were joined by name.")
    subject: str | None = Field(default=None, description="The first that its reports state.")
    visit: str | None = Field(default=None, description="Likewise.")
    site: str | None = Field(default=None, description="Likewise.")
    status: Status
    supersedes: str | None
    verdict: Verdict
    findings: tuple[Finding, ...] = Field(default=(), description="Of the study as a whole.")
    measurements: dict[str, Measurement]
    reports: tuple[StudyEntry, ...]
