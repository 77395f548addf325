"""Recognizes the sagittal localizer of an ACR phantom."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import scipy

from scanwarden.analysis.acr.sizes import SIZES, PhantomSize
from scanwarden.analysis.acr.view import View, build_rotation
from scanwarden.utils.arrays import Floats

_COARSE_STEP_MM = 2
_LENGTH_RANGE_MM, _WIDTH_RANGE_MM = (115, 170), (145, 215)
_MIN_FILLED_FRACTION = 0.6
_MIN_DARKNESS = 0.5


@dataclass(frozen=True)
class Localizer:
    """A sagittal image, with the wedges on the left and the low-contrast insert at the top."""

    size: PhantomSize
    view: View
    half_length_mm: float  # an estimate
    half_width_mm: float


def find_localizer(images: Floats, spacing: Floats) -> Localizer | None:
    """Return the image of `images` (slice, row, column) nearest to the phantom's axis, if any."""
    found = filter(None, (_recognize_image(image, spacing) for image in images))
    return max(found, key=lambda localizer: localizer.half_width_mm, default=None)


def _recognize_image(image: Floats, spacing: Floats) -> Localizer | None:
    step = max(int(_COARSE_STEP_MM / spacing.max()), 1)
    coarse = scipy.ndimage.gaussian_filter(image[::step, ::step], 0.8)
    along_y, along_x = np.gradient(coarse, *(step * spacing[::-1]))
    gradients = along_x + 1j * along_y
    # The four sides of a rectangle agree in four times their angle.
    angle = np.angle(np.sum(gradients**4 / (np.abs(gradients) ** 2 + 1e-30))) / 4
    for fraction in (0.25, 0.07, 0.45):
        is_bright = coarse > fraction * np.quantile(coarse, 0.98)
        points = np.argwhere(scipy.ndimage.binary_opening(is_bright))[:, ::-1] * step * spacing
        if len(points) == 0:
            continue
        basis = build_rotation(float(angle))
        low, high = np.quantile(points @ basis, [0.004, 0.996], axis=0)
        view = View(image, spacing, basis @ (low + high) / 2, basis[:, np.argsort(low - high)])
        length, width = np.sort(high - low)
        is_filled = len(points) * np.prod(step * spacing) > _MIN_FILLED_FRACTION * length * width
        has_length = _LENGTH_RANGE_MM[0] < length < _LENGTH_RANGE_MM[1]
        if not (is_filled and has_length and _WIDTH_RANGE_MM[0] < width < _WIDTH_RANGE_MM[1]):
            continue
        size = min(SIZES, key=lambda x: abs(x.length_mm - length) + abs(x.diameter_mm - width))
        for signs in product((1, -1), repeat=2):
            candidate = Localizer(
                size, replace(view, basis=view.basis * signs), length / 2, width / 2
            )
            if _has_inserts(candidate):
                return candidate
    return None


def _has_inserts(localizer: Localizer) -> bool:
    """Return whether both walls of the ring, and the ramps' bar, are where the phantom has them."""
    view, shifts = localizer.view, np.arange(-9, 9.1)[:, None]
    y = localizer.half_length_mm - np.arange(10, 42, 2)
    ring_x = localizer.size.ring_offset_mm + shifts
    lower_wall = view.measure_darkness(ring_x + 47, -y, 9, 0)
    # The wedges lie beside the upper wall, and darken its flank.
    upper_wall = view.measure_darkness(ring_x - 47, -y, 7, 0)
    bar = view.measure_darkness(shifts, y - 10, 11, 0)
    return bool(np.min([lower_wall, upper_wall, bar], axis=0).max() > _MIN_DARKNESS)
