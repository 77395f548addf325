"""Scores a brain against its reference, and locates the deviations."""

from dataclasses import dataclass, field

from scanwarden.analysis.common_definitions import describe_missing_reference
from scanwarden.analysis.formatting import describe_rarity
from scanwarden.analysis.measurements import Values
from scanwarden.analyzers.brain.definitions import NEEDS_REFERENCE, OUTLIER
from scanwarden.analyzers.brain.deviation import build_mni_volume, compute_deviation_features
from scanwarden.analyzers.brain.head import StrippedBrain
from scanwarden.analyzers.brain.mass_effect import attenuate_mass_effect
from scanwarden.analyzers.brain.peaks import DeviationMap, Peak, find_peaks
from scanwarden.analyzers.brain.reference import BrainReference
from scanwarden.analyzers.brain.rena import compute_parcel_means, compute_reconstruction_error
from scanwarden.ml.population import Rarity
from scanwarden.schemas.report import Finding

_INFERRED_AGENT_NOTE = " The header names no agent, but the veins are brighter than white matter."


@dataclass(frozen=True, kw_only=True)
class OutlierResult:
    """The outlier measurements and findings. Only a judged scan has limits and a map."""

    values: Values
    findings: list[Finding]
    mismatch: str | None = None  # why the scan was not judged
    limits: dict[str, float] = field(default_factory=dict)
    deviation: DeviationMap | None = None


def score_brain(brain: StrippedBrain, reference: BrainReference, alpha: float) -> OutlierResult:
    """Compare `brain` with `reference`, at an estimated false alarm rate of `alpha`."""
    head, norms, fitted = brain.head, reference.norms, reference.parameters
    parcels = compute_parcel_means(fitted.scoring.standardize_voxels(head.voxels), norms.labels)
    deviation = norms.compute_deviation(parcels, fitted.scoring)
    score = float(reference.population.score_excess(compute_deviation_features(deviation)))
    values: Values = {
        "rena_mse": compute_reconstruction_error(head.voxels, norms.labels),
        "outlier_score": score,
    }
    if mismatch := reference.describe_mismatch(head, parcels):
        message = describe_missing_reference(mismatch)
        if head.traits != brain.found.traits and "with contrast agent" in mismatch:
            message += _INFERRED_AGENT_NOTE
        findings = [NEEDS_REFERENCE.create(message)]
        return OutlierResult(
            values=values | {"outlier_p": mismatch}, findings=findings, mismatch=mismatch
        )
    rarity = reference.population.assess_rarity(score)
    mni_volume = build_mni_volume(attenuate_mass_effect(deviation, parcels, reference))
    peaks = find_peaks(mni_volume)
    return OutlierResult(
        values=values | {"outlier_p": rarity.p},
        findings=[_create_outlier_finding(rarity, peaks[0])] if rarity.is_outlier(alpha) else [],
        limits=rarity.get_limits(alpha),
        deviation=DeviationMap(mni_volume=mni_volume, peaks=peaks, brain=brain),
    )


def _create_outlier_finding(rarity: Rarity, peak: Peak) -> Finding:
    return OUTLIER.create(
        f"The {peak.describe_deviation()} than in the reference population, "
        f"where {describe_rarity(rarity)}. Have a person look at it."
    )
