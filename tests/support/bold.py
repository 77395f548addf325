"""Injects known motion and faults into BOLD volumes (slice, row, column)."""

import math

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation


def move_volume(volume, spacing, pose, order=3):
    """Return `volume` at `pose`, which is as `estimate_motion` returns it."""
    inverse = Rotation.from_rotvec(pose[3:]).inv().as_matrix()
    matrix = inverse * spacing / np.reshape(spacing, (3, 1))
    centre = (np.array(volume.T.shape) - 1) / 2
    offset = centre - matrix @ centre - inverse @ pose[:3] / spacing
    return ndimage.affine_transform(volume.T, matrix, offset, order=order, mode="nearest").T


def add_spike(image, amplitude, rng):
    """Return `image` with a random k-space spike, whose stripes have `amplitude`."""
    y, x = np.indices(image.shape) / np.reshape(image.shape, (2, 1, 1)) - 0.5
    angle, cycles = rng.uniform(0, np.pi), rng.uniform(6, 0.45 * min(image.shape))
    stripes = 2 * np.pi * (round(cycles * np.cos(angle)) * x + round(cycles * np.sin(angle)) * y)
    # The phase of a gradient echo varies over the object, which spreads the peak.
    phase = rng.uniform(0, 2 * np.pi) + rng.normal(0, 8) * (x**2 + y**2)
    return np.abs(image + amplitude * np.exp(1j * (stripes + phase)))


def build_object(shape=(10, 40, 40), *, has_texture=True):
    """Return an ellipsoid of signal 1000, which fills all of the slices."""
    z, y, x = np.meshgrid(*(np.linspace(-1, 1, n + 2)[1:-1] for n in shape), indexing="ij")
    inside = ndimage.gaussian_filter(
        1.0 * ((z / 1.3) ** 2 + (y / 0.9) ** 2 + (x / 0.85) ** 2 < 1), 0.7
    )
    texture = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=shape), 1)
    return 1000 * inside * (1 + has_texture * 0.25 * texture / texture.std()).clip(0.2)


def repeat_with_noise(volumes, count=None, sigma=10):
    """Return `volumes`, or `count` copies of one volume, with Rician noise."""
    volumes = np.repeat([volumes], count, axis=0) if count else np.asarray(volumes)
    real, imaginary = np.random.default_rng(1).normal(0, sigma, (2, *volumes.shape))
    return np.hypot(volumes + real, imaginary).astype(np.float32)


def tile_volume(volume):
    """Return `volume` as a Siemens mosaic."""
    across = math.ceil(math.sqrt(len(volume)))
    tiles = np.pad(volume, ((0, across**2 - len(volume)), (0, 0), (0, 0)))
    return np.vstack([np.hstack(row) for row in np.split(tiles, across)])
