"""Finds images without signal between images that have it, and series that hold only noise."""

import numpy as np
import scipy

from scanwarden.analysis.formatting import describe_numbers
from scanwarden.analyzers.generic.faults import Fault
from scanwarden.analyzers.generic.images import ScanImages, reduce_images
from scanwarden.utils.arrays import Bools, Floats

_SIGNAL_SAMPLE_PIXELS = 1_000_000
# Block means explain more of the variance than this wherever an object is visible.
_MIN_STRUCTURE = 0.17
# The contrast of an empty image, and of a full one, relative to the highest in its volume.
_MAX_EMPTY_CONTRAST, _MIN_FULL_CONTRAST, _MIN_END_CONTRAST = 0.06, 0.4, 0.7
_MIN_TISSUE, _MIN_LINE_FILL = 0.3, 0.25


def find_missing_signal(scan: ScanImages) -> Fault | None:
    """Return a fault if no image shows an object."""
    indices = scan.sample_indices(_SIGNAL_SAMPLE_PIXELS)
    clearest = scan.thumbnails.std(axis=(2, 3)).argmax()
    images = scan.read_images(np.append(indices, clearest))
    if any(_measure_structure(image) >= _MIN_STRUCTURE for image in images):
        return None
    content = "only noise" if scan.variances.any() else "one constant value"
    return Fault(
        indices=scan.list_all_indices(),
        summary=f"No object is visible: there is {content} in {{images}}.",
    )


def find_blanks(scan: ScanImages) -> Fault | None:
    """Find runs of empty images, along the slices or in time, that begin and end abruptly."""
    is_present = scan.series.is_present
    contrasts = scan.thumbnails.std(axis=(2, 3)) * is_present
    is_constant = (scan.variances == 0) & is_present
    relative = contrasts / (contrasts.max(axis=1, keepdims=True) + 1e-9)
    is_empty = ((relative < _MAX_EMPTY_CONTRAST) | _select_noise(scan)) & is_present
    is_blank, is_suspect = np.zeros_like(is_empty), _select_suspect_ends(scan, is_constant)
    for index in np.flatnonzero(is_empty.any(axis=1)):
        is_blank[index] = _select_abrupt_runs(is_empty[index], relative[index], is_suspect[index])
    # Strong diffusion weighting, or a noise scan, empties a whole volume of an EPI series.
    is_lost = is_constant if scan.is_echo_planar else is_empty
    typical = np.median(contrasts, axis=0)
    is_blank |= is_lost & (typical > _MIN_FULL_CONTRAST * typical.max()) & (is_lost.mean(0) < 0.5)
    if not is_blank.any():
        return None
    content = "no signal" if is_constant[is_blank].all() else "nothing but noise"
    return Fault(
        indices=np.flatnonzero(is_blank).tolist(),
        summary=f"There is {content} in {{images}}, although the adjacent images show the object.",
    )


def find_blank_lines(scan: ScanImages) -> Fault | None:
    """Find zero rows or columns in the object: the blank slices of a reoriented volume."""
    indices, images = scan.tissue_sample
    for axis in (0, 1):
        is_zero = np.ptp(images, axis=(0, 2 - axis)) == 0
        # The fraction of each line that is tissue.
        fills = (images > _MIN_TISSUE).mean(axis=(0, 2 - axis))
        for (run,) in scipy.ndimage.find_objects(scipy.ndimage.label(is_zero & (fills == 0))[0]):
            is_inner = run.start > 0 and run.stop < len(fills)
            if is_inner and fills[[run.start - 1, run.stop]].min() >= _MIN_LINE_FILL:
                lines = describe_numbers(("row", "column")[axis], np.r_[run] + 1)
                return Fault(
                    indices=scan.list_all_indices(indices),
                    summary=f"There is no signal in {lines} of {{images}}, inside the object.",
                    line=(1 - axis, (run.start + run.stop) // 2),
                )
    return None


def _select_noise(scan: ScanImages) -> Bools:
    """Select the images whose blocks are uncorrelated with their neighbours, however bright."""
    centred = scan.thumbnails - scan.thumbnails.mean(axis=(2, 3), keepdims=True)
    variances = (centred**2).mean(axis=(2, 3))
    covariances = (centred[..., 1:] * centred[..., :-1]).mean(axis=(2, 3))
    is_noise: Bools = (covariances < 0.25 * variances) & (variances < 0.3 * scan.variances)
    return is_noise


def _select_suspect_ends(scan: ScanImages, is_constant: Bools) -> Bools:
    """Select the images that are not normal at an end of a volume, if they are empty.

    A volume file may be padded with zeros, or resampled so that a trace of the anatomy is left in
    its last slice. A phantom ends abruptly in noise.
    """
    is_filled = (np.abs(np.diff(scan.thumbnails)) > 1e-6).mean(axis=(2, 3)) > 0.7
    is_filled &= scan.is_from_scanner or _select_noise(scan)
    return np.where(is_constant, scan.is_from_scanner, is_filled & (not scan.is_phantom))


def _select_abrupt_runs(is_empty: Bools, contrasts: Floats, is_suspect_end: Bools) -> Bools:
    is_blank = np.zeros_like(is_empty)
    for (run,) in scipy.ndimage.find_objects(scipy.ndimage.label(is_empty)[0]):
        borders = contrasts[[i for i in (run.start - 1, run.stop) if 0 <= i < len(is_empty)]]
        if len(borders) == 2:
            is_blank[run] = borders.max() >= _MIN_FULL_CONTRAST and borders.min() >= 0.2
        elif len(borders) == 1 and is_suspect_end[run].all():
            is_blank[run] = borders[0] >= _MIN_END_CONTRAST
    return is_blank


def _measure_structure(image: Floats) -> float:
    """Return the fraction of the variance that block means explain. Zero padding is left out."""
    is_filled = scipy.ndimage.maximum_filter(image != 0, 3)
    if is_filled.mean() < 0.5:
        return float(is_filled.any())
    size = min(16, min(image.shape) // 6)
    fills, means, squares = reduce_images(np.stack([is_filled, image, image**2]), size)
    means, squares = means[fills > 0.999], squares[fills > 0.999]
    if len(means) < 4:
        return 1
    return float(means.var() / max(squares.mean() - means.mean() ** 2, 1e-6))
