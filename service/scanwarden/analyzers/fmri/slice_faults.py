"""Finds the images of a run that differ from the same slice at other times."""

import math

import numpy as np
import scipy

from scanwarden.analysis.rigid_motion import HEAD_RADIUS_MM
from scanwarden.analyzers.fmri.run import Run, compute_temporal_median
from scanwarden.utils.arrays import Bools, Floats

_WINDOW = 15  # volumes
# Spectral power over its temporal median, and over that of the surrounding frequencies.
_MIN_SPIKE_POWER, _MIN_SPIKE_CONTRAST = 60, 25
_MIN_SPIKE_CYCLES, _SURROUND_RADIUS = 4, 8
_MIN_BRIEF_LOSS, _MIN_LASTING_LOSS, _MIN_LOSS_SDS = 0.05, 0.25, 6
_SDS_PER_MAD = 1.4826
_MAX_NOISE_LOSS, _MIN_AREA_FRACTION = 0.6, 0.05


def find_spikes(run: Run) -> Bools:
    """Return which images (volume, slice) have a transient, isolated peak in k-space."""
    is_spiked = np.zeros(run.pixels.shape[:2], dtype=bool)
    slopes = np.gradient(run.median, axis=0) if len(run.median) > 1 else 0 * run.median
    rows, columns = run.median.shape[1:]
    cycles = np.hypot(scipy.fft.fftfreq(rows, 1 / rows)[:, None], np.arange(columns // 2 + 1))
    for index, slope in enumerate(slopes):
        power = _compute_residual_power(run.pixels[:, index], slope)
        typical = compute_temporal_median(power[:: math.ceil(len(power) / (2 * _WINDOW))])
        typical = scipy.ndimage.uniform_filter(typical, 3, mode=("wrap", "mirror"))
        # In a slice without noise, rounding errors must not count as peaks.
        floor = max(np.median(typical), rows * columns * (1e-3 * run.median.std()) ** 2)
        power /= np.maximum(typical, floor)
        power[:, cycles < _MIN_SPIKE_CYCLES] *= -1  # no candidate, but part of a surround
        for volume in np.flatnonzero(power.max(axis=(1, 2)) > _MIN_SPIKE_POWER):
            is_spiked[volume, index] = _compute_peak_contrast(power[volume]) > _MIN_SPIKE_CONTRAST
    return is_spiked


def _compute_residual_power(images: Floats, slope: Floats) -> Floats:
    """Return the power spectra of `images` less their local median, gain and small motion."""
    y, x = np.indices(slope.shape, dtype=np.float32) / max(slope.shape) - 0.5
    powers = []
    for window in np.array_split(images, math.ceil(len(images) / (2 * _WINDOW))):
        # A median of images, unlike one of spectra, would copy a spike to the other volumes.
        spectra = scipy.fft.rfft2(window.astype(np.float32, order="C")).view(np.float32)
        median_spectrum = compute_temporal_median(spectra)
        median = scipy.fft.irfft2(median_spectrum.view(np.complex64), slope.shape)
        along_y, along_x = np.gradient(median)
        terms = (median, along_x, along_y, x * along_y - y * along_x, slope, x * slope, y * slope)
        basis = (
            scipy.fft.rfft2(np.array(terms, np.float32)).view(np.float32).reshape(len(terms), -1)
        )
        residuals = (spectra - median_spectrum).reshape(len(window), -1)
        inverse = np.linalg.pinv(basis @ basis.T.astype(float), 1e-6, hermitian=True)
        residuals -= (residuals @ basis.T @ inverse).astype(np.float32) @ basis
        powers.append(np.abs(residuals.reshape(spectra.shape).view(np.complex64)) ** 2)
    return np.concatenate(powers)


def _compute_peak_contrast(power: Floats) -> float:
    """Return the maximum of `power` over its surround. Motion is broad, and a zipper is a line."""
    row, column = np.unravel_index(power.argmax(), power.shape)
    offsets = np.arange(-_SURROUND_RADIUS, _SURROUND_RADIUS + 1)
    rows, columns = np.broadcast_arrays(row + offsets[:, None], column + offsets)
    # The spectrum of a real image is symmetric about its origin.
    last = power.shape[1] - 1
    mirrored = last - np.abs(last - np.abs(columns))
    surround = np.abs(power[np.where(mirrored == columns, rows, -rows) % len(power), mirrored])
    parts = (surround, surround[_SURROUND_RADIUS], surround[:, _SURROUND_RADIUS])
    return float(power[row, column] / max(1, *map(np.median, parts)))


def measure_dropouts(run: Run, motion: Floats) -> Floats:
    """Return the fraction of signal that each image (volume, slice) lost, or 0 if it is normal.

    A loss is tolerated if the poses in `motion` (volume, 6) explain it.
    """
    signal = run.pixels.mean(axis=(2, 3), dtype=float)
    areas = run.mask.sum(axis=(1, 2))
    level = np.quantile(signal, 0.75, axis=0)
    is_tested = (areas >= _MIN_AREA_FRACTION * areas.max()) & (level > 0)
    level = np.where(is_tested, level, np.inf)
    local = _filter_median(signal)
    # Motion across the slices replaces a slice's tissue with that of its neighbour.
    steps = np.abs(np.diff(np.pad(np.median(signal, axis=0), 1, mode="reflect")))
    loss_per_mm = np.maximum(steps[1:], steps[:-1]) / level / run.spacing[2]
    across = np.nan_to_num(motion[:, 2:5] * (1, HEAD_RADIUS_MM, HEAD_RADIUS_MM))
    noise = _SDS_PER_MAD * np.median(np.abs(signal - local), axis=0) / level
    losses = np.zeros_like(signal)
    for expected, pose, minimum in (
        (local, _filter_median(across), _MIN_BRIEF_LOSS),
        (np.where(is_tested, level, 0), np.median(across, axis=0), _MIN_LASTING_LOSS),
    ):
        loss = (expected - signal) / level
        tolerance = np.maximum(minimum, np.minimum(_MIN_LOSS_SDS * noise, _MAX_NOISE_LOSS))
        tolerance = tolerance + np.outer(np.abs(across - pose).sum(axis=1), loss_per_mm)
        losses = np.maximum(losses, np.where(loss > tolerance, loss, 0))
    return losses.clip(max=1)


def _filter_median(values: Floats) -> Floats:
    """Return the running median of `values` (volume, n), over windows inside the run."""
    width = min(_WINDOW, len(values))
    windows = np.lib.stride_tricks.sliding_window_view(values, width, axis=0)
    starts = (np.arange(len(values)) - width // 2).clip(0, len(windows) - 1)
    medians: Floats = np.median(windows, axis=-1)[starts]
    return medians
