"""Samples a volume at arbitrary points, with NaN outside it.

Gathering float32 voxels in chunks is two to three times as fast as `scipy.ndimage`, and the same
eight voxels give the gradient.
"""

from collections.abc import Sequence

import numpy as np

from scanwarden.imaging.volume import Volume
from scanwarden.utils.arrays import Floats, Ints, find_memory_order

_CHUNK_POINTS = 16_384  # their intermediate arrays fit a processor's cache
_CORNERS = np.indices((2, 2, 2)).reshape(3, -1).T


def interpolate_volume(volume: Volume, pose: Floats, points: Floats) -> Floats:
    """Interpolate `volume` trilinearly at `points` (n, 3) under `pose` (3, 4)."""
    sampler = _Sampler(volume)
    chunks = np.array_split(points, 1 + len(points) // _CHUNK_POINTS)
    return np.concatenate([sampler.interpolate(sampler.locate(pose, chunk)) for chunk in chunks])


def interpolate_gradients(volume: Volume, pose: Floats, points: Floats) -> tuple[Floats, Floats]:
    """Return `interpolate_volume`'s values (n,), and their gradients (n, 3) per world mm."""
    sampler = _Sampler(volume)
    corners, fractions = sampler.gather_corners(sampler.locate(pose, points))
    slopes = [
        _blend_corners(np.diff(corners, axis=axis).squeeze(axis), np.delete(fractions, axis, 0))
        for axis in range(3)
    ]
    return _blend_corners(corners, fractions), np.stack(slopes).T @ sampler.to_indices[:, :3]


def sample_nearest_voxels(volume: Volume, poses: Floats, points: Floats) -> Floats:
    """Return the voxels (..., n) nearest to `points` (n, 3) under `poses` (..., 3, 4)."""
    sampler = _Sampler(volume)
    return sampler.gather_nearest(sampler.locate(poses, points))


def resample_volume(volume: Volume, affine: Floats, shape: Sequence[int] | Ints) -> Floats:
    """Interpolate `volume` trilinearly on the grid of `affine` (4, 4) and `shape`."""
    sampler, values = _Sampler(volume), np.empty(shape, np.float32)
    first_plane = sampler.locate(affine[:3], np.indices((1, *shape[1:]), float).reshape(3, -1).T)
    step = (sampler.to_indices @ affine[:, :1]).astype(np.float32)
    for index, plane in enumerate(values.reshape(len(values), -1)):
        plane[:] = sampler.interpolate(first_plane + index * step)
    return values


class _Sampler:
    """A volume's voxels as one vector. Indices are (..., 3, n), with the axes in memory order."""

    def __init__(self, volume: Volume) -> None:
        axes = find_memory_order(volume.voxels)
        voxels = np.ascontiguousarray(volume.voxels.transpose(axes), np.float32)
        self.to_indices = np.linalg.inv(volume.affine)[axes]
        self._values = voxels.ravel()
        self._last = np.array(voxels.shape, np.float32)[:, None] - 1
        self._strides = np.array(voxels.strides) // voxels.itemsize * (self._last[:, 0] > 0)

    def locate(self, poses: Floats, points: Floats) -> Floats:
        maps = self.to_indices[:, :3] @ poses
        offsets = maps[..., 3:] + self.to_indices[:, 3:]
        indices: Floats = np.matmul(maps[..., :3], points.T, dtype=np.float32)
        indices += offsets.astype(np.float32)
        return indices

    def interpolate(self, indices: Floats) -> Floats:
        return _blend_corners(*self.gather_corners(indices))

    def gather_corners(self, indices: Floats) -> tuple[Floats, Floats]:
        """Return the voxels (2, 2, 2, n) around `indices`, and the fractions (3, n) between."""
        clipped = indices.clip(0, self._last)
        lower = np.minimum(np.floor(clipped), np.maximum(self._last - 1, 0))
        positions = self._compute_positions(lower)
        corners = np.stack([self._values[i:].take(positions) for i in _CORNERS @ self._strides])
        # The outer half of each edge voxel is inside.
        np.putmask(corners[0], (np.abs(indices - clipped) > 0.5).any(axis=0), np.nan)
        return corners.reshape(2, 2, 2, -1), clipped - lower

    def gather_nearest(self, indices: Floats) -> Floats:
        nearest = np.rint(indices)
        clipped = nearest.clip(0, self._last)
        values = self._values.take(self._compute_positions(clipped))
        np.putmask(values, (nearest != clipped).any(axis=-2), np.nan)
        return values

    def _compute_positions(self, whole_indices: Floats) -> Ints:
        positions: Ints = (self._strides.astype(float) @ whole_indices).astype(np.intp)
        return positions


def _blend_corners(corners: Floats, fractions: Floats) -> Floats:
    """Interpolate linearly along each leading axis of `corners`, by its row of `fractions`."""
    for fraction in fractions:
        corners = corners[0] + fraction * (corners[1] - corners[0])
    return corners
