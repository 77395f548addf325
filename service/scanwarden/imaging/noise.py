"""Estimates of signal and noise. Limits and stored baselines depend on each one's exact value."""

import numpy as np

from scanwarden.imaging.volume import Volume
from scanwarden.utils.arrays import Bools, Floats, Ints


def estimate_tissue_level(image: Floats) -> float:
    """Return the median of the positive, above-mean values of `image`, or 1 if it has none."""
    bright = image[image > max(float(image.mean()), 0)]
    return float(np.median(bright)) if bright.size else 1.0


def estimate_noise_level(volume: Volume, indices: Ints, shading: Floats) -> float:
    """Return the noise at `indices` (n, 3) from 2D second differences, which cancel anatomy."""
    first, second = np.eye(3, dtype=int)[np.argsort(volume.spacing.round(2), kind="stable")[:2]]
    weights = {-1: 1, 0: -2, 1: 1}
    residual = sum(
        weights[i] * weights[j] * volume.voxels[tuple((indices + i * first + j * second).T)]
        for i in weights
        for j in weights
    )
    # The weights have a norm of 6, and half of a normal distribution lies within 0.6745.
    return float(np.median(np.abs(residual / shading)) / (6 * 0.6745))


def estimate_noise_near_edges(image: Floats, region: Bools) -> float:
    """Return the noise in `region` from 2 x 2 differences, which cancel most of an edge."""
    residuals = np.diff(np.diff(image, axis=0), axis=1)[region[1:, 1:]]
    return float(np.abs(residuals).mean() * np.sqrt(np.pi / 8))


def estimate_noise_in_uniform_region(image: Floats, region: Bools) -> float:
    """Return the noise in `region` from the clipped RMS of 3 x 3 second differences."""
    squares = np.diff(np.diff(image, 2, axis=0), 2, axis=1)[region[1:-1, 1:-1]] ** 2
    return float(np.sqrt(np.mean(np.minimum(squares, 25 * np.median(squares)))) / 6)
