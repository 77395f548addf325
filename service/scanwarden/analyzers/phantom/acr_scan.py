"""Builds the result of a scan that shows an ACR phantom."""

from collections.abc import Mapping
from typing import Any

from scanwarden.analysis.acr.localizer import Localizer
from scanwarden.analysis.acr.recognition import AcrSeries
from scanwarden.analysis.context import ScanContext
from scanwarden.analysis.results import AnalyzerResult, Artifact
from scanwarden.analysis.snr_pairs import create_snr_artifacts
from scanwarden.analyzers.phantom.acr_tests import run_localizer_test, run_series_tests
from scanwarden.analyzers.phantom.calibration import read_calibration
from scanwarden.analyzers.phantom.figure import encode_figure
from scanwarden.analyzers.phantom.limits import get_acr_ranges, judge_values
from scanwarden.analyzers.phantom.resolution import UNRESOLVED
from scanwarden.analyzers.phantom.uniformity import UNIFORM_SLICE, select_pixel_region

_NOMINAL_THICKNESS_MM = 5
_MAX_T1_REPETITION_MS, _MAX_T1_ECHO_MS = 1500, 50


def analyze_acr_scan(
    context: ScanContext, phantom: AcrSeries | Localizer, site_limits: Mapping[str, float]
) -> AnalyzerResult:
    """Return the result of the ACR's tests on `phantom`, which the scan shows."""
    artifacts: dict[str, Artifact[Any]] = {}
    if isinstance(phantom, Localizer):
        subject, outcome = "the localizer of ", run_localizer_test(phantom)
    else:
        series, item, repeat = context.require_series(), phantom.slices.get(UNIFORM_SLICE), None
        assert series
        if item and series.is_present[1:2, item.index].any():
            repeat = series.pixels[1, item.index]
        elif item and context.stack:
            region = select_pixel_region(phantom)
            artifacts = create_snr_artifacts(context.header, series, item.index, region)
        subject, outcome = "", run_series_tests(phantom, repeat)
    header, stack, size = context.header, context.stack, phantom.size
    field_t = stack.equipment.field_t if stack else header.get_number("MagneticFieldStrength")
    is_t1 = (header.get_number("RepetitionTime") or 0) < _MAX_T1_REPETITION_MS
    is_t1 &= (header.get_number("EchoTime") or 0) < _MAX_T1_ECHO_MS
    thickness_mm = header.get_positive_number("SliceThickness") or _NOMINAL_THICKNESS_MM
    judged = judge_values(
        outcome.values | read_calibration(header),
        get_acr_ranges(size, field_t, thickness_mm, is_t1=is_t1),
        site_limits,
        frozenset(name for name, value in outcome.values.items() if value == UNRESOLVED),
    )
    caveat = "" if field_t else " Without a field strength, the most lenient limits apply."
    return AnalyzerResult(
        reason=f"Its pixels show {subject}the {size.name} ACR phantom.{caveat}",
        findings=judged.findings,
        measurements=judged.measurements,
        checks=judged.checks,
        artifacts={"figure": Artifact("png", encode_figure, outcome.panels), **artifacts},
    )
