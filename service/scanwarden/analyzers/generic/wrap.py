"""Finds wrap-around: tissue that leaves one edge of the image continues at the opposite edge."""

import numpy as np

from scanwarden.analyzers.generic.faults import Fault
from scanwarden.analyzers.generic.images import ScanImages
from scanwarden.utils.arrays import Floats

_MIN_TISSUE = 0.35
_MIN_WIDTH_FRACTION = 0.3
_DEPTH_FRACTION = 0.04


def find_wrap(scan: ScanImages) -> Fault | None:
    """Find tissue across the edges of at least half of the sampled slices."""
    indices, images = scan.tissue_sample
    widths = max(
        (
            np.array([measure_wrap(np.swapaxes(image, 0, a)) for image in images])
            for a in scan.phase_axes
        ),
        key=np.median,
    )
    if np.median(widths) < _MIN_WIDTH_FRACTION:
        return None
    return Fault(
        indices=scan.list_all_indices(indices[np.argsort(-widths)]),
        summary=f"The object folds over along {np.median(widths):.0%} of an edge of {{images}}.",
    )


def measure_wrap(image: Floats) -> float:
    """Return the fraction of the columns whose tissue continues from the last row to the first."""
    depth = max(round(_DEPTH_FRACTION * len(image)), 3)
    top, bottom = image[: depth + 1], image[: -depth - 2 : -1]
    is_tissue = np.minimum(top[:2], bottom[:2]).min(axis=0) > _MIN_TISSUE
    if not is_tissue.any():
        return 0
    top, bottom = top[:, is_tissue], bottom[:, is_tissue]
    differences = np.abs(top - bottom).mean(axis=1)
    adjacent = (np.abs(top[1] - top[0]) + np.abs(bottom[1] - bottom[0])).mean() / 2
    # The two edges of a symmetric body match too, but so do the rows further inside.
    is_continuous = differences[0] <= 1.5 * adjacent and 2 * differences[0] < differences[depth]
    return float(is_tissue.mean() * is_continuous)
