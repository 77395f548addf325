"""Reduces the volumes of a series, groups them into shells, and finds the object in them."""

from dataclasses import dataclass

import numpy as np
import scipy

from scanwarden.analyzers.diffusion.volumes import Volumes
from scanwarden.imaging.noise import estimate_tissue_level
from scanwarden.utils.arrays import Bools, Floats, Ints

_PIXEL_MM, _MIN_SIZE, _MAX_SIZE, _MAX_PIXELS = 3.5, 32, 96, 50_000_000
# Without b-values, a step in the logarithm of the signal separates two shells.
_MIN_SHELL_STEP = 0.25
_MIN_SLICE_CORRELATION = 0.15
_MIN_CONTRAST = 1.35  # of the brightest pixels over the noise floor
_MAX_PHANTOM_ROUGHNESS = 0.015  # tissue has over 0.05
_ENVELOPE_PIXELS = 7
_MASK_LEVEL = 0.5  # of the tissue's signal


@dataclass(frozen=True, kw_only=True)
class Shell:
    """The volumes of one b-value."""

    b_value: float | None  # None if it is unknown
    indices: Ints  # of its volumes
    images: Floats  # (volume, slice, row, column), with pixels of about 3.5 mm
    median: Floats  # (slice, row, column)
    spacing: Floats  # between the columns, rows and slices of `images`, (3,)
    has_signal: bool


def build_shells(volumes: Volumes) -> list[Shell]:
    """Return the shells of `volumes`, from the least weighted to the most."""
    sizes, spacing = np.array(volumes.series.pixels.shape[:1:-1]), volumes.series.spacing
    factors = np.minimum(np.round(_PIXEL_MM / spacing[:2].clip(0.01)), sizes // _MIN_SIZE)
    min_factors = np.maximum(sizes / _MAX_SIZE, np.sqrt(volumes.series.pixels.size / _MAX_PIXELS))
    factors = np.maximum(factors, np.ceil(min_factors)).astype(int)
    reduced = [
        _average_blocks(volumes.read_volume(i), factors) for i in range(len(volumes.numbers))
    ]
    labels = volumes.scheme.shells if volumes.scheme else _label_by_signal(reduced)
    shells = []
    for label in np.unique(labels):
        indices = np.flatnonzero(labels == label)
        images = np.array([reduced[index] for index in indices])
        median = np.array([np.median(item, axis=0) for item in images.swapaxes(0, 1)])
        shells.append(
            Shell(
                b_value=float(label) if volumes.scheme else None,
                indices=indices,
                images=images,
                median=median,
                spacing=spacing * (*factors, 1),
                has_signal=_shows_object(median if len(median) > 1 else images[:, 0]),
            )
        )
    return shells


def select_tissue(volume: Floats) -> Bools:
    """Return where `volume` has at least half the signal of typical tissue."""
    return volume > _MASK_LEVEL * estimate_tissue_level(volume)


def shows_phantom(shell: Shell) -> bool:
    """Return whether the object has no texture. Unlike a mean, a median filter keeps its edges."""
    mask = select_tissue(shell.median)
    roughness = np.abs(shell.median - scipy.ndimage.median_filter(shell.median, (1, 3, 3)))
    interior = scipy.ndimage.minimum_filter(mask, (1, 2, 2))
    ratios = roughness[interior] / shell.median[interior]
    return bool(ratios.size and np.median(ratios) < _MAX_PHANTOM_ROUGHNESS)


def _average_blocks(volume: Floats, factors: Ints) -> Floats:
    """`factors` are the block's width and height."""
    width, height = factors
    rows, columns = volume.shape[1] // height * height, volume.shape[2] // width * width
    summed = sum(volume[:, start:rows:height] for start in range(height))
    blocks = sum(np.asarray(summed)[..., start:columns:width] for start in range(width))
    return np.asarray(blocks / (width * height), dtype=np.float32)


def _label_by_signal(volumes: list[Floats]) -> Ints:
    mask = select_tissue(max(volumes, key=np.mean))
    weightings = -np.log([max(float(volume[mask].sum()), 1e-20) for volume in volumes])
    ordered = np.sort(weightings)
    starts = ordered[1:][np.diff(ordered) > _MIN_SHELL_STEP]
    return np.searchsorted(starts, weightings, side="right")


def _shows_object(images: Floats) -> bool:
    """Return whether `images` rise above the noise floor, and share detail as noise does not."""
    floor, peak = np.quantile(images, (0.05, 0.995))
    if peak <= _MIN_CONTRAST * max(floor, 0):
        return False
    is_filled = images != 0
    # The scanner has zeroed the background around an object, or nothing can be compared.
    if 0 < is_filled.mean() < 0.5 or (len(images) == 1 and is_filled.any()):
        return True
    size = (1, _ENVELOPE_PIXELS, _ENVELOPE_PIXELS)
    # Parallel imaging shapes the noise smoothly, and zero padding gives it a common edge.
    is_padding = scipy.ndimage.maximum_filter(images, (1, 2, 2)) == 0
    is_inside = ~scipy.ndimage.maximum_filter(is_padding, np.add(size, (0, 4, 4)))
    detail = (images - scipy.ndimage.uniform_filter(images, size)).astype(float) * is_inside
    first, second = detail[:-1].ravel(), detail[1:].ravel()
    norm = np.linalg.norm(first) * np.linalg.norm(second)
    return bool(first @ second > _MIN_SLICE_CORRELATION * norm)
