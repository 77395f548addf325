"""Finds ghosts and motion, which both repeat the object along the phase-encoding axis.

Both multiply each line of k-space by a factor. The cepstrum, the transform of the log spectrum,
separates that factor from the anatomy: a ghost is a peak on the phase-encoding axis at its shift,
and motion raises the whole axis. Neither needs air around the object.
"""

import numpy as np
import scipy

from scanwarden.analyzers.generic.faults import Fault, Outcome
from scanwarden.analyzers.generic.images import ScanImages
from scanwarden.utils.arrays import Floats

_MAX_FREQUENCY = 64  # cycles across the image; noise dominates above it
_MIN_SHIFT = 0.11  # of the field of view; the anatomy's own texture dominates below it
_COLUMNS = (0, 3, 4, 5, 6, -3, -4, -5, -6)
_MAX_GHOST, _MAX_EPI_GHOST = 0.07, 0.12
_MAX_OWN_RATIO, _MAX_SHARED_RATIO = 1.9, 3.2  # of the axis to the columns beside it
_MIN_ANISOTROPY = 1.25


def find_ghosts(scan: ScanImages) -> Fault | None:
    """Find a copy of the object with the same shift in most slices."""
    indices, images = scan.tissue_sample
    strength, shift = max(measure_ghost(images.swapaxes(1, 1 + axis)) for axis in scan.phase_axes)
    if strength <= (_MAX_EPI_GHOST if scan.is_echo_planar else _MAX_GHOST):
        return None
    return Fault(
        indices=scan.list_all_indices(indices),
        summary=f"A copy of the object with at least {strength:.0%} of its signal, shifted by "
        f"{shift:.0%} of the field of view, lies over {{images}}.",
    )


def find_motion(scan: ScanImages) -> Outcome:
    """Find irregular ghosts along one axis in at least half of the sampled slices."""
    if scan.is_echo_planar:
        return "an echo-planar image is acquired too fast to show it"
    if scan.is_phantom:
        return "the images show a phantom"
    indices, images = scan.tissue_sample
    scores = [measure_motion(images), measure_motion(images.mT)]
    for axis in scan.phase_axes:
        if np.median(scores[axis]) > max(1, _MIN_ANISOTROPY * float(np.median(scores[1 - axis]))):
            return Fault(
                indices=scan.list_all_indices(indices[np.argsort(-scores[axis])]),
                summary="Irregular ghosts run along the phase-encoding axis of {images}.",
            )
    return None


def measure_ghost(images: Floats) -> tuple[float, float]:
    """Return the relative signal and shift of the strongest copy along axis 1 of `images`."""
    shifts, cepstra = _compute_cepstra(images)
    median = np.median(cepstra, axis=0)
    peaks = median[:, 0] - np.abs(median[:, 1:]).max(axis=1)
    # A shift by half the field of view is its own opposite, which doubles the peak.
    peaks[shifts > 0.499] /= 2
    strength, shift = float(peaks.max()), float(shifts[peaks.argmax()])
    # Parallel edges give a peak too, but leave the air empty.
    if strength > _MAX_GHOST and _measure_air_signal(images, shift) < 0.4 * strength:
        return 0, shift
    return strength, shift


def measure_motion(images: Floats) -> Floats:
    """Return a score for irregular ghosts along axis 1 of each image. Over 1 means motion."""
    _, cepstra = _compute_cepstra(images)
    scores = _compare_axis(cepstra) / _MAX_SHARED_RATIO
    if len(images) < 3:
        return scores
    # Filters and the borders of the image raise the axis too, but in every slice alike.
    own_scores = _compare_axis(cepstra - cepstra.mean(axis=0)) / _MAX_OWN_RATIO
    return max(scores, own_scores, key=np.median)


def _compare_axis(cepstra: Floats) -> Floats:
    magnitudes = np.abs(cepstra).mean(axis=1)
    ratios: Floats = magnitudes[:, 0] / (magnitudes[:, 1:].mean(axis=1) + 1e-9)
    return ratios


def _measure_air_signal(images: Floats, shift: float) -> float:
    """Return the signal where the shifted object meets dark pixels, relative to the object's."""
    ratios = []
    for sign in (1, -1):
        shifted = np.roll(images, round(sign * shift * images.shape[1]), axis=1)
        is_air = (shifted > 0.6) & (images < 0.5 * shifted)
        ratios.append(np.median(images[is_air] / shifted[is_air]) if is_air.any() else 1)
    return float(max(ratios))


def _compute_cepstra(images: Floats) -> tuple[Floats, Floats]:
    """Return the shifts (shift,) and the cepstra (n, shift, column). Column 0 is the axis."""
    height, width = (min(size // 2, _MAX_FREQUENCY) for size in images.shape[1:])
    spectra = scipy.fft.rfft2(images)[:, np.r_[:height, -height:0], : width + 1]
    cepstra = scipy.fft.irfft2(np.log(np.abs(spectra) ** 2 + 1e-6))
    lags = np.arange(int(np.ceil(2 * height * _MIN_SHIFT)), height + 1)
    return lags / (2 * height), cepstra[:, lags][..., _COLUMNS]
