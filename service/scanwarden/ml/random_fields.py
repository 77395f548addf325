"""Random fields for data augmentation."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from scanwarden.utils.arrays import Floats


def generate_smooth_noise(shape: Sequence[int], knot_count: int, rng: Generator) -> Floats:
    """Return unit-variance noise of `shape`, interpolated from `knot_count` values per axis."""
    field = rng.normal(size=[knot_count] * len(shape))
    for size in shape:
        field = np.tensordot(field, build_noise_basis(size, knot_count), (0, 1))
    return field.astype(np.float32)


def build_noise_basis(size: int, knot_count: int) -> Floats:
    """Return interpolation weights (size, knot_count) that preserve the variance of noise."""
    offsets = np.subtract.outer(np.linspace(0, knot_count - 1, size), range(knot_count))
    basis: Floats = np.exp(-(offsets**2))
    basis /= np.linalg.norm(basis, axis=1, keepdims=True)
    return basis
