"""Counts the complete spokes of low-contrast disks on slices 8 to 11 of the ACR phantom."""

from functools import cache

import numpy as np
import scipy
from numpy.typing import NDArray

from scanwarden.analysis.acr.recognition import AcrSeries
from scanwarden.analysis.acr.view import View
from scanwarden.analyzers.phantom.panels import Outcome, Panel, Shape, trace_ellipse
from scanwarden.utils.arrays import Bools, Floats

type _Points = NDArray[np.complex128]  # x + iy

_CONTRAST_BY_SLICE = {8: 0.014, 9: 0.025, 10: 0.036, 11: 0.051}
_DIAMETERS_MM = np.array([7, 6, 5, 4.5, 4, 3.5, 3, 2.5, 2, 1.5])
_RADII_MM = np.array([12.7, 25.4, 38.1])
_DEGREES_PER_SLICE = 9
_INSERT_RADIUS_MM, _USABLE_RADIUS_MM = 43.5, 41.5
_MIN_RINGING_RADIUS_MM, _BACKGROUND_MM = 30, 3
_STEP_MM, _HALF_WIDTH_MM = 0.5, 45
_Y, _X = _STEP_MM * np.mgrid[-90:91, -90:91]
_RADIUS = np.hypot(_X, _Y)
_IS_USABLE = _RADIUS < _USABLE_RADIUS_MM
# A disk is visible if it exceeds this many standard deviations of disk-sized noise.
_MIN_Z_SCORE = 3
# And this part of its nominal contrast, which matters only where there is almost no noise.
_MIN_CONTRAST_FRACTION = 0.1
_MAX_DARK_RATIO = 4  # to the median absolute contrast, so 2.7 standard deviations of the noise
_JITTER_MM = 0.5 * np.array([0, 1, -1, 1j, -1j])


def measure_low_contrast(series: AcrSeries) -> Outcome:
    """Return the sum of the spokes that are complete, from the largest to the first that is not."""
    views = [series.get_slice(number).view for number in _CONTRAST_BY_SLICE]
    # Slice 8 may show too little of the ring.
    centres = [_locate_insert(view, series.size.ring_offset_mm) for view in views[1:]]
    images = [
        view.sample(_X + centre.real, _Y + centre.imag, order=3)
        for view, centre in zip(views, [centres[0], *centres], strict=True)
    ]
    details = [_remove_background(image, _IS_USABLE) for image in images]
    blurred = [_create_view(_blur_image(detail, 1.2)) for detail in details]
    degrees = np.arange(-180.0, 180)
    scores = [_score_disks(view, _compute_disks(degrees, k)) for k, view in enumerate(blurred)]
    rotation = float(degrees[np.sum(scores, axis=0).argmax()])
    total, panels = 0, []
    for k, (number, contrast) in enumerate(_CONTRAST_BY_SLICE.items()):
        disks = _refine_disks(details[k], rotation, k)
        detail, is_visible = _detect_disks(images[k], disks, contrast)
        count = int(np.cumprod(is_visible.all(axis=1)).sum())
        total += count
        shapes = [
            Shape(trace_ellipse((z.real, z.imag), _DIAMETERS_MM[spoke] / 2 + 1.5), 3 - int(is_seen))
            for spoke in range(len(disks))
            for z, is_seen in zip(disks[spoke], is_visible[spoke], strict=True)
        ]
        panels.append(
            Panel(
                title=f"Low contrast, slice {number}",
                caption=f"{count} of 10 spokes at {contrast:.1%} contrast",
                view=_create_view(_blur_image(detail, 0.5)),
                bounds=(-_HALF_WIDTH_MM, _HALF_WIDTH_MM, -_HALF_WIDTH_MM, _HALF_WIDTH_MM),
                window=(-contrast, 1.5 * contrast),
                shapes=shapes,
            )
        )
    return Outcome({"acr_low_contrast_spokes": total}, panels)


def _create_view(image: Floats) -> View:
    return View(image, np.full(2, _STEP_MM), np.full(2, _HALF_WIDTH_MM))


def _blur_image(image: Floats, sigma_mm: float) -> Floats:
    blurred: Floats = scipy.ndimage.gaussian_filter(image, sigma_mm / _STEP_MM, truncate=3)
    return blurred


def _locate_insert(view: View, offset_mm: float) -> complex:
    """Return the centre of the ring's inner edge, as x + iy."""
    centre, directions = 1j * offset_mm, np.exp(2j * np.pi * np.arange(72) / 72)
    distances = _INSERT_RADIUS_MM + np.arange(-6, 6, 0.1)
    for _ in range(2):
        points = centre + directions[:, None] * distances
        profiles = view.sample(points.real, points.imag)
        radii = distances[scipy.ndimage.gaussian_filter1d(profiles, 7, order=1).argmin(axis=1)]
        errors = radii - np.median(radii)
        centre += 2 * np.mean(np.clip(errors, -4, 4) * directions)
    return centre


def _remove_background(image: Floats, is_background: Bools) -> Floats:
    """Return the relative contrast of `image`, without shading and without the ring's ringing."""
    # A polynomial follows steep shading up to the ring, where a local mean would lag behind.
    terms = _compute_polynomial_terms()
    is_fitted = is_background & (np.indices(image.shape).sum(axis=0) % 5 == 0)
    shading = terms @ np.linalg.lstsq(terms[is_fitted], image[is_fitted])[0]
    # Clipping keeps a bubble from spreading.
    contrast = np.clip(image / np.maximum(shading, 1e-30) - 1, -0.1, 0.1)
    rings, weights = (_RADIUS / _STEP_MM).round().astype(int), is_background.astype(float)
    sums, counts = (np.bincount(rings.ravel(), x.ravel()) for x in (contrast * weights, weights))
    contrast -= (sums / np.maximum(counts, 1))[rings] * (_RADIUS > _MIN_RINGING_RADIUS_MM)
    local_sum, local_weight = (
        _blur_image(x, _BACKGROUND_MM) for x in (contrast * weights, weights)
    )
    detail: Floats = (contrast - local_sum / (local_weight + 1e-30)) * _IS_USABLE
    return detail


@cache
def _compute_polynomial_terms() -> Floats:
    x, y = _X / _HALF_WIDTH_MM, _Y / _HALF_WIDTH_MM
    return np.stack([x**i * y**j for i in range(6) for j in range(6 - i)], axis=-1)


def _compute_disks(degrees: Floats, slice_index: int) -> _Points:
    """Return the centres (n_degrees, spoke, disk), as x + iy, for each rotation of the insert."""
    angles = np.radians(degrees[:, None] + _DEGREES_PER_SLICE * slice_index + 36 * np.arange(10))
    disks: _Points = -1j * np.exp(1j * angles)[..., None] * _RADII_MM
    return disks


def _score_disks(view: View, disks: _Points) -> Floats:
    scores: Floats = view.sample(disks.real, disks.imag).sum(axis=-1) @ _DIAMETERS_MM
    return scores


def _refine_disks(detail: Floats, rotation: float, slice_index: int) -> _Points:
    """Return the centres (spoke, disk) that fit `detail` best, within 3 degrees and 1 mm."""
    shifts = np.linspace(-1, 1, 5)
    disks = _compute_disks(rotation + np.linspace(-3, 3, 13), slice_index)
    candidates = (disks + (shifts + 1j * shifts[:, None]).reshape(-1, 1, 1, 1)).reshape(-1, 10, 3)
    scores = np.zeros(len(candidates))
    for spokes, sigma_mm in ((slice(0, 5), 1.8), (slice(5, 10), 0.9)):
        points = candidates[:, spokes]
        view = _create_view(_blur_image(detail, sigma_mm))
        scores += view.sample(points.real, points.imag).sum(axis=(1, 2))
    best: _Points = candidates[scores.argmax()]
    return best


def _detect_disks(image: Floats, disks: _Points, contrast: float) -> tuple[Floats, Bools]:
    """Return the contrast image, and whether each of `disks` (spoke, disk) is visible in it."""
    clearance = np.full(image.shape, np.inf)
    for centre, diameter in zip(disks.ravel(), _DIAMETERS_MM.repeat(3), strict=True):
        clearance = np.minimum(clearance, np.abs(_X + 1j * _Y - centre) - diameter / 2)
    detail = _remove_background(image, _IS_USABLE & (clearance > 1))
    # A bubble on a disk does not hide it from a reader.
    detail = np.maximum(detail, -_MAX_DARK_RATIO * np.median(np.abs(detail[_IS_USABLE])))
    is_visible = np.zeros(disks.shape, dtype=bool)
    for spoke, diameter in enumerate(_DIAMETERS_MM):
        # This Gaussian is close to the matched filter of a disk.
        response = _blur_image(detail, diameter / 3.2)
        background = response[(_RADII_MM[-1] > _RADIUS) & (clearance > 1 + diameter / 2)]
        noise = 1.4826 * float(np.median(np.abs(background)))
        points = disks[spoke, :, None] + _JITTER_MM
        signals = _create_view(response).sample(points.real, points.imag).max(axis=1)
        is_visible[spoke] = signals > max(_MIN_Z_SCORE * noise, _MIN_CONTRAST_FRACTION * contrast)
    return detail, is_visible
