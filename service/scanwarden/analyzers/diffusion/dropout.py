"""Finds the images that lost signal because tissue moved during the diffusion gradients.

Anisotropy and anatomy change the signal gradually across slices, and a dropout does so abruptly.
Losses are differences of natural logarithms until they are returned.
"""

from collections.abc import Sequence

import numpy as np
import scipy

from scanwarden.analyzers.diffusion.shells import Shell, select_tissue
from scanwarden.utils.arrays import Bools, Floats

MIN_PEERS, _MIN_SLICES = 3, 3
# Against the other volumes of a shell, against another shell, and against adjacent slices alone.
_MIN_LOSS, _MIN_LOSS_ACROSS_SHELLS, _MIN_LOSS_ACROSS_SLICES = 0.15, 0.15, 0.2
_MIN_Z_SCORE = 3.5
_MAX_VOLUME_OFFSET = 0.2  # what anisotropy can do to a whole volume
# Of the largest slice's tissue. Motion moves the tissue of a smaller slice out of its mask.
_MIN_AREA, _MIN_FULL_AREA = 0.1, 0.4
_MIN_PIXELS = 30
_FLOOR = 0.02  # of the tissue's signal, which keeps a logarithm finite


def find_dropouts(shells: Sequence[Shell], shape: tuple[int, ...]) -> tuple[Floats, Bools]:
    """Return the fraction of its signal that each image lost, and which images are dropouts.

    Both have `shape`, (volume, slice). A loss is NaN if the image has too little tissue, is in
    none of `shells`, or has nothing to be compared with.
    """
    losses, is_dropout = np.full(shape, np.nan), np.zeros(shape, dtype=bool)
    for shell in shells:
        if len(shell.images) >= MIN_PEERS:
            losses[shell.indices], is_dropout[shell.indices] = _compare_with_peers(shell)
        elif other := _find_nearest_shell(shell, shells):
            brightest = other.images.max(axis=0)
            losses[shell.indices] = [_compare_with_slices(x, brightest) for x in shell.images]
            is_dropout[shell.indices] = losses[shell.indices] > _MIN_LOSS_ACROSS_SHELLS
        else:
            losses[shell.indices] = [_compare_with_slices(x, None) for x in shell.images]
            is_dropout[shell.indices] = losses[shell.indices] > _MIN_LOSS_ACROSS_SLICES
    return -np.expm1(-losses), is_dropout


def _find_nearest_shell(shell: Shell, shells: Sequence[Shell]) -> Shell | None:
    """Return the other shell with the most similar signal, and so the most similar contrast."""
    others = (other for other in shells if other is not shell)
    return min(others, key=lambda x: abs(x.median.mean() - shell.median.mean()), default=None)


def _compare_with_peers(shell: Shell) -> tuple[Floats, Bools]:
    mask = select_tissue(shell.median)
    losses = np.full(shell.images.shape[:2], np.nan)
    is_full = _select_slices(mask, _MIN_FULL_AREA)
    for index in np.flatnonzero(_select_slices(mask, _MIN_AREA)):
        values, expected = shell.images[:, index, mask[index]], shell.median[index, mask[index]]
        # The mean shows a loss in part of a slice, and the median ignores a shifted edge.
        ratios = values.sum(axis=1) / expected.sum(), np.median(values / expected, axis=1)
        ratio = np.minimum(*ratios) if is_full[index] else np.maximum(*ratios)
        losses[:, index] = -np.log(ratio.clip(_FLOOR))
    is_dropout, is_measured = np.zeros(losses.shape, dtype=bool), ~np.isnan(losses[0])
    if is_measured.any():
        residuals = losses[:, is_measured] - np.median(losses[:, is_measured], axis=0)
        # Every other slice of an interleaved volume may be lost, so the median would be biased.
        offsets = np.quantile(residuals, 0.35, axis=1, keepdims=True)
        residuals -= offsets.clip(-_MAX_VOLUME_OFFSET, _MAX_VOLUME_OFFSET)
        losses[:, is_measured], is_dropout[:, is_measured] = residuals, _select_outliers(residuals)
    return losses, is_dropout


def _select_outliers(residuals: Floats) -> Bools:
    """Select the `residuals` (volume, slice) that are large, and in a run with an abrupt end."""
    spread = 1.4826 * np.median(np.abs(residuals - np.median(residuals, axis=0)), axis=0)
    # The spread of a few volumes is too uncertain to trust for one slice alone.
    spread = scipy.ndimage.median_filter(spread, 5, mode="nearest")
    is_outlier: Bools = residuals > np.maximum(_MIN_LOSS, _MIN_Z_SCORE * spread)
    for row, losses in zip(is_outlier, residuals, strict=True):
        for (run,) in scipy.ndimage.find_objects(scipy.ndimage.label(row)[0]):
            steps = np.abs(np.diff(losses[max(run.start - 1, 0) : run.stop + 1]))
            row[run] = row.all() or steps.max() > _MIN_LOSS * 2 / 3
    return is_outlier


def _compare_with_slices(volume: Floats, other: Floats | None) -> Floats:
    """Return how far each slice is below the adjacent ones, both alone and relative to `other`."""
    # Closing restores a dark slice to the mask.
    mask = select_tissue(scipy.ndimage.grey_closing(volume, (3, 1, 1), mode="mirror"))
    if other is not None:
        mask &= other > 0
    losses = np.full(len(volume), np.nan)
    if len(indices := np.flatnonzero(_select_slices(mask, _MIN_FULL_AREA))) < _MIN_SLICES:
        return losses
    floor = _FLOOR * np.median(volume[mask])
    values = [volume[i, mask[i]].clip(max(floor, 1e-20)) for i in indices]
    profiles = [[np.median(x) for x in values]]
    if other is not None:
        profiles.append(
            [np.median(x / other[i, mask[i]]) for i, x in zip(indices, values, strict=True)]
        )
    logarithms = np.log(profiles)
    dips = scipy.ndimage.grey_closing(logarithms, (1, 3), mode="mirror") - logarithms
    losses[indices] = dips.min(axis=0)
    return losses


def _select_slices(mask: Bools, min_fraction: float) -> Bools:
    areas = mask.sum(axis=(1, 2))
    is_selected: Bools = areas >= max(min_fraction * areas.max(), _MIN_PIXELS)
    return is_selected
