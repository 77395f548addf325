"""Synthetic tumours with mass effect, in a brain that is aligned to the template."""

import numpy as np
from scipy import ndimage

from scanwarden.analysis.mni_template import VOXEL_MM, load_mni_template


def add_tumour(voxels, rng):
    """Return T1 `voxels` (n_voxels,) with a random tumour, and the tumour's mask (n_voxels,).

    The tumour is an ellipsoid of about 15 to 110 mL. It displaces its surroundings by 2 to 10 mm,
    and its signal tends to a uniform value near that of grey matter.
    """
    template = load_mni_template()
    points, depth = template.points, template.depth[template.mask]
    # The cerebral hemispheres: above the tentorium, and off the midline.
    is_candidate = (depth > 14) & (np.abs(points[:, 0]) > 18) & (points[:, 2] > -20)
    offsets = points - rng.choice(points[is_candidate])
    radius_mm = rng.uniform(15, 30)
    radii = np.linalg.norm(offsets / rng.uniform(0.8, 1.25, 3), axis=1) / radius_mm
    shift_mm = rng.uniform(0.15, 0.33) * radius_mm * np.minimum(radii, 1 / np.maximum(radii, 1))
    shift_mm *= np.clip(depth / 15 - 0.2, 0, 1)  # the skull does not move
    directions = offsets / (np.linalg.norm(offsets, axis=1, keepdims=True) + 1e-6)
    sources = np.argwhere(template.mask) - directions * shift_mm[:, None] / VOXEL_MM
    grid = np.full(template.mask.shape, np.nan, dtype=np.float32)
    grid[template.mask] = voxels
    displaced = ndimage.map_coordinates(grid, sources.T, order=1)
    displaced = np.where(np.isnan(displaced), voxels, displaced)
    opacity = rng.uniform(0.5, 1) * np.clip((1.1 - radii) / 0.3, 0, 1)
    return displaced + opacity * (rng.uniform(0.75, 0.95) - displaced), radii < 1
