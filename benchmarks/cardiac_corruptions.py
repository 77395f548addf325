"""Synthetic corruptions of a cine, none of which the training augmentation implements.

Each takes pixels (frame, slice, x, y), a severity (1 is moderate, 2 severe) and a generator.
"""

from dataclasses import replace
from io import BytesIO

import numpy as np
import scipy
from PIL import Image

SEVERITIES = {"moderate": 1, "severe": 2}


def normalize_local_contrast(pixels, severity, _):
    local_mean = scipy.ndimage.uniform_filter(pixels, 40 // severity, axes=(2, 3))
    return pixels / (local_mean + 0.3 / severity * pixels.mean())


def apply_median_filter(pixels, severity, _):
    return scipy.ndimage.median_filter(pixels, 1 + 2 * severity, axes=(2, 3))


def compress_as_jpeg(pixels, severity, _):
    rows = np.uint8(255 * pixels / pixels.max()).reshape(-1, pixels.shape[-1])
    Image.fromarray(rows).save(encoded := BytesIO(), "JPEG", quality=20 // severity**2)
    return np.asarray(Image.open(encoded)).reshape(pixels.shape)


def replicate_coarse_pixels(pixels, severity, _):
    size = 1 + severity
    blurred = scipy.ndimage.uniform_filter(pixels, size, axes=(2, 3))
    for axis in (2, 3):
        centers = np.arange(pixels.shape[axis]) // size * size + size // 2
        blurred = blurred.take(centers, axis, mode="clip")
    return blurred


def simulate_breathing(pixels, severity, rng):
    shifts = rng.normal(0, 1.5 * severity, (*pixels.shape[:3], 1))
    phases = np.exp(2j * np.pi * shifts * np.fft.fftfreq(pixels.shape[3]))
    return np.abs(scipy.fft.ifft2(scipy.fft.fft2(pixels) * phases))


def add_fold_over(pixels, severity, _):
    return pixels + 0.35 * severity * np.roll(pixels, pixels.shape[2] // 3, axis=2)


def add_spike_stripes(pixels, severity, rng):
    phases = np.tensordot(rng.uniform(0.3, 1, 2), np.indices(pixels.shape[2:]), 1)
    return np.abs(pixels + 0.35 * severity * pixels.mean() * np.sin(phases))


def saturate_window(pixels, severity, _):
    return np.minimum(pixels, np.quantile(pixels, 1 - 0.12 * severity))


def thicken_slices(pixels, severity, _):
    return scipy.ndimage.convolve1d(pixels, [severity / 8, 1 - severity / 4, severity / 8], axis=1)


def add_speckle(pixels, severity, rng):
    return pixels * rng.lognormal(0, 0.25 * severity, pixels.shape)


CORRUPTIONS = (
    normalize_local_contrast,
    apply_median_filter,
    compress_as_jpeg,
    replicate_coarse_pixels,
    simulate_breathing,
    add_fold_over,
    add_spike_stripes,
    saturate_window,
    thicken_slices,
    add_speckle,
)


def corrupt_cine(cine, corruption, severity):
    pixels = corruption(cine.pixels, severity, np.random.default_rng(cine.pixels.shape))
    return replace(cine, pixels=np.float32(pixels))
