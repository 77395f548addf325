"""What analyzers and checks return, and the verdict that follows from findings."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from scanwarden.analysis.common_definitions import FAILED, UNREADABLE
from scanwarden.analysis.definitions import FindingDefinition
from scanwarden.analysis.reference_samples import ReferenceSample
from scanwarden.schemas.baseline import BaselineKind, BaselineObservation
from scanwarden.schemas.report import (
    Acquisition,
    Finding,
    Measurement,
    Prediction,
    Route,
    Severity,
    Verdict,
)
from scanwarden.utils.arrays import Floats


@dataclass(frozen=True)
class Artifact[T]:
    """A file of the report. `encode(content)` runs only if the file is written."""

    suffix: str
    encode: Callable[[T], bytes]
    content: T
    may_show_face: bool = False  # if True, the file expires with the images


@dataclass(frozen=True, kw_only=True)
class StageResult:
    """What one analyzer or check adds to a report, and to the site's baselines."""

    findings: Sequence[Finding] = ()
    measurements: Mapping[str, Measurement] = field(default_factory=dict)
    # By the finding that a check raises: None if it ran, or else why it did not. The checks of
    # the measurements' limits need no entry.
    checks: Mapping[FindingDefinition, str | None] = field(default_factory=dict)
    model_versions: Mapping[str, str] = field(default_factory=dict)
    artifacts: Mapping[str, Artifact[Any]] = field(default_factory=dict)
    observations: Mapping[BaselineKind, BaselineObservation] = field(default_factory=dict)
    sample: ReferenceSample | None = None
    texture: Floats | None = None
    # At the template's brain voxels, or the reason why it cannot be compared with another scan.
    aligned_brain: Floats | str | None = None
    predicted_scanner: Prediction | None = None
    acquisition: Acquisition | None = None
    follows_approved_protocol: bool = False

    def merge(self, other: StageResult) -> Self:
        """Return the union of both results, with the items of `other` last."""
        return replace(
            self,
            findings=[*self.findings, *other.findings],
            measurements={**self.measurements, **other.measurements},
            checks={**self.checks, **other.checks}
            | {check: None for check, reason in self.checks.items() if reason is None},
            model_versions={**self.model_versions, **other.model_versions},
            artifacts={**self.artifacts, **other.artifacts},
            observations={**self.observations, **other.observations},
            sample=self.sample or other.sample,
            texture=other.texture if self.texture is None else self.texture,
            aligned_brain=other.aligned_brain if self.aligned_brain is None else self.aligned_brain,
            predicted_scanner=self.predicted_scanner or other.predicted_scanner,
            acquisition=self.acquisition or other.acquisition,
            follows_approved_protocol=self.follows_approved_protocol
            or other.follows_approved_protocol,
        )


@dataclass(frozen=True, kw_only=True)
class AnalyzerResult(StageResult):
    """The result of an analyzer that took the scan. `reason` becomes the route reason."""

    route: Route = Route.NONE
    reason: str | None = None
    analyzer: str = ""  # the pipeline sets it

    @property
    def has_judged_pixels(self) -> bool:
        """Whether any measurement has a value, or any check ran."""
        has_values = any(item.value is not None for item in self.measurements.values())
        return has_values or None in self.checks.values()


@dataclass(frozen=True, kw_only=True)
class Skipped(StageResult):
    """Why an analyzer did not take the scan. The next analyzer then runs."""

    reason: str
    # False if the scan is plainly of another kind, so that `reason` is of no use to a reader.
    is_route_reason: bool = True


def compute_verdict(findings: Iterable[Finding]) -> Verdict | None:
    """Return the verdict of the most severe finding, or None if none needs attention."""
    verdicts = {
        Verdict.ERROR
        if finding.code in (UNREADABLE.code, FAILED.code)
        else Verdict(finding.severity)
        for finding in findings
        if finding.severity is not Severity.INFO
    }
    return max(verdicts, key=list(Verdict).index, default=None)


def sort_findings(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """Return `findings` with the most severe first, and otherwise in their order."""
    return tuple(sorted(findings, key=lambda item: -list(Severity).index(item.severity)))
