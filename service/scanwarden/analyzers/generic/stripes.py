"""Measures a plane wave in one image, which is what an isolated point in k-space draws."""

from typing import NamedTuple

import numpy as np
import scipy

from scanwarden.analyzers.generic.images import build_block_weights
from scanwarden.utils.arrays import Bools, Floats

_WINDOW_SIZE = 7
_MIN_CYCLES = 5  # across the image; anatomy dominates below it
_CANDIDATE_COUNT = 8
_RING_RADII = (3, 7)
_MIN_PROMINENCE, _MIN_AIR_PROMINENCE = 7, 25
_MIN_AIR_FRACTION = 0.08
# A phantom's ringing is a faint wave, and its bars a strong one. Both need a higher prominence.
_FAINT_AMPLITUDE, _SAFE_PROMINENCE = 0.04, 12
# Of the tissue level. A strong wave has harmonics, and follows the anatomy's brightness.
_MIN_AMPLITUDE, _STRONG_AMPLITUDE = 0.006, 0.25
_MIN_TISSUE, _MIN_TISSUE_FRACTION = 0.2, 0.02
_MIN_PERIOD_COUNT = 2.5  # across the tissue
_TILE_COUNT = 5  # along each axis
# The peaks of a phantom's grid. Their power is relative to that of the tested peak.
_MAX_PEAK_COUNT, _MIN_LATTICE_POWER = 48, 0.2
_MAX_ORDER, _MIN_HARMONIC_POWER = 8, 0.03


class Detail(NamedTuple):
    """The high-pass of some images, with arrays of shape (n, row, column)."""

    values: Floats
    roughness: Floats  # the local mean of their magnitude
    weights: Floats  # low at edges and in air

    def compute_power(self) -> Floats:
        """Return the power spectrum of the weighted values, for the non-negative columns."""
        power: Floats = np.abs(scipy.fft.rfft2(self.values * self.weights)) ** 2 + np.float32(1e-6)
        return power


def split_detail(images: Floats) -> Detail:
    """Return the high-pass of `images` (n, row, column)."""
    smooth = _smooth_images(images, _WINDOW_SIZE)
    values = images - smooth
    roughness = _smooth_images(np.abs(values), _WINDOW_SIZE)
    return Detail(values, roughness, smooth.clip(0.08, 0.3) / (roughness + 0.01))


def whiten_power(power: Floats) -> Floats:
    """Return the log of `power` over its local geometric mean, without the lowest frequencies."""
    logs = np.log(power)
    logs -= _smooth_images(logs, 9)
    logs[:, :_MIN_CYCLES, :_MIN_CYCLES] = logs[:, 1 - _MIN_CYCLES :, :_MIN_CYCLES] = -np.inf
    return logs


def measure_stripes(image: Floats) -> float:
    """Return the amplitude of a plane wave that covers the tissue or the air in `image`, or 0."""
    detail = split_detail(image[None])
    is_tissue, is_air = _select_regions(image)
    amplitude = _measure_region(image, detail, is_tissue, _MIN_PROMINENCE)
    if amplitude or is_air.mean() < _MIN_AIR_FRACTION:
        return amplitude
    air_detail = detail._replace(weights=is_air[None].astype(np.float32))
    return _measure_region(image, air_detail, is_air, _MIN_AIR_PROMINENCE)


def _measure_region(image: Floats, detail: Detail, region: Bools, min_prominence: float) -> float:
    peaks = [peak for peak in list_peaks(detail) if peak[0] >= min_prominence]
    if not peaks:
        return 0
    amplitude, prominence, cycles = max(
        ((_fit_wave(detail, region, peak[1]), *peak) for peak in peaks),
        key=lambda wave: wave[0] * wave[1] ** 0.5,
    )
    if not _FAINT_AMPLITUDE <= amplitude < _STRONG_AMPLITUDE and prominence < _SAFE_PROMINENCE:
        return 0
    if amplitude < _MIN_AMPLITUDE or (amplitude < _STRONG_AMPLITUDE and _is_grid(image, cycles)):
        return 0
    return amplitude


def list_peaks(detail: Detail) -> list[tuple[float, Floats]]:
    """Return the ratio of each high peak to a ring around it, and its cycles along each axis.

    A straight edge gives a ridge in k-space, which crosses the ring.
    """
    weighted, power = detail.values[0] * detail.weights[0], detail.compute_power()
    row_count, column_count = weighted.shape
    whitened, peaks = whiten_power(power)[0], []
    offsets = np.mgrid[(slice(-_RING_RADII[1], _RING_RADII[1] + 1),) * 2].reshape(2, -1)
    ring = offsets[:, np.abs(offsets).max(axis=0) >= _RING_RADII[0]]
    for _ in range(_CANDIDATE_COUNT):
        row, column = map(int, np.unravel_index(whitened.argmax(), whitened.shape))
        whitened[max(row - 3, 0) : row + 4, max(column - 3, 0) : column + 4] = -np.inf
        rows, columns = (row + ring[0]) % row_count, (column + ring[1]) % column_count
        is_mirrored = columns > column_count // 2
        ring_power = power[0][
            np.where(is_mirrored, -rows, rows),
            np.where(is_mirrored, column_count - columns, columns),
        ]
        background = np.sort(ring_power)[-6]
        if power[0, row, column] < _MIN_PROMINENCE / 3 * background:
            continue
        # The frequency may lie between the samples of the spectrum.
        nearby = np.add.outer([row - row_count * (2 * row > row_count), column], [-0.4, 0, 0.4])
        row_waves, column_waves = map(_build_waves, nearby, weighted.shape, strict=True)
        fine = np.abs(row_waves @ weighted @ column_waves.T) ** 2
        cycles = nearby[(0, 1), np.unravel_index(fine.argmax(), fine.shape)]
        peaks.append((float(fine.max() / background), cycles))
    return peaks


def _is_grid(image: Floats, cycles: Floats) -> bool:
    """Return whether the peak at `cycles` belongs to a lattice, or to a series of harmonics."""
    power = np.abs(scipy.fft.fft2(image)) ** 2 + 1e-6
    maxima = scipy.ndimage.maximum_filter(power, 5, mode="wrap")
    background = np.exp(scipy.ndimage.uniform_filter(np.log(power), 15, mode="wrap"))
    own = maxima[tuple(cycles.round().astype(int) % image.shape)]
    is_peak = (maxima > 60 * background) & (maxima > _MIN_HARMONIC_POWER * own)
    if (is_peak & (power == maxima) & (power > _MIN_LATTICE_POWER * own)).sum() > _MAX_PEAK_COUNT:
        return True
    # The magnitude of a wave has a second harmonic, but hardly a third.
    for order in range(1, min(int(np.abs(cycles).max()) // _MIN_CYCLES, _MAX_ORDER) + 1):
        multiples = np.outer(np.arange(1, max(order, 3) + 1), cycles / order)
        if is_peak[*(multiples.round().astype(int) % image.shape).T].all():
            return True
    return False


def _select_regions(image: Floats) -> tuple[Bools, Bools]:
    """Select the inside of the object, or else everything, and the air. A spike brightens air."""
    size = max(min(image.shape) // 16, _WINDOW_SIZE)
    smooth = scipy.ndimage.uniform_filter(image, size)
    low, high = np.quantile(smooth[::3, ::3], [0.05, 0.98])
    is_bright = smooth > low + _MIN_TISSUE * (high - low)
    is_tissue = scipy.ndimage.minimum_filter(is_bright, size)
    is_tissue |= is_tissue.mean() < _MIN_TISSUE_FRACTION
    return is_tissue, ~scipy.ndimage.maximum_filter(is_bright, size + 2)


def _fit_wave(detail: Detail, region: Bools, cycles: Floats) -> float:
    """Return the wave's median local amplitude, or 0 if much of `region` lacks it."""
    frequencies = cycles / region.shape
    if (frequencies @ np.nonzero(region)).std() < _MIN_PERIOD_COUNT / np.sqrt(12):
        return 0
    rows, columns = (build_block_weights(size, _TILE_COUNT) for size in region.shape)
    row_wave, column_wave = map(_build_waves, cycles[:, None], region.shape, strict=True)
    weights = detail.weights[0] * region
    tiles = (rows * row_wave) @ (detail.values[0] * weights) @ (columns * column_wave).T
    tile_weights = rows @ weights @ columns.T + 1e-9
    low, median = np.quantile(
        2 * np.abs(tiles) / tile_weights, [0.25, 0.5], weights=tile_weights, method="inverted_cdf"
    )
    gain = 1 - np.prod(np.sinc(_WINDOW_SIZE * frequencies) / np.sinc(frequencies))
    # No part of the region can be smoother than a wave that covers it.
    smoothest = np.quantile(detail.roughness[0][region], 0.05)
    is_covering = low >= 0.35 * median and smoothest >= 0.4 * median
    return float(median / gain) if is_covering or median >= _STRONG_AMPLITUDE else 0


def _build_waves(cycles: Floats, size: int) -> Floats:
    """Return the complex Fourier basis (len(cycles), size)."""
    waves: Floats = np.exp(-2j * np.pi * np.outer(cycles, np.arange(size) / size)).astype("c8")
    return waves


def _smooth_images(images: Floats, size: int) -> Floats:
    smooth: Floats = scipy.ndimage.uniform_filter(images, size, axes=(1, 2))
    return smooth
