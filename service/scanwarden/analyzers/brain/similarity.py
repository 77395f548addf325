"""Measures whether an aligned scan shows a brain's interior detail, and in which contrast."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from scanwarden.analysis.mni_template import VOXEL_MM, load_mni_template
from scanwarden.analyzers.brain.tissue_fit import solve_ridge
from scanwarden.imaging.resampling import smooth_voxels
from scanwarden.utils.arrays import Bools, Floats

_STEP = 2
_GRID = np.s_[::_STEP, ::_STEP, ::_STEP]
# Any solid object matches the brain's outline, so the outermost layer is excluded.
_DEPTH_MM = 6
_DETAIL_MM = 6
_NEIGHBORHOOD_MM = 10


@dataclass(frozen=True, kw_only=True)
class Similarity:
    """The regression of a scan's fine detail on that of the template's tissue maps."""

    score: float  # the fraction of the fine detail that the template's tissues explain
    grey: float  # signal of grey matter above that of fluid, in arbitrary units
    white: float


@cache
def get_interior_points() -> Floats:
    """Return the template points (n, 3) at which `measure_similarity` expects samples."""
    template = load_mni_template()
    region = np.zeros_like(template.mask)
    region[_GRID] = _get_interior_mask()
    return template.compute_points(region)


def measure_similarity(samples: Floats) -> Similarity:
    """Fit the tissue maps to `samples` (n,), which are about 1 in tissue and NaN outside."""
    detail = _extract_detail(samples)
    # Normalize each neighborhood, so that a bright tumour cannot dominate the score.
    local_rms = np.sqrt(_compute_local_mean(detail**2, _NEIGHBORHOOD_MM)) + 0.01
    is_valid = np.isfinite(samples)
    values, tissues = (detail / local_rms)[is_valid], _get_tissue_detail()[is_valid]
    grey, white = coefficients = solve_ridge(tissues, values)
    explained = np.sum((tissues @ coefficients) ** 2) / (np.sum(values**2) + 1)
    score = float(explained * is_valid.mean())
    return Similarity(score=score, grey=float(grey), white=float(white))


@cache
def _get_interior_mask() -> Bools:
    return load_mni_template().depth[_GRID] >= _DEPTH_MM


@cache
def _get_tissue_detail() -> Floats:
    template = load_mni_template()
    maps = (template.grey, template.white)
    return np.column_stack(
        [_extract_detail(tissue[_GRID][_get_interior_mask()]) for tissue in maps]
    )


def _extract_detail(samples: Floats) -> Floats:
    return samples - _compute_local_mean(samples, _DETAIL_MM)


def _compute_local_mean(samples: Floats, sigma_mm: float) -> Floats:
    grid = np.full(_get_interior_mask().shape, np.nan, dtype=np.float32)
    grid[_get_interior_mask()] = samples
    return smooth_voxels(grid, sigma_mm / (_STEP * VOXEL_MM))[_get_interior_mask()]
