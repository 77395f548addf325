"""The fmri analyzer."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from scanwarden.analysis.analyzer import Analyzer, Match
from scanwarden.analysis.common_definitions import DROPOUT, INCOMPLETE, NO_SIGNAL, NOT_INTACT, SPIKE
from scanwarden.analysis.context import ScanContext
from scanwarden.analysis.measurements import (
    build_measurements,
    build_unmeasured_stage,
)
from scanwarden.analysis.results import AnalyzerResult, Artifact, Skipped, StageResult
from scanwarden.analysis.rigid_motion import MIN_SLICES_FOR_3D
from scanwarden.analyzers.fmri.definitions import FINDINGS, MEASUREMENTS, SETTINGS_SECTION
from scanwarden.analyzers.fmri.figure import encode_figure
from scanwarden.analyzers.fmri.findings import report_faults, report_missing_volumes
from scanwarden.analyzers.fmri.matching import (
    MIN_IMAGE_SIZE,
    NOT_BOLD,
    has_bold_signal,
    match_bold_run,
    read_time_shape,
)
from scanwarden.analyzers.fmri.measuring import measure_run
from scanwarden.analyzers.fmri.missing_volumes import MissingVolumes, find_missing_volumes
from scanwarden.analyzers.fmri.run import Run, select_run
from scanwarden.analyzers.fmri.temporal import is_noise
from scanwarden.imaging.nifti import NiftiScan
from scanwarden.ml.model_store import ModelStore


class FmriAnalyzer(Analyzer[None]):
    """Measures the motion, temporal noise and transient faults of a BOLD run. It has no route."""

    name = SETTINGS_SECTION
    is_pass_published = False
    measurements = MEASUREMENTS
    findings = FINDINGS

    def match_scan(self, context: ScanContext) -> Match | Skipped:
        """Match a time series that may be a BOLD run."""
        return match_bold_run(context)

    def load_models(self, store: ModelStore) -> None:
        """Load nothing: this analyzer has no models."""

    def analyze_scan(
        self, context: ScanContext, match: Match, models: None
    ) -> AnalyzerResult | Skipped:
        """Measure the complete volumes in the steady state."""
        scan, series, run, missing = context.scan, context.require_series(), None, None
        if series and min(series.pixels.shape[2:]) < MIN_IMAGE_SIZE:
            return NOT_BOLD
        if series and isinstance(scan, NiftiScan):
            run = select_run(series, read_time_shape(Path(scan.path)))
        elif series and context.stack:
            if not context.stack.plane and series.pixels.shape[1] == 1:
                return Skipped(reason="The positions of its slices are unknown.")
            missing = find_missing_volumes(context.stack)
            run = select_run(series, (), missing.gaps if missing else None)
        if run is None:
            return _build_unmeasured_result(context.size_limit_reason or NOT_INTACT)
        if not (match.expects_anatomy or has_bold_signal(run, context.header)):
            return NOT_BOLD
        result = _judge_run(run, context.settings.limits[SETTINGS_SECTION])
        return result.merge(_check_volume_count(context, missing))


def _build_unmeasured_result(reason: str) -> AnalyzerResult:
    return AnalyzerResult(reason="It is a BOLD run.").merge(
        build_unmeasured_stage(MEASUREMENTS, FINDINGS, reason)
    )


def _judge_run(run: Run, limits: Mapping[str, float]) -> AnalyzerResult:
    counts = {"measured_volumes": len(run.pixels), "dummy_volumes": run.dummy_count}
    if is_noise(run):
        result = _build_unmeasured_result(reason := "the images hold only noise")
        values = dict.fromkeys(result.measurements, reason) | counts
        message = "The volumes hold only noise. Check that the coil is connected and selected."
        return replace(
            result,
            findings=[NO_SIGNAL.create(message)],
            measurements=build_measurements(MEASUREMENTS, values),
            checks={**result.checks, NO_SIGNAL: None},
        )
    measured = measure_run(run)
    omission = f"its last {run.omitted_count} volumes exceed the pixel limit, and were not read"
    unchecked = omission if run.omitted_count else measured.fault_reason
    return AnalyzerResult(
        reason=_describe_run(run),
        findings=list(report_faults(measured, limits)),
        measurements=build_measurements(MEASUREMENTS, measured.values | counts, limits),
        checks={SPIKE: unchecked, DROPOUT: unchecked, NO_SIGNAL: None},
        artifacts={"figure": Artifact("png", encode_figure, measured)},
    )


def _describe_run(run: Run) -> str:
    slice_count = len(run.median)
    sentences = [f"It is a BOLD run of {slice_count} slice{'s' * (slice_count > 1)}."]
    if run.echo_count > 1:
        sentences.append(f"Only echo {run.echo_index + 1} of {run.echo_count} was measured.")
    if run.omitted_count:
        sentences.append(f"Its last {run.omitted_count} volumes exceed the pixel limit.")
    if slice_count < MIN_SLICES_FOR_3D:
        sentences.append("With so few slices, only motion within their plane was measured.")
    return " ".join(sentences)


def _check_volume_count(context: ScanContext, missing: MissingVolumes | None) -> StageResult:
    # An unreadable file or a missing image explains a gap already.
    if context.list_integrity_findings():
        return StageResult()
    if missing is None:
        return StageResult(checks={INCOMPLETE: "its volumes have no numbers or regular times"})
    return StageResult(findings=list(report_missing_volumes(missing)), checks={INCOMPLETE: None})
