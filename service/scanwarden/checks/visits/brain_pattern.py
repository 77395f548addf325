"""The pattern of sulci and ventricles by which two scans of one brain are recognized."""

from functools import cache

import numpy as np

from scanwarden.analysis.mni_template import VOXEL_MM, load_mni_template
from scanwarden.imaging.resampling import smooth_voxels
from scanwarden.utils.arrays import Floats

# Different people score about 0.17, with a standard deviation of 0.04.
MAX_DIFFERENT_SIMILARITY, MIN_SAME_SIMILARITY = 0.35, 0.5
_GRID = np.s_[::3, ::3, ::3]
_MIN_DEPTH_MM = 6  # excludes the face, the skull and the effects of skull stripping
_BAND_SIGMAS_MM = (2, 6)
_MAX_INTENSITY = 1.5  # of the median; limits enhancing vessels
_MAX_Z = 2


def compute_brain_pattern(voxels: Floats) -> bytes:
    """Return, as int8, the detail in `voxels` (n_voxels,) that the template does not explain."""
    detail, tissues = _filter_band(np.minimum(voxels, _MAX_INTENSITY)), _get_tissue_detail()
    residual = detail - tissues @ np.linalg.lstsq(tissues, detail)[0]
    scaled = np.clip(residual / (_MAX_Z * residual.std() + 1e-9), -1, 1)
    return bytes(np.round(127 * scaled).astype(np.int8))


def measure_pattern_similarity(first: bytes, second: bytes) -> float:
    """Return the Pearson correlation of two patterns."""
    return float(np.corrcoef(np.frombuffer(first, np.int8), np.frombuffer(second, np.int8))[0, 1])


def _filter_band(voxels: Floats) -> Floats:
    """Band-pass `voxels` (n_voxels,), and sample the interior on a 6 mm grid. NaN becomes 0."""
    template = load_mni_template()
    grid = np.full(template.mask.shape, np.nan, dtype=np.float32)
    grid[template.mask] = voxels
    fine, coarse = (smooth_voxels(grid, sigma / VOXEL_MM)[_GRID] for sigma in _BAND_SIGMAS_MM)
    detail = np.where(np.isnan(grid[_GRID]), 0, fine - coarse)
    return detail[template.depth[_GRID] >= _MIN_DEPTH_MM]


@cache
def _get_tissue_detail() -> Floats:
    template = load_mni_template()
    maps = (template.grey, template.white)
    return np.column_stack([_filter_band(tissue[template.mask]) for tissue in maps])
