"""Examples for the motion network: rated scans, and still scans with simulated k-space motion."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy
from numpy.random import Generator

from scanwarden.analyzers.brain.alignment import align_template
from scanwarden.analyzers.brain.quality.motion import (
    build_motion_inputs,
    downsample_slice,
    extract_views,
)
from scanwarden.errors import InputError
from scanwarden.imaging.nifti import is_nifti, load_nifti
from scanwarden.imaging.noise import estimate_tissue_level
from scanwarden.inputs.image_files import read_raster_image
from scanwarden.inputs.manifest import ManifestEntry
from scanwarden.ml.random_fields import generate_smooth_noise
from scanwarden.utils.arrays import Floats

_CROP = 88
_RATED_FRACTION = 0.25
# The label of simulated motion rises from 0 to 1 between these RMS errors, relative to tissue.
_ERROR_RANGE = (0.02, 0.06)


@dataclass(frozen=True, kw_only=True)
class RatedSlices:
    """The normalized slices of one scan, with its site and rating."""

    images: list[Floats]
    is_fine: bool  # 1 mm pixels, not 2 mm
    site: str | None
    excluded: bool


def read_slices(entry: ManifestEntry) -> RatedSlices:
    """Read a NIfTI head, or an image file of a central sagittal T1 slice with 1 mm pixels."""
    path, excluded = entry.path, entry.rating == "exclude"
    if entry.rating not in (None, "accept", "exclude"):
        raise InputError(f"its rating is '{entry.rating}', not 'accept', 'exclude' or empty")
    if is_nifti(path):
        alignment = align_template(load_nifti(path))
        views = extract_views(alignment.coarse, None, alignment.pose)
        images = [image for view in views for image in view if image.any()]
        if not (images and alignment.suggests_brain):
            raise InputError("no brain was found in it, or its pixels are too coarse")
    else:
        images = [read_raster_image(path)]
    images = [_trim_background(image / estimate_tissue_level(image)) for image in images]
    return RatedSlices(
        images=images, is_fine=not is_nifti(path), site=entry.site, excluded=excluded
    )


class MotionExamples:
    """A generator of rated and simulated examples from `scans`."""

    def __init__(self, scans: Sequence[RatedSlices]) -> None:
        still = [scan for scan in scans if not scan.excluded]
        if not still:
            raise InputError("Training needs some scans that are not rated 'exclude'.")
        # Oversample unstripped heads: they are the few coarse examples that show scalp and air.
        coarse = [s for s in still if not s.is_fine for _ in range(1 if _is_stripped(s) else 3)]
        self._still = [kind for kind in (coarse, [s for s in still if s.is_fine]) if kind]
        self._by_site: dict[tuple[str | None, bool], list[RatedSlices]] = defaultdict(list)
        for scan in scans:
            self._by_site[scan.site, scan.excluded].append(scan)
        # Balance accepted and excluded scans within each site, or the network would learn the site.
        self._rated = [s for s in scans if s.excluded and self._by_site[s.site, False]]

    def __call__(self, rng: Generator) -> tuple[Floats, Floats, Floats]:
        """Return random inputs (3, x, y), their label and a loss weight of 1."""
        if self._rated and rng.random() < _RATED_FRACTION:
            scan = self._rated[rng.integers(len(self._rated))]
            if rng.random() < 0.5:
                peers = self._by_site[scan.site, False]
                scan = peers[rng.integers(len(peers))]
            image = _sample_slice(scan, rng)
            if scan.is_fine and rng.random() < 0.15:
                image = downsample_slice(image)
            label = float(scan.excluded)
        else:
            kind = self._still[rng.integers(len(self._still))]
            scan = kind[rng.integers(len(kind))]
            still = _sample_slice(scan, rng)
            if scan.is_fine and rng.random() < 0.25:
                still = downsample_slice(still)
            still = image = _augment_contrast(still, rng)
            if rng.random() < 0.6:
                image = _simulate_motion(still, rng)
            error = np.sqrt(
                np.mean((image - still) ** 2, where=still > 0.2)
            ) / estimate_tissue_level(still)
            label = float(np.interp(error, _ERROR_RANGE, (0, 1)))
            image = _add_other_artifacts(image, rng) * ((still > 0) | (rng.random() < 0.5))
        return _crop_inputs(build_motion_inputs(image), rng), np.array(label), np.array(1.0)


def _simulate_motion(image: Floats, rng: Generator) -> Floats:
    """Simulate head motion during the acquisition of the k-space lines along axis 0 of `image`."""
    n_lines, amplitude = len(image), np.exp(rng.uniform(np.log(0.5), np.log(6)))
    spectrum = scipy.fft.fft2(image)
    order = scipy.fft.fftshift(np.arange(n_lines))
    kind = rng.random()
    if kind < 0.5:  # a few sudden moves
        times = np.sort(rng.uniform(0.15, 0.85, rng.integers(1, 6)))
        poses = np.searchsorted(times * n_lines, order)
    elif kind < 0.75:  # twitches, each a few lines long
        length = rng.integers(1, 6)
        twitches = rng.integers(1, 12, n_lines) * (rng.random(n_lines) < rng.uniform(0.05, 0.5))
        poses = twitches[order // length]
    else:  # continuous motion
        poses = order // rng.integers(1, 12)
    shifts = rng.normal(0, amplitude, (poses.max() + 1, 2)) * rng.uniform(0, 1, 2)
    if kind > 0.88:
        shifts = np.cumsum(shifts, axis=0) / 3
    if rng.random() < 0.5:
        rotated = scipy.ndimage.rotate(image, rng.normal(0, amplitude), reshape=False, order=1)
        lines = (poses - poses[0]) % 2 == 1
        spectrum[lines] = scipy.fft.fft2(rotated)[lines]
    # The center of k-space determines the apparent position of the head.
    down, across = (shifts[poses] - shifts[poses[0]]).T
    phase = (down * scipy.fft.fftfreq(n_lines))[:, None] + np.outer(
        across, scipy.fft.fftfreq(image.shape[1])
    )
    phase = (2 * np.pi * phase).astype(np.float32)
    moved: Floats = np.abs(scipy.fft.ifft2(spectrum * (np.cos(phase) + 1j * np.sin(phase))))
    return moved


def _is_stripped(scan: RatedSlices) -> bool:
    """Detect a zeroed background: real air is dark, but rarely exactly 0."""
    image = scan.images[len(scan.images) // 2]
    return bool(np.mean(image == 0) > 0.8 * np.mean(image < 0.1))


def _sample_slice(scan: RatedSlices, rng: Generator) -> Floats:
    image = scan.images[rng.integers(len(scan.images))]
    image = np.rot90(image[:: rng.choice([-1, 1])], int(rng.integers(4)))
    shaded: Floats = image * np.exp(
        rng.uniform(0, 0.3) * generate_smooth_noise(image.shape, 3, rng)
    )
    return shaded


def _augment_contrast(image: Floats, rng: Generator) -> Floats:
    if rng.random() < 0.3:
        image = scipy.ndimage.gaussian_filter(image, rng.uniform(0.2, 0.9, 2))
    elif rng.random() < 0.2:
        image = np.abs(2 * image - scipy.ndimage.gaussian_filter(image, 0.7))
    return (image ** rng.lognormal(0, 0.2)).astype(np.float32)


def _add_other_artifacts(image: Floats, rng: Generator) -> Floats:
    """Add ghosts and noise, which have their own findings and must not be scored as motion."""
    if rng.random() < 0.12:
        axis = rng.integers(2)
        ghost = np.roll(image, image.shape[axis] // rng.integers(2, 5), axis)
        image = np.abs(image + rng.uniform(-0.25, 0.25) * ghost)
    if rng.random() < 0.5:
        noise = rng.exponential(0.05) * rng.standard_normal((2, *image.shape), dtype=np.float32)
        image = np.hypot(image + noise[0], noise[1])
    return image


def _trim_background(image: Floats) -> Floats:
    rows, columns = (np.flatnonzero((image > 0.3).any(axis=axis)) for axis in (1, 0))
    if not rows.size:
        raise InputError("it is blank")
    window = (slice(max(kept[0] - 12, 0), kept[-1] + 13) for kept in (rows, columns))
    return image[tuple(window)].astype(np.float32)


def _crop_inputs(inputs: Floats, rng: Generator) -> Floats:
    padding = np.maximum(_CROP - np.array(inputs.shape[1:]), 0)
    inputs = np.pad(inputs, [(0, 0), *((n // 2, n - n // 2) for n in padding)], mode="edge")
    row, column = rng.integers(np.array(inputs.shape[1:]) - _CROP + 1)
    return inputs[:, row : row + _CROP, column : column + _CROP]
