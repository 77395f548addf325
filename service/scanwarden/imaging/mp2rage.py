"""Handles the UNI image of an MP2RAGE: a bounded ratio, which is mid-grey noise in air and bone."""

from dataclasses import replace
from itertools import product

import numpy as np
import scipy

from scanwarden.imaging.volume import Volume
from scanwarden.utils.arrays import Floats

UNI_REASON = "the background of an MP2RAGE UNI image is amplified noise"
# The shoulders or defacing may fill the other corners.
_MIN_CORNER_COUNT = 3
_CORNER_DIVISOR = 10
# As fractions of the intensity range. The median of magnitude noise is under 0.25 of its maximum.
_MAX_OFFSET, _MIN_STD = 0.15, 0.02
# Tissue is less rough than this fraction of the corners, or this multiple of the center.
_MAX_TISSUE_ROUGHNESS, _CENTER_FACTOR = 0.5, 4


def has_uni_background(voxels: Floats) -> bool:
    """Return whether the corners of `voxels` (i, j, k) are noise around the middle of its range."""
    low, high = min(float(voxels.min()), 0), float(voxels.max())
    count = sum(
        abs(np.median(corner) - (low + high) / 2) < _MAX_OFFSET * (high - low)
        and corner.std() > _MIN_STD * (high - low)
        for corner in _list_corners(voxels)
    )
    return bool(count >= _MIN_CORNER_COUNT)


def shift_signed_uni(volume: Volume) -> Volume:
    """Shift a UNI image that is stored from -0.5 to 0.5 to start at 0. Return others unchanged."""
    if (low := volume.voxels.min()) < 0 and has_uni_background(volume.voxels):
        return replace(volume, voxels=volume.voxels - low)
    return volume


def zero_uni_background(volume: Volume) -> Volume:
    """Zero the voxels whose neighbourhood is nearly as rough as the corners of `volume`."""
    # The mixed difference along all three axes cancels most edges, and keeps noise.
    residual = np.abs(np.diff(np.diff(np.diff(volume.voxels, axis=0), axis=1), axis=2))
    roughness = scipy.ndimage.uniform_filter(np.pad(residual, (0, 1), mode="edge"), 3)
    background = sorted(map(np.median, _list_corners(roughness)))[-_MIN_CORNER_COUNT]
    # With large voxels, the anatomy itself can be that rough.
    center = roughness[tuple(slice(size // 3, 2 * size // 3 + 1) for size in roughness.shape)]
    limit = max(_MAX_TISSUE_ROUGHNESS * background, _CENTER_FACTOR * np.median(center))
    return replace(volume, voxels=volume.voxels * (roughness < limit))


def _list_corners(voxels: Floats) -> list[Floats]:
    widths = (max(size // _CORNER_DIVISOR, 2) for size in voxels.shape)
    ends = ((slice(width), slice(-width, None)) for width in widths)
    return [voxels[corner] for corner in product(*ends)]
