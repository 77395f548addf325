"""Measures an aligned brain: image quality, deviation from its population, and signature."""

from functools import lru_cache

from scanwarden.analysis.measurements import (
    build_measurements,
    build_unmeasured_stage,
)
from scanwarden.analysis.mni_template import load_mni_template
from scanwarden.analysis.results import Artifact, StageResult
from scanwarden.analysis.site import NO_SITE, Site
from scanwarden.analyzers.brain.comparability import select_comparable_voxels
from scanwarden.analyzers.brain.definitions import (
    CHECKS,
    MEASUREMENTS,
    OUTLIER,
    QUALITY_OUTLIER,
    SETTINGS_SECTION,
    UNALIGNED,
)
from scanwarden.analyzers.brain.deviation_file import encode_deviation
from scanwarden.analyzers.brain.enhancement import mark_enhancement
from scanwarden.analyzers.brain.figure import encode_figure
from scanwarden.analyzers.brain.head import FoundBrain, strip_brain
from scanwarden.analyzers.brain.models import (
    BRAIN_MASK,
    BRAIN_MOTION,
    SIGNATURE,
    BrainModels,
    get_quality_model_name,
)
from scanwarden.analyzers.brain.outliers import score_brain
from scanwarden.analyzers.brain.peaks import DeviationMap
from scanwarden.analyzers.brain.quality.field_of_view import measure_cut_area
from scanwarden.analyzers.brain.quality.findings import (
    adjust_limits,
    check_quality,
    compare_quality,
)
from scanwarden.analyzers.brain.quality.measures import measure_quality
from scanwarden.analyzers.brain.reference import BrainReference
from scanwarden.analyzers.brain.signature.prediction import predict_scanner
from scanwarden.analyzers.brain.signature.slices import extract_head_midline
from scanwarden.analyzers.brain.signature.texture import compute_texture
from scanwarden.ml.threads import start_in_thread
from scanwarden.schemas.baseline import BaselineKind
from scanwarden.schemas.report import Route
from scanwarden.settings import Settings

_load_baseline = lru_cache(maxsize=8)(BrainReference.load)
UNALIGNED_MESSAGE = (
    "The brain could not be outlined and aligned reliably, so it was not measured. "
    "Look at the images for a gross artefact, metal or unusual anatomy."
)


def measure_brain(
    found: FoundBrain, route: Route, models: BrainModels, settings: Settings, site: Site = NO_SITE
) -> StageResult:
    """Return the measurements, findings and artifacts of `found`."""
    versions = {"mni152": load_mni_template().version}
    versions |= {name: models.networks[name].version for name in (BRAIN_MASK, BRAIN_MOTION)}
    midline = extract_head_midline(found)
    pending_texture = start_in_thread(lambda: compute_texture(midline))
    brain = strip_brain(found, models.networks[BRAIN_MASK])
    if brain is None:
        reason = "the brain could not be outlined and aligned"
        finding = UNALIGNED.create(UNALIGNED_MESSAGE)
        return build_unmeasured_stage(MEASUREMENTS, CHECKS, reason).merge(
            StageResult(findings=[finding], checks={UNALIGNED: None}, model_versions=versions)
        )
    brain = mark_enhancement(brain, route)
    is_t1, alpha = route is Route.BRAIN_T1, settings.analysis.outlier_p
    values = measure_quality(brain, models.networks[BRAIN_MOTION], is_t1=is_t1)
    values["cut_area"], cut_side = measure_cut_area(brain.mask)
    limits = adjust_limits(settings.limits[SETTINGS_SECTION], found.volume.spacing, is_t1=is_t1)
    findings = check_quality(values, limits, cut_side)

    reference = models.references[route]
    if baseline := site.find_baseline(BaselineKind.POPULATION, route):
        reference = _load_baseline(baseline.path)
    score = score_brain(brain, reference, alpha)
    values |= score.values
    limits |= score.limits
    checks = {UNALIGNED: None, OUTLIER: score.mismatch}
    versions[route] = reference.version
    if cohort := models.quality_references.get(route):
        quality_p, cohort_limits, cohort_findings = compare_quality(values, cohort.content, alpha)
        values["quality_p"] = quality_p
        checks[QUALITY_OUTLIER] = quality_p if isinstance(quality_p, str) else None
        limits |= cohort_limits
        findings += cohort_findings
        versions[get_quality_model_name(route)] = cohort.version
    if baseline:
        versions["baseline"] = baseline.name

    texture, predicted = pending_texture.result(), None
    if is_t1:
        predicted = predict_scanner(
            midline, texture, models.networks[SIGNATURE], models.known_scanners
        )
        versions[SIGNATURE] = models.networks[SIGNATURE].version
    return StageResult(
        findings=[*findings, *score.findings],
        measurements=build_measurements(MEASUREMENTS, values, limits),
        checks=checks,
        model_versions=versions,
        artifacts=_list_artifacts(score.deviation) if score.deviation else {},
        sample=brain.head.to_sample(models.network_digest),
        texture=texture,
        aligned_brain=select_comparable_voxels(brain, route),
        predicted_scanner=predicted,
    )


def _list_artifacts(deviation: DeviationMap) -> dict[str, Artifact[DeviationMap]]:
    return {
        "deviation": Artifact("nii.gz", encode_deviation, deviation),
        "figure": Artifact("png", encode_figure, deviation),
    }
