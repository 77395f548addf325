"""Finds spikes: isolated points in k-space, which stripe the whole of an image."""

import numpy as np
import scipy

from scanwarden.analyzers.generic.faults import Fault
from scanwarden.analyzers.generic.images import ScanImages, split_batches
from scanwarden.analyzers.generic.stripes import measure_stripes, split_detail, whiten_power
from scanwarden.utils.arrays import Ints

_SCREEN_PIXELS = 1_500_000
_MIN_CROP_SIZE, _MAX_SCREEN_PIXELS = 48, 6_000_000
# The search ends after this many pixels of consecutive images without a spike, or in total.
_MAX_CLEAN_PIXELS, _MAX_TESTED_PIXELS = 300_000, 20_000_000


def find_spikes(scan: ScanImages) -> Fault | None:
    """Rank the images by the spectrum of a central crop, then test them in that order."""
    amplitudes: dict[int, float] = {}
    clean_count = 0
    for index in _rank_images(scan)[: max(_MAX_TESTED_PIXELS // scan.image_pixels, 3)]:
        clean_count += 1
        if amplitude := measure_stripes(scan.read_images(np.array([index]))[0]):
            amplitudes[int(index)], clean_count = amplitude, 0
        if clean_count >= np.clip(_MAX_CLEAN_PIXELS // scan.image_pixels, 3, 12):
            break
    if not amplitudes:
        return None
    return Fault(
        indices=sorted(amplitudes, key=lambda index: -amplitudes[index]),
        summary=f"Regular stripes of up to {max(amplitudes.values()):.0%} of the signal cross "
        "{images}.",
    )


def _rank_images(scan: ScanImages) -> Ints:
    shape = scan.series.pixels.shape[2:]
    size = int(np.sqrt(_SCREEN_PIXELS / scan.series.is_present.sum())) // 16 * 16
    size = max(size, _MIN_CROP_SIZE)
    mean = scan.thumbnails.mean(axis=(0, 1)).clip(1e-9)
    centre = (np.array(scipy.ndimage.center_of_mass(mean)) + 0.5) / mean.shape * shape
    top, left = np.minimum(centre - size / 2, np.subtract(shape, size)).clip(0).astype(int)
    region = np.s_[top : top + size, left : left + size]
    crop_pixels = min(size, shape[0]) * min(size, shape[1])
    indices, scores = scan.sample_indices(_MAX_SCREEN_PIXELS, crop_pixels), []
    for batch in split_batches(indices, crop_pixels):
        power = split_detail(scan.read_images(batch, region)).compute_power()
        scores.append(whiten_power(power).max(axis=(1, 2)))
    return indices[np.argsort(-np.concatenate(scores), kind="stable")]
