"""The generic analyzer."""

import re
from collections.abc import Mapping, Sequence

from scanwarden.analysis.analyzer import Analyzer, Match
from scanwarden.analysis.common_definitions import GHOSTING, MOTION, NO_SIGNAL, SPIKE, WRAP
from scanwarden.analysis.context import ScanContext
from scanwarden.analysis.definitions import FindingDefinition
from scanwarden.analysis.measurements import build_measurements, build_null_measurements
from scanwarden.analysis.results import AnalyzerResult, Artifact, Skipped
from scanwarden.analysis.routing import explain_non_acquisition
from scanwarden.analyzers.generic.checks import NO_OBJECT, run_checks
from scanwarden.analyzers.generic.definitions import ADVICE, BLANK, MEASUREMENTS, SIGNAL_LOSS
from scanwarden.analyzers.generic.faults import Fault, describe_images
from scanwarden.analyzers.generic.figure import Row, build_row, encode_figure
from scanwarden.analyzers.generic.images import ScanImages
from scanwarden.analyzers.generic.measures import measure_images
from scanwarden.imaging.completeness import is_localizer
from scanwarden.imaging.mp2rage import UNI_REASON, has_uni_background
from scanwarden.imaging.series import ImageSeries
from scanwarden.ml.model_store import ModelStore
from scanwarden.schemas.report import Route, Severity

_MIN_IMAGE_SIZE, _MAX_IMAGE_SIZE = 32, 2048
_PHASE_AXES = {"COL": 0, "COLUMN": 0, "ROW": 1}
_TAGGING_PATTERN = re.compile(r"(?<![a-z])(tag(ged|ging)?|c?spamm)(?![a-z])", re.IGNORECASE)
# By measurement of another analyzer: the check that its limit replaces.
_LIMIT_CHECKS = {
    "ghosting": GHOSTING,
    "phantom_ghosting": GHOSTING,
    "motion": MOTION,
    "fd_mean": MOTION,
    "wrap_area": WRAP,
}


class GenericAnalyzer(Analyzer[None]):
    """Checks the pixels of every MR acquisition for artefacts, after any other analyzer."""

    name = "generic"
    is_pass_published = False
    measurements = MEASUREMENTS
    findings = tuple(ADVICE)
    is_exclusive = False

    def match_scan(self, context: ScanContext) -> Match | Skipped:
        """Match every magnitude acquisition."""
        if reason := explain_non_acquisition(context):
            return Skipped(reason=reason, is_route_reason=False)
        layout = context.stack and context.stack.layout
        if layout and (skipped := _check_size((layout.rows, layout.columns))):
            return skipped
        return Match(Route.NONE, "It is an MR acquisition.")

    def load_models(self, store: ModelStore) -> None:
        """Load nothing: this analyzer has no models."""

    def analyze_scan(
        self, context: ScanContext, match: Match, models: None
    ) -> AnalyzerResult | Skipped:
        """Run the checks that no earlier analyzer ran, and measure noise and sharpness."""
        if (series := context.require_series()) is None:
            if reason := context.size_limit_reason:
                return Skipped(reason=f"Its pixels were not checked, since {reason}.")
            return Skipped(reason="Its pixels could not be read.", is_route_reason=False)
        if skipped := _check_size(series.pixels.shape[2:]):
            return skipped
        scan, earlier = describe_scan(context, series), context.earlier_results
        exemptions = _list_exemptions(context)
        if scan.is_head and has_uni_background(series.pixels[0]):
            exemptions |= dict.fromkeys((BLANK, GHOSTING, MOTION, WRAP), UNI_REASON)
        outcomes = run_checks(scan, _list_completed_checks(earlier), exemptions)
        raised = {finding.code for result in earlier for finding in result.findings}
        faults = {
            definition: outcome
            for definition, outcome in outcomes.items()
            if isinstance(outcome, Fault) and definition.code not in raised
        }
        # Planning scans and cines accept wrap-around outside the region of interest.
        stack = context.stack
        accepts_wrap = stack and (stack.is_cine or is_localizer(stack))
        findings = [
            definition.create(
                f"{fault.summary.format(images=describe_images(scan, fault.indices))} "
                f"{ADVICE[definition]}",
                Severity.INFO if definition is WRAP and accepts_wrap else None,
            )
            for definition, fault in faults.items()
        ]
        return AnalyzerResult(
            findings=findings,
            measurements=build_null_measurements(MEASUREMENTS, NO_OBJECT)
            if outcomes[NO_SIGNAL]
            else build_measurements(MEASUREMENTS, measure_images(scan)),
            checks={key: item if isinstance(item, str) else None for key, item in outcomes.items()},
            artifacts=_list_artifacts(scan, faults, earlier),
        )


def describe_scan(context: ScanContext, series: ImageSeries) -> ScanImages:
    """Return `series` with what the header and the earlier analyzers say of it."""
    header, layout = context.header, context.stack and context.stack.layout
    return ScanImages(
        series=series,
        phase_axis=_PHASE_AXES.get(header.get_text("InPlanePhaseEncodingDirection") or ""),
        is_echo_planar=layout.is_echo_planar if layout else len(series.pixels) > 1,
        is_from_scanner=context.stack is not None,
        is_head=any(result.route.startswith("brain") for result in context.earlier_results),
    )


def _check_size(shape: tuple[int, ...]) -> Skipped | None:
    if min(shape) < _MIN_IMAGE_SIZE:
        reason = f"Its images have fewer than {_MIN_IMAGE_SIZE} pixels on a side."
        return Skipped(reason=reason, is_route_reason=False)
    if max(shape) > _MAX_IMAGE_SIZE:
        return Skipped(reason=f"Its images exceed the limit of {_MAX_IMAGE_SIZE} pixels on a side.")
    return None


def _list_completed_checks(results: Sequence[AnalyzerResult]) -> set[str]:
    """Return the finding codes of the checks that `results` ran."""
    checks = [check for result in results for check, reason in result.checks.items() if not reason]
    limited = [
        name
        for result in results
        for name, item in result.measurements.items()
        if item.value is not None and item.high is not None
    ]
    checks += [_LIMIT_CHECKS[name] for name in limited if name in _LIMIT_CHECKS]
    # A search for spikes over time misses the stripes that every volume has.
    return {check.code for check in checks} - {SPIKE.code}


def _list_exemptions(context: ScanContext) -> dict[FindingDefinition, str]:
    """Return the checks that do not apply to the sequence, with the reasons."""
    header = context.header
    is_tagged = header.get_text("Tagging") in ("GRID", "LINE") or any(
        _TAGGING_PATTERN.search(header.get_text(keyword) or "")
        for keyword in ("SeriesDescription", "ProtocolName", "ScanOptions")
    )
    exemptions = {SPIKE: "a tagging sequence draws stripes by design"} if is_tagged else {}
    if any("acr_length" in result.measurements for result in context.earlier_results):
        exemptions[SIGNAL_LOSS] = "the inserts of an ACR phantom darken one side of its localizer"
    return exemptions


def _list_artifacts(
    scan: ScanImages, faults: Mapping[FindingDefinition, Fault], earlier: Sequence[AnalyzerResult]
) -> dict[str, Artifact[Sequence[Row]]]:
    rows = [build_row(scan, definition.description, fault) for definition, fault in faults.items()]
    if not any("figure" in result.artifacts for result in earlier):
        rows = rows or [build_row(scan, "The pixel checks found no artefact", None)]
        return {"figure": Artifact("png", encode_figure, rows, may_show_face=True)}
    return {"artefacts": Artifact("png", encode_figure, rows, may_show_face=True)} if rows else {}
