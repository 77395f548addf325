"""Reduces a brain to its ReNA parcels. Voxels outside the scan or the brain are NaN."""

from functools import cache

import numpy as np

from scanwarden.analysis.mni_template import load_mni_template
from scanwarden.utils.arrays import Bools, Floats, Ints

# Closer to the surface, affine registration is too inaccurate to compare brains.
_CORE_DEPTH_MM = 4
_LEVELS = np.linspace(0, 1, 51)
# The mean of a uniform histogram, which enhances faint lesions, and a typical T1 histogram,
# which avoids amplifying the slight shading within white matter.
_TARGET_QUANTILES = (
    _LEVELS + np.interp(_LEVELS, (0, 0.02, 0.1, 0.3, 0.9, 1), (0, 0.3, 0.58, 0.86, 1.25, 1.35))
) / 2


@cache
def get_core_mask() -> Bools:
    """Return a mask (n_voxels,) of the template voxels that are brain in nearly every subject."""
    template = load_mni_template()
    return template.depth[template.mask] > _CORE_DEPTH_MM


def compute_parcel_means(voxels: Floats, labels: Ints) -> Floats:
    """Return the mean (n_parcels,) of `voxels` (n_voxels,) for each parcel in `labels`."""
    is_valid = np.isfinite(voxels)
    sums, sizes = np.bincount(labels, np.where(is_valid, voxels, 0)), np.bincount(labels, is_valid)
    means: Floats = np.divide(sums, sizes, out=np.full(len(sums), np.nan), where=sizes > 0)
    return means.astype(np.float32)


def compute_reconstruction_error(voxels: Floats, labels: Ints) -> float:
    """Return the paper's score: the MSE of replacing each voxel with its parcel's mean."""
    return float(
        np.nanmean((voxels - compute_parcel_means(voxels, labels)[labels]) ** 2, dtype=float)
    )


def equalize_histogram(voxels: Floats) -> Floats:
    """Map `voxels` (n_voxels,) to a standard histogram, to remove differences between scanners."""
    voxels = voxels.astype(np.float32)
    # One sort is several times faster than the partitioning that np.quantile does for each level.
    sample = np.sort(voxels[get_core_mask() & np.isfinite(voxels)][::3])
    quantiles = np.interp(_LEVELS * (len(sample) - 1), np.arange(len(sample)), sample)
    low, high = np.interp((0.3, 0.92), _LEVELS, quantiles)
    # Ranks alone cannot distinguish a bright lesion from the brightest healthy tissue.
    excess = np.clip((voxels - high) / max(high - low, 0.05), 0, 1.5)
    equalized: Floats = np.interp(voxels, quantiles, _TARGET_QUANTILES) + 0.6 * excess
    return equalized.astype(np.float32)
