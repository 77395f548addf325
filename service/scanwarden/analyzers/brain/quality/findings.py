"""Checks a head's quality measurements against their limits, and against a cohort."""

from collections.abc import Mapping

from scanwarden.analysis.common_definitions import LOW_CONTRAST
from scanwarden.analysis.formatting import describe_deviations, describe_rarity
from scanwarden.analysis.measurements import Values, check_limits
from scanwarden.analysis.mni_template import VOXEL_MM
from scanwarden.analyzers.brain.definitions import MEASUREMENTS, QUALITY_OUTLIER, TISSUES
from scanwarden.ml.marginals import MeasureReference
from scanwarden.schemas.report import Finding
from scanwarden.utils.arrays import Floats

# The cross-section of a sphere of 70 mm radius grows by this much per mm below its pole.
_CUT_CM2_PER_MM = 4.4
# `max_motion` is calibrated on rated T1 scans of about 1 mm. Other scans have no ratings, and
# some still ones score higher, so their limit has this many times the odds: 0.92 for 0.75.
_UNRATED_MOTION_ODDS = 23 / 6
_MAX_RATED_SLICE_MM = 1.7


def adjust_limits(limits: Mapping[str, float], spacing: Floats, *, is_t1: bool) -> dict[str, float]:
    """Return the limits that apply to a scan with this voxel `spacing` (3,) and contrast."""
    _, pixel_mm, slice_mm = sorted(spacing.tolist())
    # Larger pixels average out noise, and a normal FLAIR or T2 has more noise than a T1.
    noise_factor = (1 if is_t1 else 1.5) / max(pixel_mm, 1) ** 0.5
    # In T2 and FLAIR, grey and white matter have similar intensities.
    t1_only = {
        m.limit_key for m in MEASUREMENTS if m.limit and m.limit.finding in (LOW_CONTRAST, TISSUES)
    }
    applicable = {key: limit for key, limit in limits.items() if is_t1 or key not in t1_only}
    odds_factor = 1 if is_t1 and slice_mm <= _MAX_RATED_SLICE_MM else _UNRATED_MOTION_ODDS
    motion = min(max(limits["max_motion"], 0), 1)
    return applicable | {
        "max_motion": odds_factor * motion / (odds_factor * motion + 1 - motion),
        "max_noise": limits["max_noise"] * noise_factor,
        # A thick-slice stack is not cut off if it ends within one slice of the vertex.
        "max_cut_area": limits["max_cut_area"] + _CUT_CM2_PER_MM * max(slice_mm - VOXEL_MM, 0),
    }


def check_quality(values: Values, limits: Mapping[str, float], cut_side: str) -> list[Finding]:
    """Return one finding for each code, from the first measurement that exceeds its limit."""
    findings: dict[str, Finding] = {}
    for finding in check_limits(MEASUREMENTS, values, limits, side=cut_side):
        findings.setdefault(finding.code, finding)
    return list(findings.values())


def compare_quality(
    values: Values, reference: MeasureReference, alpha: float
) -> tuple[float | str, dict[str, float], list[Finding]]:
    """Return `quality_p` against a cohort's `reference`, its limits, and any outlier finding."""
    comparison = reference.compare(values)
    if comparison is None:
        return "a measure that the cohort's reference needs could not be made", {}, []
    rarity = comparison.rarity
    message = (
        f"The image quality is unlike the cohort's, where {describe_rarity(rarity)}. "
        f"{describe_deviations(comparison.deviations, MEASUREMENTS)}"
    )
    findings = [QUALITY_OUTLIER.create(message)] if rarity.is_outlier(alpha) else []
    return rarity.p, rarity.get_limits(alpha, "quality"), findings
