"""Scanner-specific features of a slice: noise spectrum, contrast and coil shading."""

import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view

from scanwarden.analyzers.brain.signature.slices import Midline
from scanwarden.imaging.noise import estimate_tissue_level
from scanwarden.utils.arrays import Bools, Floats

TEXTURE_FEATURE_COUNT = 66
_VAULT_MM = 85
_QUANTILES = (0.03, 0.1, 0.25, 0.4, 0.75, 0.9, 0.98)
# Relative to the brain's intensity. Gives zeroed and low-noise backgrounds similar logarithms.
_FLOOR = 0.06


def compute_texture(midline: Midline) -> Floats:
    """Return the texture features (TEXTURE_FEATURE_COUNT,), averaged over the slices."""
    per_slice = [_compute_slice_texture(image, midline.pixel_mm) for image in midline.images]
    features: Floats = np.mean(per_slice, axis=0)
    return features


def _compute_slice_texture(image: Floats, pixel_mm: tuple[float, float]) -> Floats:
    radius, angle = _compute_polar_grid(image / estimate_tissue_level(image), pixel_mm)
    upper = np.abs(angle) < np.pi / 2
    brain = radius < np.where(upper, 0.78, 0.6)
    image = image / max(_get_quantile(image, brain, 0.6), 1e-6 * float(image.max()), 1e-30)
    air = upper & (radius > 1.07) & (radius < 1.18)
    sectors = np.rint(angle * (3 / np.pi)).astype(int) % 6
    sixths = [sectors == k for k in range(6)]
    thirds = [upper & part for part in (sixths[5], sixths[0], sixths[1])]
    scalp, skull = (radius > 0.9) & (radius < 1.02), (radius > 0.8) & (radius < 0.97)
    levels = [
        *(_get_quantile(image, brain, fraction) for fraction in _QUANTILES),
        _get_quantile(image, radius < 0.3, 0.85),
        *(_get_quantile(image, brain & (radius > 0.3) & part, 0.8) for part in sixths),
        *(_get_quantile(image, scalp & part, 0.9) for part in thirds),
        *(_get_quantile(image, skull & part, 0.05) for part in thirds),
        *(_get_quantile(image, air, fraction) for fraction in (0.3, 0.6, 0.9)),
    ]
    in_brain, in_air = _compute_spectrum(image, brain, 6), _compute_spectrum(image, air, 3)
    features: Floats = np.log(np.concatenate([levels, in_brain, in_air]) + _FLOOR)
    return features


def _compute_polar_grid(image: Floats, pixel_mm: tuple[float, float]) -> tuple[Floats, Floats]:
    """Return each pixel's radius, which is 1 at the scalp, and its angle from vertical."""
    down, forward = (np.arange(n) * mm for n, mm in zip(image.shape, pixel_mm, strict=True))
    head = scipy.ndimage.gaussian_filter(image, 1.5 / np.array(pixel_mm)) > 0.35
    top = down[np.argmax(head.sum(axis=1) * pixel_mm[1] > 15)]
    vault = head[(down >= top) & (down < top + _VAULT_MM)].sum(axis=0) * pixel_mm[0] > 5
    back, front = forward[np.argmax(vault)], forward[-1 - np.argmax(vault[::-1])]
    up = (top + _VAULT_MM - down)[:, None] / _VAULT_MM
    ahead = (2 * forward - back - front)[None] / max(front - back, _VAULT_MM)
    radius, angle = np.hypot(up, ahead), np.arctan2(ahead, up)
    # A head is not elliptical, so the radius is normalized by the head's extent at each angle.
    ray = np.round(angle / np.pi * 24).astype(int) + 24
    near = head & (radius < 1.25) & (np.abs(angle) < np.pi / 2)
    ends = np.full(49, 0.85)
    np.maximum.at(ends, ray[near], radius[near])
    ends[:12] = ends[37:] = 1
    ends = scipy.ndimage.median_filter(ends, 3)
    return radius / np.interp(angle, np.linspace(-np.pi, np.pi, 49), ends), angle


def _get_quantile(image: Floats, region: Bools, fraction: float) -> float:
    return float(np.quantile(image[region], fraction)) if region.any() else 0.0


def _compute_spectrum(image: Floats, region: Bools, size: int) -> Floats:
    """Return an edge-robust mean amplitude of each DCT coefficient over patches in `region`."""
    padded = np.pad(image, (size // 2, (size - 1) // 2), mode="edge")
    patches = sliding_window_view(padded, (size, size))[region]
    if not len(patches):
        return np.zeros(size**2 - 1)
    amplitudes = np.abs(scipy.fft.dctn(patches, axes=(1, 2), norm="ortho")).reshape(
        len(patches), -1
    )
    spectrum: Floats = np.sqrt(amplitudes[:, 1:]).mean(axis=0) ** 2
    return spectrum
