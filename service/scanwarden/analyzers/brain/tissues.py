"""Segments a brain into fluid, grey and white matter, and estimates its bias field.

Each tissue's intensity is estimated from the scan, so any contrast is supported.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from scanwarden.analysis.mni_template import VOXEL_MM, build_polynomial_basis, load_mni_template
from scanwarden.analyzers.brain.tissue_fit import solve_ridge
from scanwarden.imaging.resampling import smooth_voxels
from scanwarden.utils.arrays import Floats

FLUID, GREY, WHITE = range(3)
_SHADING_DEGREE = 3
_FIT_STRIDE = 13
_ITERATIONS = 12
# The likelihood of a voxel that is none of the three tissues: a lesion, a vessel or fat.
_OUTLIER_LIKELIHOOD = 0.01


@dataclass(frozen=True, kw_only=True)
class Tissues:
    """A segmentation and bias field at the template's brain voxels."""

    shading: Floats  # the bias field, scaled so that the corrected median is 1, (n_voxels,)
    probabilities: Floats  # (3, n_voxels); 0 outside the brain

    def extrapolate_shading(self, points: Floats) -> Floats:
        """Return the bias field (n,) at template `points` (n, 3), also outside the brain."""
        stride = _FIT_STRIDE**2
        design = _get_basis_and_priors()[0][::stride].astype(float)
        coefficients = solve_ridge(design, np.log(self.shading[::stride]))
        shading: Floats = np.exp(build_polynomial_basis(points, _SHADING_DEGREE) @ coefficients)
        return shading


def segment_tissues(voxels: Floats) -> Tissues:
    """Segment `voxels` (n_voxels,), NaN outside the brain, by expectation-maximization."""
    usable = np.flatnonzero(np.isfinite(voxels))
    fitted = usable[::_FIT_STRIDE]
    basis, priors = _get_basis_and_priors()
    design, prior = basis[fitted].astype(float), priors[:, fitted]
    level = max(float(np.median(voxels[usable])), 1e-20)
    values = np.maximum(voxels[fitted] / level, 0.05)
    posterior, mixing = prior, np.ones((3, 1))
    means = prior @ values / prior.sum(axis=1)
    for _ in range(_ITERATIONS):
        # Fluid is too variable to contribute to the bias field estimate.
        solid = posterior[GREY:].sum(axis=0) + 1e-9
        residual = np.log(values) - np.log(means[GREY:]) @ posterior[GREY:] / solid
        coefficients = solve_ridge(design * np.sqrt(solid)[:, None], residual * np.sqrt(solid))
        corrected = values / np.exp(design @ coefficients)
        sizes = posterior.sum(axis=1) + 1e-6
        means = np.maximum(posterior @ corrected / sizes, 0.01)
        sigmas = np.sqrt(np.maximum(posterior @ corrected**2 / sizes - means**2, 1e-4))
        mixing *= (sizes / _normalize_weights(mixing * prior).sum(axis=1))[:, None]
        posterior = _compute_posterior(corrected, mixing * prior, means, sigmas)

    shading = level * np.exp(basis @ coefficients.astype(np.float32))
    corrected = voxels[usable] / shading[usable]
    all_posteriors = np.zeros_like(priors)
    all_posteriors[:, usable] = _compute_posterior(
        corrected, mixing * priors[:, usable], means, sigmas
    )
    return Tissues(
        shading=shading * max(float(np.median(corrected)), 1e-20), probabilities=all_posteriors
    )


def _compute_posterior(values: Floats, priors: Floats, means: Floats, sigmas: Floats) -> Floats:
    z_scores = ((values - means[:, None]) / sigmas[:, None]).astype(np.float32)
    joint = (
        _normalize_weights(priors) * np.exp(-0.5 * np.minimum(z_scores**2, 100)) / sigmas[:, None]
    )
    posterior: Floats = joint / (joint.sum(axis=0) + _OUTLIER_LIKELIHOOD)
    return posterior


def _normalize_weights(weights: Floats) -> Floats:
    fractions: Floats = weights / weights.sum(axis=0)
    return fractions


@cache
def _get_basis_and_priors() -> tuple[Floats, Floats]:
    template = load_mni_template()
    fluid = np.clip(1 - template.grey - template.white, 0, 1)
    # Smoothed and floored, because affine registration misplaces gyri and ventricles slightly.
    maps = (fluid, template.grey, template.white)
    priors = np.stack([smooth_voxels(tissue, 2 / VOXEL_MM)[template.mask] for tissue in maps])
    basis = build_polynomial_basis(template.points, _SHADING_DEGREE).astype(np.float32)
    return basis, (0.03 + 0.91 * priors).astype(np.float32)
