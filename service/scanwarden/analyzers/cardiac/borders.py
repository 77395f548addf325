"""The inner and outer border of the LV's wall, as points on rays from the cavity's centre."""

from dataclasses import dataclass

import numpy as np
import scipy

from scanwarden.schemas.cardiac_labels import LV, select_left_ventricle
from scanwarden.utils.arrays import Floats, Ints, Labels

N_SEGMENTS = 6
_N_RAYS = 12 * N_SEGMENTS
_STEP_MM = 0.5
_MAX_RAY_MM = 75
_MIN_CAVITY_MM2 = 20


@dataclass(frozen=True, kw_only=True, eq=False)
class WallBorders:
    """The endocardial (`inner`) and epicardial (`outer`) contours in one frame."""

    slices: Ints  # the indices of the slices that have a cavity
    inner: Floats  # (slice, ray, 2), mm
    outer: Floats

    @property
    def thickness(self) -> Floats:
        """Distance (slice, ray) to the nearest outer point, as a ray may cross obliquely."""
        distances = np.linalg.norm(self.inner[:, :, None] - self.outer[:, None], axis=-1)
        nearest: Floats = distances.min(axis=2)
        return nearest


def trace_borders(labels: Labels, spacing: Floats, rv_angle: float) -> WallBorders:
    """Trace one frame's `labels` (slice, x, y). The first segment starts at `rv_angle`."""
    angles = rv_angle + (np.arange(_N_RAYS) + 0.5) * 2 * np.pi / _N_RAYS
    directions = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    rays = directions[:, None] * np.arange(_STEP_MM / 2, _MAX_RAY_MM, _STEP_MM)[:, None]
    areas = np.count_nonzero(labels == LV, axis=(1, 2)) * spacing.prod()
    slices = np.flatnonzero(areas >= _MIN_CAVITY_MM2)
    points = np.empty((2, len(slices), _N_RAYS, 2))
    for index, image in enumerate(labels[slices]):
        centre = np.argwhere(image == LV).mean(axis=0) * spacing
        indices = np.moveaxis((centre + rays) / spacing, -1, 0)
        for border, mask in zip(points, (image == LV, select_left_ventricle(image)), strict=True):
            # The length of a ray within the mask locates the border with subpixel precision.
            radii = (
                scipy.ndimage.map_coordinates(mask, indices, float, order=1).sum(axis=1) * _STEP_MM
            )
            border[index] = centre + radii[:, None] * directions
    return WallBorders(slices=slices, inner=points[0], outer=points[1])


def average_by_segment(values: Floats) -> Floats:
    """Return the means (..., segment) of `values` (..., ray)."""
    means: Floats = values.reshape(*values.shape[:-1], N_SEGMENTS, _N_RAYS // N_SEGMENTS).mean(-1)
    return means
