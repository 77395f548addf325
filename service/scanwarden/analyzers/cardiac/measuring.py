"""Segments and measures a cine, and compares the heart with its population."""

from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

from scanwarden.analysis.common_definitions import INCONSISTENT, describe_missing_reference
from scanwarden.analysis.formatting import describe_deviations, describe_rarity
from scanwarden.analysis.measurements import Values, build_measurements, check_limits
from scanwarden.analysis.phantom import (
    create_missing_organ_finding,
    create_phantom_finding,
    is_phantom,
)
from scanwarden.analysis.results import AnalyzerResult, Artifact, Skipped, StageResult
from scanwarden.analysis.site import NO_SITE, Site
from scanwarden.analyzers.cardiac.acquisition import measure_grid
from scanwarden.analyzers.cardiac.definitions import (
    COVERAGE,
    IMPLAUSIBLE,
    MEASUREMENTS,
    NEEDS_REFERENCE,
    OUTLIER,
    SETTINGS_SECTION,
    STALE_REFERENCE,
)
from scanwarden.analyzers.cardiac.figure import CardiacResult, encode_cardiac_figure
from scanwarden.analyzers.cardiac.heart import Heart
from scanwarden.analyzers.cardiac.measures import measure_heart
from scanwarden.analyzers.cardiac.models import CARDIAC_FLOW, CARDIAC_PATTERN, CardiacModels
from scanwarden.analyzers.cardiac.normal_ranges import PUBLISHED_NAMES, find_normal_ranges
from scanwarden.analyzers.cardiac.pattern import create_pattern_findings
from scanwarden.analyzers.cardiac.reference import CardiacReference, HeartSample
from scanwarden.analyzers.cardiac.scale import (
    check_stack_scale,
    check_ventricle_scale,
    create_scale_finding,
)
from scanwarden.analyzers.cardiac.segmentation import segment_heart
from scanwarden.analyzers.cardiac.segmentation_file import encode_segmentation
from scanwarden.imaging.body import Body
from scanwarden.imaging.cine_grid import Cine
from scanwarden.ml.marginals import Comparison
from scanwarden.ml.store import load_record
from scanwarden.schemas.baseline import BaselineKind
from scanwarden.schemas.report import Finding, Route
from scanwarden.settings import Settings

_SPACING_LIMITS = ("max_slice_spacing", "max_spacing_spread")
_CHILD_REASON = "it is a child's, and the reference has too few such"
_UNCERTAIN_REASON = "the outline of the heart is too uncertain"
_STALE_REFERENCE_MESSAGE = (
    "The reference hearts were measured by other networks than this one, so its outlier score is "
    "approximate. Run `scanwarden fit` again or, for a baseline, refit it from new scans."
)
_load_baseline = lru_cache(maxsize=8)(partial(load_record, kind=CardiacReference))


def measure_cine(
    cine: Cine,
    body: Body,
    models: CardiacModels,
    settings: Settings,
    site: Site = NO_SITE,
    *,
    is_child: bool = False,
) -> AnalyzerResult | Skipped:
    """Return the result for `cine`. Its reason omits what the header shows."""
    versions = {name: weights.version for name, weights in models.networks.items()}
    scale_problem = check_stack_scale(cine)
    if (heart := segment_heart(cine, models.networks)) is None:
        skipped = _explain_missing_heart(cine, versions)
        findings = [create_scale_finding(scale_problem)] if scale_problem else []
        return replace(skipped, findings=[*findings, *skipped.findings])
    baseline = site.find_baseline(BaselineKind.POPULATION, Route.CARDIAC_SAX)
    reference = _load_baseline(baseline.path) if baseline else models.reference
    versions |= {Route.CARDIAC_SAX: reference.version, CARDIAC_PATTERN: models.pattern.version}
    if baseline:
        versions["baseline"] = baseline.name
    result = AnalyzerResult(
        route=Route.CARDIAC_SAX, reason="Its pixels show a heart.", model_versions=versions
    )
    limits = dict(settings.limits[SETTINGS_SECTION])
    if scale_problem:
        return result.merge(_report_wrong_scale(heart, scale_problem, limits))
    measured = measure_heart(heart, body, models.networks[CARDIAC_FLOW])
    if isinstance(measured, str):
        return result.merge(_report_implausible_heart(heart, measured, limits))
    values = measure_grid(cine) | measured.values
    findings = check_limits(MEASUREMENTS, values, limits)
    if any(finding.code == IMPLAUSIBLE.code for finding in findings):
        return result.merge(_report_uncertain_heart(heart, measured.acquisition, limits))
    lacks_coverage = any(finding.code == COVERAGE.code for finding in findings)
    if not lacks_coverage and (problem := check_ventricle_scale(heart, body, is_child=is_child)):
        return result.merge(_report_wrong_scale(heart, problem, limits))

    comparison, alpha = reference.content.compare(values), settings.analysis.outlier_p
    assert comparison  # a cardiac reference has a marginal over the features of every heart
    values |= {"outlier_score": comparison.score, "outlier_p": comparison.rarity.p}
    unjudged_reason = None
    if is_child and not reference.content.has_children:
        values["outlier_p"] = unjudged_reason = _CHILD_REASON
        findings.append(NEEDS_REFERENCE.create(describe_missing_reference(unjudged_reason)))
    else:
        limits |= comparison.rarity.get_limits(alpha)
        if comparison.rarity.is_outlier(alpha):
            findings.append(_report_outlier(comparison, lacks_coverage=lacks_coverage))
        if not reference.content.matches_networks(models.network_digest):
            findings.append(STALE_REFERENCE.create(_STALE_REFERENCE_MESSAGE))
        findings += create_pattern_findings(measured, models.pattern.content)
        for feature in comparison.deviations:
            if feature.name not in PUBLISHED_NAMES:
                limits[f"min_{feature.name}"], limits[f"max_{feature.name}"] = feature.usual
    ranges = find_normal_ranges(body)
    figure = CardiacResult(heart=heart, measured=measured, comparison=comparison, ranges=ranges)
    sample = HeartSample(values=measured.values, is_child=is_child)
    return replace(
        result,
        reason=f"{result.reason} {ranges.description}",
        findings=findings,
        measurements=build_measurements(MEASUREMENTS, values, limits | ranges.get_limits()),
        checks={IMPLAUSIBLE: None, INCONSISTENT: None, OUTLIER: unjudged_reason},
        artifacts=_list_artifacts(figure),
        sample=sample.to_sample(models.network_digest),
    )


def _explain_missing_heart(cine: Cine, versions: dict[str, str]) -> Skipped:
    if is_phantom(cine.build_volume(cine.compute_signal(0))):
        finding = create_phantom_finding("heart")
        return Skipped(reason=finding.message, findings=[finding], model_versions=versions)
    finding = create_missing_organ_finding("short-axis cine", "heart")
    reason = "No heart was found in its pixels."
    return Skipped(reason=reason, findings=[finding], model_versions=versions)


def _report_implausible_heart(heart: Heart, problem: str, limits: dict[str, float]) -> StageResult:
    finding = IMPLAUSIBLE.create(
        f"The heart could not be outlined reliably, so it was not measured: {problem}. "
        "Look at the images for artefacts, a wrong plane or unusual anatomy."
    )
    reason = f"the segmentation is not plausible: {problem}"
    return _report_unmeasured_heart(heart, finding, reason, limits)


def _report_uncertain_heart(
    heart: Heart, acquisition: Values, limits: dict[str, float]
) -> StageResult:
    """Report only the `acquisition` measurements, which may name the cause of the uncertainty."""
    values = _withhold_measurements(heart, _UNCERTAIN_REASON) | acquisition
    return StageResult(
        findings=check_limits(MEASUREMENTS, values, limits),
        measurements=build_measurements(MEASUREMENTS, values, limits),
        checks={IMPLAUSIBLE: None, OUTLIER: _UNCERTAIN_REASON},
        artifacts=_list_artifacts(CardiacResult(heart=heart)),
    )


def _withhold_measurements(heart: Heart, reason: str) -> Values:
    return {definition.name: reason for definition in MEASUREMENTS} | measure_grid(heart.cine)


def _list_artifacts(result: CardiacResult) -> dict[str, Artifact[Any]]:
    return {
        "segmentation": Artifact("nii.gz", encode_segmentation, result.heart),
        "figure": Artifact("png", encode_cardiac_figure, result),
    }


def _report_wrong_scale(heart: Heart, problem: str, limits: dict[str, float]) -> StageResult:
    reason = f"the voxel size is not plausible: {problem}"
    return _report_unmeasured_heart(heart, create_scale_finding(problem), reason, limits)


def _report_unmeasured_heart(
    heart: Heart, finding: Finding, reason: str, limits: dict[str, float]
) -> StageResult:
    values = _withhold_measurements(heart, reason)
    # An even spacing is not coverage: without these limits, that check is listed as not run.
    exceeded = check_limits(MEASUREMENTS, values, limits)
    limits = {key: limit for key, limit in limits.items() if key not in _SPACING_LIMITS}
    return StageResult(
        findings=[finding, *exceeded],
        measurements=build_measurements(MEASUREMENTS, values, limits),
        checks=dict.fromkeys((IMPLAUSIBLE, COVERAGE, OUTLIER), reason),
        artifacts={"figure": Artifact("png", encode_cardiac_figure, CardiacResult(heart=heart))},
    )


def _report_outlier(comparison: Comparison, *, lacks_coverage: bool) -> Finding:
    return OUTLIER.create(
        "This heart is unlike the reference population, where "
        f"{describe_rarity(comparison.rarity)}. "
        f"{describe_deviations(comparison.deviations, MEASUREMENTS)} "
        + ("The stack's coverage may account for this. " if lacks_coverage else "")
        + "Have a person look at it."
    )
