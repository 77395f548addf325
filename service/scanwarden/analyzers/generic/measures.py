"""The noise, SNR and sharpness of any protocol. They are comparable within one protocol only."""

import numpy as np
import scipy

from scanwarden.analysis.measurements import Values
from scanwarden.analyzers.generic.images import ScanImages, reduce_images, select_evenly
from scanwarden.imaging.noise import estimate_noise_in_uniform_region
from scanwarden.utils.arrays import Floats

_IMAGE_COUNT = 3
_MIN_TISSUE, _MIN_PIXELS = 0.5, 50
_BLOCK_COUNT = 12
_MAX_AIR_LEVEL, _MIN_AIR_FRACTION = 0.1, 0.04
_EDGE_FRACTION = 0.02


def measure_images(scan: ScanImages) -> Values:
    """Return the median of each measurement over a few slices, or the reason why there is none."""
    images = scan.tissue_sample[1]
    images = images[select_evenly(np.arange(len(images)), _IMAGE_COUNT)]
    pixel_mm = scan.series.spacing[1::-1]
    return {
        "image_noise": _take_median(
            [measure_air_noise(image) for image in images], "the images hold no unmasked air"
        ),
        "image_snr": _take_median(
            [measure_snr(image) for image in images], "the object is too small or has no noise"
        ),
        "image_sharpness": _take_median(
            [measure_sharpness(image, pixel_mm) for image in images], "the images have no edge"
        ),
    }


def measure_snr(image: Floats) -> float | None:
    """Return the mean of the tissue over its pixel-to-pixel noise."""
    is_tissue = (
        scipy.ndimage.minimum_filter(scipy.ndimage.uniform_filter(image, 3), 3) > _MIN_TISSUE
    )
    if is_tissue[1:-1, 1:-1].sum() < _MIN_PIXELS:
        return None
    noise = estimate_noise_in_uniform_region(image, is_tissue)
    return float(image[is_tissue].mean()) / noise if noise > 1e-5 else None


def measure_air_noise(image: Floats) -> float | None:
    """Return the standard deviation in the darkest blocks, in % of the tissue level."""
    means, squares, fills = reduce_images(np.stack([image, image**2, image != 0]), _BLOCK_COUNT)
    deviations = np.sqrt((squares - means**2).clip(0))
    is_air = (means < _MAX_AIR_LEVEL) & (fills > 0.6) & (deviations < means)
    # Dark tissue is smoother, relative to its mean, than the noise of a coil array.
    is_air &= (deviations > 0.1 * means) & (means <= 2 * means[is_air].min(initial=1))
    if is_air.mean() < _MIN_AIR_FRACTION:
        return None
    return 100 * float(np.median(deviations[is_air]))


def measure_sharpness(image: Floats, pixel_mm: Floats) -> float | None:
    """Return the slope of the strongest edges over their height, in 1/mm, on the blurrier axis."""
    slopes = []
    for oriented, spacing in zip((image, image.T), pixel_mm, strict=True):
        heights = np.abs(oriented[7:] - oriented[:-7])
        threshold = max(float(np.quantile(heights, 1 - _EDGE_FRACTION)), 0.05)
        rows, columns = np.nonzero(heights > threshold)
        if not len(rows) or not spacing > 0:
            return None
        profiles = oriented[rows + np.arange(8)[:, None], columns]
        steepest = np.abs(np.diff(profiles, axis=0)).max(axis=0)
        slopes.append(float(np.mean(steepest / np.ptp(profiles, axis=0)) / spacing))
    return min(slopes)


def _take_median(values: list[float | None], reason: str) -> float | str:
    measured = [value for value in values if value is not None]
    return float(np.median(measured)) if measured else reason
