"""Measures how well sampled intensities of any contrast fit the template's tissues.

The intensities are regressed on the grey matter, white matter and brain maps, together with a
polynomial that absorbs coil shading.
"""

from dataclasses import dataclass

import numpy as np

from scanwarden.analysis.mni_template import VOXEL_MM, build_polynomial_basis, load_mni_template
from scanwarden.imaging.resampling import smooth_voxels
from scanwarden.utils.arrays import Floats

_TISSUE_COUNT = 3
_RIDGE = 1e-4


@dataclass(frozen=True, kw_only=True, eq=False)
class SamplingLevel:
    """The template points of one resolution level, and their design matrix."""

    blur_mm: float
    points: Floats  # (n, 3)
    design: Floats  # (n, n_terms): shading, then grey, white and brain

    @property
    def shading(self) -> Floats:
        """The polynomial columns of `design`."""
        return self.design[:, :-_TISSUE_COUNT]


def build_level(*, blur_mm: float, step: int, margin_mm: float) -> SamplingLevel:
    """Sample every `step`-th voxel of the brain mask, dilated by `margin_mm`."""
    template = load_mni_template()
    region = np.zeros_like(template.mask)
    region[::step, ::step, ::step] = True
    region &= template.depth >= -margin_mm
    points = template.compute_points(region)
    tissues = [
        smooth_voxels(tissue, blur_mm / VOXEL_MM)[region]
        for tissue in (template.grey, template.white, template.brain)
    ]
    design = np.column_stack([build_polynomial_basis(points, 2), *tissues])
    return SamplingLevel(blur_mm=blur_mm, points=points, design=design)


def solve_ridge(design: Floats, values: Floats) -> Floats:
    """Return the ridge coefficients (n_terms,) of `values` (n,) on `design` (n, n_terms)."""
    return solve_normal_equations(design.T @ design, design.T @ values)


def solve_normal_equations(gram: Floats, moments: Floats) -> Floats:
    """Return the ridge coefficients (n_terms,) for `gram` (n_terms, n_terms) and `moments`."""
    return np.linalg.solve(gram + _RIDGE * np.eye(len(gram)), moments)


def compute_partial_r2(design: Floats, samples: Floats) -> Floats:
    """Return the partial R squared (n_poses,) of the tissue terms, given the shading terms.

    `samples` is (n_poses, n), with NaN outside the scan.
    """
    is_valid = np.isfinite(samples)
    values = np.where(is_valid, samples, 0).astype(float)
    n_terms = design.shape[1]
    products = (design[:, :, None] * design[:, None, :]).reshape(len(design), -1)
    grams = (is_valid @ products).reshape(-1, n_terms, n_terms) + _RIDGE * np.eye(n_terms)
    moments = (values @ design)[:, :, None]

    def compute_rss(terms: int) -> Floats:
        solved = np.linalg.solve(grams[:, :terms, :terms], moments[:, :terms])
        rss: Floats = (values**2).sum(axis=1) - (solved * moments[:, :terms]).sum(axis=(1, 2))
        return rss

    # The floor keeps rounding errors in a constant region from giving a high fraction.
    floor = 1e-4 * is_valid.sum(axis=1) + 1e-9
    shading_only = compute_rss(n_terms - _TISSUE_COUNT)
    fraction: Floats = (shading_only - compute_rss(n_terms)) / (shading_only + floor)
    return fraction
