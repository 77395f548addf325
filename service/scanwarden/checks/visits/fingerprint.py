"""A fingerprint of a scan's pixels that is independent of format, axis order and intensity scale.

It is a sparse lattice of voxels that is symmetric under every flip and permutation of the axes.
Two scans are copies if an increasing function maps the values of one lattice to the other's. The
noise of a second acquisition rules that out, even for a phantom that was not moved.
"""

from functools import cache
from itertools import permutations, product

import numpy as np
from numpy.typing import NDArray
from pydantic import ConfigDict

from scanwarden.schemas.records import Record, compute_digest
from scanwarden.utils.arrays import Floats, Ints

BASE64_CONFIG = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")
_CELL_COUNT = 8  # along each axis; a cell has 2 x 2 x 2 adjacent voxels
_SIDE = 2 * _CELL_COUNT
_CORNERS = np.ix_(*[[0, 2, 4, 6, 9, 11, 13, 15]] * 3)  # as symmetric as the lattice
_MARGIN = 0.2  # of each axis, at each end: mostly air
_MIN_IMAGE_SIZE = 32
_MIN_LEVEL_COUNT = 24
_MAX_LEVEL = 2**16 - 1
_ROUNDING_LEVELS = 2
# Locality-sensitive hashing: (bands, groups in a band, cells in a group).
_BAND_SHAPE = (5, 6, 16)
_KEY_COUNT = 8


class Fingerprint(Record):
    """The lattice of a scan, and hash keys of which a copy shares at least one."""

    model_config = BASE64_CONFIG

    keys: tuple[str, ...]
    lattice: bytes  # (16, 16, 16) little-endian uint16


def compute_fingerprint(pixels: Floats) -> Fingerprint | None:
    """Return the fingerprint of `pixels` (volume, i, j, k), or None if they are blank or tiny."""
    shape = sorted(pixels.shape[1:])
    if shape[1] < _MIN_IMAGE_SIZE:
        return None
    first, second, third = np.ix_(*map(_compute_lattice_indices, pixels.shape[1:]))
    # The maximum does not depend on the order of the volumes, which converters change.
    values = np.nan_to_num(pixels[:, first, second, third].astype(float), posinf=0, neginf=0)
    values = values.max(axis=0)
    levels = np.round((values - values.min()) / (np.ptp(values) or 1) * _MAX_LEVEL).astype(int)
    if len(np.unique(levels)) < _MIN_LEVEL_COUNT:
        return None
    keys = [np.sort(levels, axis=None).tobytes(), *_compute_min_hashes(levels)]
    return Fingerprint(
        keys=tuple(compute_digest(shape, key)[:16] for key in keys),
        lattice=levels.astype("<u2").tobytes(),
    )


def is_copy(first: Fingerprint, second: Fingerprint) -> bool:
    """Return whether the voxels of both lattices have the same rank order, in some orientation."""
    fixed, moving = (np.frombuffer(x.lattice, "<u2").reshape((_SIDE,) * 3) for x in (first, second))
    # One voxel of each cell finds the orientation, and rejects most candidates.
    sample = fixed[_CORNERS].ravel()
    oriented = moving[_CORNERS].ravel()[_build_symmetries(_CELL_COUNT)]
    index = np.argmax(oriented @ sample.astype(float))
    if not _has_same_order(sample, oriented[index]):
        return False
    return _has_same_order(fixed.ravel(), moving.ravel()[_build_symmetries(_SIDE)[index]])


def _has_same_order(first: NDArray[np.uint16], second: NDArray[np.uint16]) -> bool:
    """Return whether `second` (n,) rises with `first` (n,), over enough distinct values."""
    is_shared = (first > 0) & (second > 0)  # defacing and skull stripping leave the minimum
    first, second = first[is_shared], second[is_shared]
    ranked = second[np.lexsort((second, first))]
    if (np.maximum.accumulate(ranked) - ranked > _ROUNDING_LEVELS).any():
        return False
    return min(len(np.unique(first)), len(np.unique(second))) >= _MIN_LEVEL_COUNT // 2


def _compute_lattice_indices(size: int) -> Ints:
    """Return 16 indices below `size`, in adjacent pairs that are symmetric about its centre."""
    centers = np.linspace(_MARGIN, 1 - _MARGIN, _CELL_COUNT)[: _CELL_COUNT // 2] * (size - 1)
    half = np.minimum(np.add.outer(centers.astype(int), [0, 1]).ravel(), size - 1)
    return np.concatenate([half, size - 1 - half[::-1]])


def _compute_min_hashes(levels: Ints) -> list[str]:
    """Return keys that most rescaled copies of `levels` (16, 16, 16) share, in any orientation."""
    cells = levels.reshape((_CELL_COUNT, 2) * 3)
    # A mixed second difference is mostly noise, so it differs between similar scans.
    roughness = np.sum(
        [
            np.abs(np.diff(np.diff(cells, axis=first), axis=second)).sum(axis=(1, 3, 5))
            for first, second in ((1, 3), (1, 5), (3, 5))
        ],
        axis=0,
    )
    # The stride is coprime with the cell count, so each group is spread over the lattice.
    selected = (np.arange(np.prod(_BAND_SHAPE)) * 149 % roughness.size).reshape(_BAND_SHAPE)
    maxima = roughness.ravel()[_build_symmetries(_CELL_COUNT)[:, selected]].argmax(axis=-1)
    bands = (band for oriented in maxima.tolist() for band in enumerate(oriented))
    return sorted(set(map(compute_digest, bands)))[:_KEY_COUNT]


@cache
def _build_symmetries(side: int) -> Ints:
    """Return the flat indices (48, side ** 3) of a cube under each flip and axis permutation."""
    cube = np.arange(side**3).reshape(side, side, side)
    return np.array(
        [
            cube.transpose(order)[::i, ::j, ::k].ravel()
            for order in permutations(range(3))
            for i, j, k in product((1, -1), repeat=3)
        ]
    )
