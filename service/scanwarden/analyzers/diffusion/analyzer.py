"""The diffusion analyzer."""

from collections.abc import Mapping
from pathlib import Path

from scanwarden.analysis.analyzer import Analyzer, Match
from scanwarden.analysis.common_definitions import (
    DROPOUT,
    INCOMPLETE,
    INCONSISTENT,
    NO_SIGNAL,
    NOT_INTACT,
    create_incomplete_finding,
)
from scanwarden.analysis.context import ScanContext
from scanwarden.analysis.measurements import (
    build_measurements,
    build_unmeasured_stage,
)
from scanwarden.analysis.results import AnalyzerResult, Artifact, Skipped, StageResult
from scanwarden.analyzers.diffusion.completeness import describe_missing_images
from scanwarden.analyzers.diffusion.definitions import (
    FINDINGS,
    LIMIT_DEFAULTS,
    MEASUREMENTS,
    SETTINGS_SECTION,
)
from scanwarden.analyzers.diffusion.figure import encode_figure
from scanwarden.analyzers.diffusion.findings import report_faults, select_limits
from scanwarden.analyzers.diffusion.matching import MIN_IMAGE_SIZE, is_diffusion_scan
from scanwarden.analyzers.diffusion.measures import is_thin_slab
from scanwarden.analyzers.diffusion.measuring import MeasuredSeries, measure_series
from scanwarden.analyzers.diffusion.volumes import Volumes, assign_volumes, keep_stored_order
from scanwarden.imaging.diffusion_tables import read_diffusion_tables
from scanwarden.imaging.nifti import NiftiScan
from scanwarden.imaging.series import ImageSeries
from scanwarden.ml.model_store import ModelStore
from scanwarden.schemas.report import Route, Severity

MAX_VOLUMES = 2000
_REASON = "It is a diffusion series."
_NOT_DIFFUSION = Skipped(reason="It is not a diffusion series.", is_route_reason=False)


class DiffusionAnalyzer(Analyzer[None]):
    """Checks a diffusion series' completeness, dropout, motion and signal. It has no route."""

    name = SETTINGS_SECTION
    is_pass_published = False
    limit_defaults = LIMIT_DEFAULTS
    measurements = MEASUREMENTS
    findings = FINDINGS

    def match_scan(self, context: ScanContext) -> Match | Skipped:
        """Match a scan with b-values, or one that is labelled or named as diffusion."""
        return Match(Route.NONE, _REASON) if is_diffusion_scan(context) else _NOT_DIFFUSION

    def load_models(self, store: ModelStore) -> None:
        """Load nothing: this analyzer has no models."""

    def analyze_scan(
        self, context: ScanContext, match: Match, models: None
    ) -> AnalyzerResult | Skipped:
        """Measure the complete volumes."""
        if (series := context.require_series()) is None:
            return _build_unmeasured_result(context.size_limit_reason or NOT_INTACT)
        if min(series.pixels.shape[2:]) < MIN_IMAGE_SIZE:
            return _NOT_DIFFUSION
        if len(series.pixels) > MAX_VOLUMES:
            return Skipped(
                reason=f"It has more than the limit of {MAX_VOLUMES:,} diffusion volumes."
            )
        if context.stack and not context.stack.plane and series.pixels.shape[1] == 1:
            return Skipped(reason="The positions of its slices are unknown.")
        volumes, input_result = _arrange_volumes(context, series)
        if not (measurable := volumes.select_measurable()).numbers.size:
            return _build_unmeasured_result(NOT_INTACT).merge(input_result)
        limits = context.settings.limits[SETTINGS_SECTION]
        return judge_volumes(measurable, limits).merge(input_result)


def judge_volumes(volumes: Volumes, settings: Mapping[str, float]) -> AnalyzerResult:
    """Measure the complete `volumes`, and check them against the limits in `settings`."""
    measured = measure_series(volumes)
    limits, dropouts = select_limits(measured, settings), measured.values["dwi_dropout_images"]
    return AnalyzerResult(
        reason=_describe_series(measured),
        findings=list(report_faults(measured, limits)),
        measurements=build_measurements(MEASUREMENTS, measured.values, limits),
        checks={DROPOUT: dropouts if isinstance(dropouts, str) else None, NO_SIGNAL: None},
        artifacts={"figure": Artifact("png", encode_figure, measured)},
    )


def _build_unmeasured_result(reason: str) -> AnalyzerResult:
    return AnalyzerResult(reason=_REASON).merge(
        build_unmeasured_stage(MEASUREMENTS, FINDINGS, reason)
    )


def _arrange_volumes(context: ScanContext, series: ImageSeries) -> tuple[Volumes, StageResult]:
    """Return the volumes, and the result of checking a file's tables or a stack's completeness."""
    if isinstance(scan := context.scan, NiftiScan):
        scheme, problems = read_diffusion_tables(Path(scan.path), len(series.pixels))
        findings = [INCONSISTENT.create(" ".join(problems))] if problems else []
        return keep_stored_order(series, scheme), StageResult(findings=findings)
    volumes = assign_volumes(series)
    # An unreadable file or a gap in the stack is reported already.
    if any(finding.severity is Severity.FAIL for finding in context.list_integrity_findings()):
        return volumes, StageResult()
    problem = describe_missing_images(volumes, scan, context.header)
    findings = [create_incomplete_finding(problem)] if problem else []
    return volumes, StageResult(findings=findings, checks={INCOMPLETE: None})


def _describe_series(measured: MeasuredSeries) -> str:
    scheme, details = measured.volumes.scheme, "whose b-values are unknown"
    if scheme:
        b_values = ", ".join(f"{shell.b_value:g}" for shell in measured.shells)
        details = f"with b = {b_values} s/mm2"
        if count := scheme.direction_count:
            details += f" in {count} direction{'s' * (count > 1)}"
    description = f"It is a diffusion series {details}."
    if is_thin_slab(measured.shells[0]) and not isinstance(measured.values["fd_mean"], str):
        description += " With so few slices, only motion within their plane was measured."
    return description
