"""Compares the signal on the two sides of an object that is symmetric about a column."""

import numpy as np
import scipy

from scanwarden.analyzers.generic.images import reduce_images
from scanwarden.utils.arrays import Floats

MIRROR_SIZE = 64
_MIN_TISSUE, _FLOOR = 0.3, 0.01
_MIN_PIXELS, _MIN_SECTOR_PIXELS = 100, 30
# The correlation of the detail with its mirror image, and the highest abnormal ratio at each.
_SYMMETRIES, _MAX_RATIOS = (0.25, 0.7), (0.33, 0.5)
_MIN_SECTOR_SYMMETRY = 0.1
# Of the object's mean. The mirror image of a bright tumour is darker than it, but normal.
_MAX_DARK_LEVEL = 0.6
_MAX_AIR_RATIO, _MAX_OUTER_RATIO = 0.06, 0.85
# Each sector spans these quantiles of the tissue's rows, and of its distances from the midline.
_ROW_BANDS = ((0, 0.35), (0.15, 0.5), (0.33, 0.67), (0.5, 0.85), (0.65, 1))
_DISTANCE_BANDS = ((0.2, 0.7), (0.5, 1))
# A coil scales all tissue. A dark organ leaves the fat around it bright.
_SIGNAL_QUANTILES = (0.5, 0.75, 0.95)


def measure_mirror_ratio(images: Floats) -> float:
    """Return the lowest abnormal signal ratio of a sector to its mirror image, or 1."""
    signal, detail = _crop_to_midline(reduce_images(images, MIRROR_SIZE).clip(0))
    smooth = scipy.ndimage.uniform_filter(signal, 3, axes=(1, 2))
    is_tissue = np.maximum(smooth, smooth[..., ::-1]) > _MIN_TISSUE
    is_tissue[..., signal.shape[2] // 2 :] = False
    _, rows, columns = np.nonzero(is_tissue)
    if len(rows) < _MIN_PIXELS:
        return 1
    signals, details = (np.stack([x[is_tissue], x[..., ::-1][is_tissue]]) for x in (signal, detail))
    distances = signal.shape[2] / 2 - columns
    symmetry = _compute_correlation(details[:, distances >= np.quantile(distances, 0.3)])
    if symmetry < _SYMMETRIES[0]:
        return 1
    max_ratio, ratios = np.interp(symmetry, _SYMMETRIES, _MAX_RATIOS), []
    rings = [(distances > a) & (distances <= b) for a, b in np.quantile(distances, _DISTANCE_BANDS)]
    for first, last in np.quantile(rows, _ROW_BANDS):
        sectors = [ring & (rows >= first) & (rows <= last) for ring in rings]
        # An element lies on the skin, so its loss reaches the outer sector.
        if _compute_ratio(signals[:, sectors[-1]]) < _MAX_OUTER_RATIO:
            ratios += [
                _compute_ratio(signals[:, sector])
                for sector in sectors
                if _compute_correlation(details[:, sector]) >= _MIN_SECTOR_SYMMETRY
                and np.median(signals[:, sector], axis=1).min() < _MAX_DARK_LEVEL * signals.mean()
            ]
    return min((ratio for ratio in ratios if _MAX_AIR_RATIO < ratio < max_ratio), default=1)


def _crop_to_midline(images: Floats) -> tuple[Floats, Floats]:
    """Return `images` and the band-pass of their log, centred on the most symmetric column."""
    logs, width = np.log(images + 3 * _FLOOR), images.shape[2]
    fine, coarse = (scipy.ndimage.uniform_filter(logs, size, axes=(1, 2)) for size in (3, 11))
    detail = fine - coarse
    convolution = scipy.fft.irfft((scipy.fft.rfft(detail, 2 * width) ** 2).sum(axis=(0, 1)))
    shift = int(convolution[width - 1 - width // 6 : width + width // 6].argmax()) - width // 6
    kept = np.s_[..., max(shift, 0) : width + min(shift, 0)]
    return images[kept], detail[kept]


def _compute_ratio(pair: Floats) -> float:
    """Return the ratio of the darker row of `pair` (2, n) to the other, at the closest quantile."""
    if pair.shape[1] < _MIN_SECTOR_PIXELS:
        return 1
    left, right = np.quantile(pair, _SIGNAL_QUANTILES, axis=1).T + _FLOOR
    return float(min((left / right).max(), (right / left).max()))


def _compute_correlation(pair: Floats) -> float:
    """Return the correlation of the rows of `pair` (2, n), or 0 if they are short or constant."""
    if pair.shape[1] < _MIN_SECTOR_PIXELS or pair.std(axis=1).min() < 1e-6:
        return 0
    return float(np.corrcoef(pair)[0, 1])
