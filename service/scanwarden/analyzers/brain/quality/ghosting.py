"""Measures ghosts: faint copies of the head, shifted along one axis of the image."""

import numpy as np
import scipy

from scanwarden.imaging.volume import Volume
from scanwarden.utils.arrays import Floats

_MIN_SHIFT_MM = 20
_MAX_PIXEL_MM = 3
# The fraction of a single copy that leaks into other shifts if its own is not a whole voxel.
_LEAKAGE = 0.1


def measure_ghosts(volume: Volume) -> tuple[float, float]:
    """Return the strongest ghost and the smear of many motion ghosts, as fractions of the signal.

    A copy at shift s modulates the log spectrum with period 1/s, so it is a spike in the cepstrum.
    Unlike a comparison of regions in the air, this works on a masked background.
    """
    ghost = smear = 0.0
    for axis, spacing in enumerate(volume.spacing.tolist()):
        if spacing <= _MAX_PIXEL_MM and volume.extent[axis] > 4 * _MIN_SHIFT_MM:
            amplitudes = _compute_ghost_amplitudes(np.moveaxis(volume.voxels, axis, -1), spacing)
            ghost = max(ghost, float(amplitudes.max()))
            smear = max(smear, float(np.quantile(amplitudes, 0.75) - _LEAKAGE * amplitudes.max()))
    return ghost, smear


def _compute_ghost_amplitudes(voxels: Floats, spacing: float) -> Floats:
    """Return the ghost amplitude at each shift along the last axis of `voxels`."""
    size = voxels.shape[-1]
    # Differences between neighbouring lines remove the head's outline and keep its detail.
    lines = (voxels[1::2, ::2] - voxels[:-1:2, ::2]).reshape(-1, size).astype(float)
    power = np.mean(np.abs(scipy.fft.rfft(lines)) ** 2, axis=0)
    cepstrum = scipy.fft.irfft(np.log(power + 1e-6 * power.max() + 1e-300), size)
    spikes = np.abs(cepstrum - scipy.ndimage.median_filter(cepstrum, 7, mode="wrap"))
    # A shift of half the field of view is counted twice, once in each direction.
    spikes[size // 2] /= 2 - size % 2
    amplitudes: Floats = spikes[round(_MIN_SHIFT_MM / spacing) : size // 2 + 1]
    return amplitudes
