"""A three-dimensional image in world coordinates."""

from dataclasses import dataclass

import numpy as np
from nibabel.affines import from_matvec

from scanwarden.errors import InputError, SizeLimitError
from scanwarden.utils.arrays import Floats

# With these limits, an analysis stays under 2 GiB.
MAX_VOXELS, MAX_CINE_PIXELS = 512**3, 200_000_000
MAX_EXTENT_MM = 1000
_FLAT_CUT_MM2 = 3000


@dataclass(frozen=True, kw_only=True)
class Volume:
    """Voxels with their affine. Raises `InputError` if the geometry is invalid."""

    voxels: Floats  # (i, j, k)
    affine: Floats  # (4, 4), from voxel indices to RAS millimetres

    def __post_init__(self) -> None:
        if not np.isfinite(self.affine).all() or abs(np.linalg.det(self.affine)) < 1e-6:
            raise InputError("its voxels have no valid size or orientation")
        if self.extent.max() > MAX_EXTENT_MM:
            raise InputError(f"it spans more than the limit of {MAX_EXTENT_MM} mm")

    @property
    def spacing(self) -> Floats:
        """Millimetres between voxels along each axis, (3,)."""
        spacing: Floats = np.linalg.norm(self.affine[:3, :3], axis=0)
        return spacing

    @property
    def extent(self) -> Floats:
        """Millimetres covered along each axis, (3,)."""
        extent: Floats = self.spacing * self.voxels.shape
        return extent


def crop_empty_slices(volume: Volume) -> Volume:
    """Crop the empty slices beyond a flat cut through tissue, which were not acquired."""
    tissue = volume.voxels > max(float(volume.voxels.mean()), 0) / 2
    voxel_mm3, ranges = float(np.prod(volume.spacing)), []
    for axis in range(3):
        others = tuple(other for other in range(3) if other != axis)
        filled = np.flatnonzero(volume.voxels.any(axis=others))
        if len(filled) < 2:
            return volume
        areas = tissue.sum(axis=others) * voxel_mm3 / volume.spacing[axis]
        # Use two slices: a cut may leave little tissue in the last. A round end widens more slowly.
        ends = areas[filled[:2]].max(), areas[filled[-2:]].max()
        first, last = (area > _FLAT_CUT_MM2 for area in ends)
        ranges.append(slice(filled[0] if first else 0, filled[-1] + 1 if last else None))
    shift = from_matvec(np.eye(3), [part.start for part in ranges])
    return Volume(voxels=volume.voxels[tuple(ranges)], affine=volume.affine @ shift)


def check_voxel_count(shape: tuple[int, ...], limit: int = MAX_VOXELS) -> None:
    """Raise `InputError` if `shape` has more than `limit` voxels. Call before allocating."""
    if np.prod(shape, dtype=float) > limit:
        raise SizeLimitError(f"it has more than the limit of {limit:,} voxels")
