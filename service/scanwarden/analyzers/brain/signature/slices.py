"""The three central sagittal slices of a head, upright, with the nose to the right."""

from typing import NamedTuple

import numpy as np
from nibabel import orientations

from scanwarden.analyzers.brain.head import FoundBrain
from scanwarden.imaging.volume import Volume
from scanwarden.utils.arrays import Floats

_RADIUS_MM = 128


class Midline(NamedTuple):
    """Adjacent sagittal slices and their pixel size."""

    images: Floats  # (n_slices, top to bottom, back to front)
    pixel_mm: tuple[float, float]


def extract_head_midline(found: FoundBrain) -> Midline:
    """Return the slices through the center of the aligned brain."""
    return extract_midline(found.volume, found.alignment.pose[:, 3])


def extract_midline(volume: Volume, center: Floats | None = None) -> Midline:
    """Return the slices nearest to `center` (RAS), by default the center of `volume`.

    They are not interpolated, because that would smooth the noise.
    """
    orientation = orientations.io_orientation(volume.affine)
    voxels = orientations.apply_orientation(volume.voxels, orientation)
    affine = volume.affine @ orientations.inv_ornt_aff(orientation, volume.voxels.shape)
    spacing, shape = np.linalg.norm(affine[:3, :3], axis=0), np.array(voxels.shape)
    middle = (shape - 1) / 2 if center is None else np.linalg.solve(affine, [*center, 1])[:3]
    radii = [1, *np.round(_RADIUS_MM / spacing[1:]).astype(int)]
    nearest = np.clip(np.round(middle).astype(int), 0, shape - 1)
    window = tuple(slice(max(i - r, 0), i + r + 1) for i, r in zip(nearest, radii, strict=True))
    images = np.maximum(voxels[window], 0).swapaxes(1, 2)[:, ::-1]
    return Midline(images.astype(np.float32), (float(spacing[2]), float(spacing[1])))
