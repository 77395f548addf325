"""Smooths parcel z-scores into a map of a brain's deviation from its population.

A map is a vector (n_cells,) over the cells of a 4 mm grid that are inside the brain.
"""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import scipy
from nibabel.affines import apply_affine

from scanwarden.analysis.mni_template import VOXEL_MM, compute_mirror_indices, load_mni_template
from scanwarden.analyzers.brain.rena import get_core_mask
from scanwarden.analyzers.brain.scoring import Scoring
from scanwarden.imaging.resampling import downsample_volume, smooth_voxels
from scanwarden.imaging.volume import Volume
from scanwarden.utils.arrays import Bools, Floats, Ints

FEATURES = ("darkest_region", "brightest_region")
_CELL_MM = 2 * VOXEL_MM
_REGION_MM = 7
_MIDLINE_MM = 10


@dataclass(frozen=True, kw_only=True, eq=False)
class Norms:
    """The parcel and cell statistics of a reference population."""

    labels: Ints  # each template voxel's parcel, (n_voxels,)
    mean: Floats  # of each parcel's equalized intensity, (n_parcels,); NaN if rarely covered
    spread: Floats  # the standard deviation, (n_parcels,)
    modes: Floats  # orthonormal symmetric patterns, such as atrophy, (n_modes, n_cells)
    cell_spread: Floats  # the standard deviation after removing the modes, (n_cells,)

    def compute_deviation(self, parcels: Floats, scoring: Scoring) -> Floats:
        """Return the map of standardized `parcels` (n_parcels,), roughly in standard deviations."""
        regional = compute_regional_means((parcels - self.mean) / self.spread, self._pooling)
        return attenuate_symmetry(remove_modes(regional, self.modes) / self.cell_spread, scoring)

    @cached_property
    def _pooling(self) -> scipy.sparse.csr_array:
        return build_pooling_matrix(self.labels)


def build_pooling_matrix(labels: Ints) -> scipy.sparse.csr_array:
    """Return the matrix (n_grid_cells, n_parcels) that averages parcels into the 4 mm grid."""
    cell_mask, voxel_indices = get_cell_mask(), np.argwhere(load_mni_template().mask)
    rows = np.ravel_multi_index(tuple(voxel_indices.T // 2), cell_mask.shape)
    shape = (cell_mask.size, labels.max() + 1)
    return scipy.sparse.csr_array((get_core_mask() / np.float32(8), (rows, labels)), shape=shape)


def compute_regional_means(z_scores: Floats, pooling: scipy.sparse.csr_array) -> Floats:
    """Return the smoothed map (n_cells,) of the parcels' `z_scores` (n_parcels,)."""
    # Cells outside the brain count as 0, so that a few surface voxels cannot produce a peak.
    grid = (pooling @ np.nan_to_num(z_scores)).reshape(get_cell_mask().shape)
    return smooth_voxels(grid, _REGION_MM / _CELL_MM)[get_cell_mask()]


def remove_modes(maps: Floats, modes: Floats) -> Floats:
    """Subtract from `maps` (..., n_cells) their projection on `modes` (n_modes, n_cells)."""
    residual: Floats = maps - (maps @ modes.T) @ modes
    return residual


def attenuate_symmetry(deviation: Floats, scoring: Scoring) -> Floats:
    """Shrink the component of `deviation` (n_cells,) that is common to both hemispheres."""
    mirrored, size = (
        build_mni_volume(mirror_maps(deviation)).voxels,
        2 * scoring.mirror_tolerance + 1,
    )
    counterpart = np.where(
        deviation > 0,
        scipy.ndimage.maximum_filter(mirrored, size)[get_cell_mask()],
        scipy.ndimage.minimum_filter(mirrored, size)[get_cell_mask()],
    )
    symmetric = np.clip(counterpart, np.minimum(deviation, 0), np.maximum(deviation, 0))
    midline_excess = scoring.midline_weight - scoring.symmetric_weight
    weights = scoring.symmetric_weight + midline_excess * _get_midline_proximity()
    weighted: Floats = deviation - (1 - weights) * symmetric
    return weighted


def mirror_maps(maps: Floats) -> Floats:
    """Return `maps` (..., n_cells) with left and right swapped."""
    return maps[..., _get_mirror_indices()]


def compute_deviation_features(deviation: Floats) -> Floats:
    """Return the logarithms of the two extremes of `deviation`, in the order of `FEATURES`."""
    peaks: Floats = np.log(np.maximum([-deviation.min(), deviation.max()], 0.05), dtype=float)
    return peaks


def build_mni_volume(deviation: Floats) -> Volume:
    """Return `deviation` (n_cells,) as a volume in MNI space, with 0 outside the brain."""
    grid = np.zeros(get_cell_mask().shape, dtype=np.float32)
    grid[get_cell_mask()] = deviation
    return Volume(voxels=grid, affine=_get_brain_fraction().affine)


@cache
def get_cell_mask() -> Bools:
    """Return the brain mask on the 4 mm grid."""
    return _get_brain_fraction().voxels > 0.5


@cache
def _get_brain_fraction() -> Volume:
    template = load_mni_template()
    mask = Volume(voxels=template.mask.astype(np.float32), affine=template.affine)
    return downsample_volume(mask, _CELL_MM)


@cache
def _get_midline_proximity() -> Floats:
    x_mm = apply_affine(_get_brain_fraction().affine, np.argwhere(get_cell_mask()))[:, 0]
    proximity: Floats = np.exp(-0.5 * (x_mm / _MIDLINE_MM) ** 2, dtype=np.float32)
    return proximity


@cache
def _get_mirror_indices() -> Ints:
    return compute_mirror_indices(get_cell_mask())
