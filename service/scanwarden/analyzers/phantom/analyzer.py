"""The phantom analyzer."""

from collections.abc import Mapping
from dataclasses import replace

from scanwarden.analysis.acr.scan import find_acr_phantom, may_show_acr_phantom
from scanwarden.analysis.analyzer import Analyzer, Match
from scanwarden.analysis.context import ScanContext
from scanwarden.analysis.phantom import create_phantom_finding, is_phantom
from scanwarden.analysis.results import AnalyzerResult, Skipped
from scanwarden.analyzers.phantom.acr_scan import analyze_acr_scan
from scanwarden.analyzers.phantom.calibration import read_calibration
from scanwarden.analyzers.phantom.definitions import MEASUREMENTS, NOT_MEASURED
from scanwarden.analyzers.phantom.limits import judge_values
from scanwarden.analyzers.phantom.measures import measure_phantom
from scanwarden.imaging.completeness import is_localizer
from scanwarden.imaging.stack import is_mr_image
from scanwarden.ml.model_store import ModelStore
from scanwarden.schemas.report import Route

_MAX_DAILY_SLICES = 16


class PhantomAnalyzer(Analyzer[None]):
    """Runs the ACR's tests on an ACR phantom, and three of them on any other uniform phantom."""

    name = "phantom"
    measurements = MEASUREMENTS
    findings = (NOT_MEASURED,)
    periodic_test_measurement = "acr_slice_thickness"

    def match_scan(self, context: ScanContext) -> Match | Skipped:
        """Match a volume that an earlier analyzer rejected, or a stack of a few slices."""
        if _may_be_uniform_phantom(context) or may_show_acr_phantom(context):
            return Match(Route.NONE, "It may be a phantom scan.")
        return Skipped(reason="It is not a small stack of magnitude images.", is_route_reason=False)

    def load_models(self, store: ModelStore) -> None:
        """Load nothing: this analyzer has no models."""

    def analyze_scan(
        self, context: ScanContext, match: Match, models: None
    ) -> AnalyzerResult | Skipped:
        """Measure the scan if it shows an ACR phantom, or if it is intact and has no texture."""
        limits, acr = context.settings.limits[self.name], context.compute_once(find_acr_phantom)
        result = (
            analyze_acr_scan(context, acr, limits) if acr else _analyze_uniform(context, limits)
        )
        if result is None:
            return Skipped(reason="It is not an intact phantom scan.", is_route_reason=False)
        # An analyzer that required the volume has reported the phantom already.
        if context.is_volume_required:
            return result
        return replace(result, findings=[*result.findings, create_phantom_finding(None)])


def _analyze_uniform(context: ScanContext, limits: Mapping[str, float]) -> AnalyzerResult | None:
    volume = context.find_intact_volume() if _may_be_uniform_phantom(context) else None
    if volume is None or not is_phantom(volume):
        return None
    values = measure_phantom(volume) | read_calibration(context.header)
    judged = judge_values(values, {}, limits)
    return AnalyzerResult(
        findings=judged.findings, measurements=judged.measurements, checks=judged.checks
    )


def _may_be_uniform_phantom(context: ScanContext) -> bool:
    return context.is_volume_required or _may_be_daily_scan(context)


def _may_be_daily_scan(context: ScanContext) -> bool:
    """Return whether the scan is a few magnitude slices, in any contrast, as daily QA is."""
    stack = context.stack
    if not (stack and is_mr_image(stack) and (layout := stack.layout) and layout.plane):
        return False
    is_plain = not (layout.is_derived or layout.is_echo_planar or is_localizer(stack))
    is_small = (
        context.grid.frames_per_slice == 1 and context.grid.slice_indices[-1] < _MAX_DAILY_SLICES
    )
    return bool(is_plain and is_small and layout.component == "magnitude")
