"""A synthetic ACR phantom with known geometry, into which each fault can be injected.

Its dimensions are its own, not the analyzer's, so that tests compare two descriptions.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from scanwarden.utils.arrays import Floats

MATRIX, PIXEL_MM, SLICE_SPACING_MM = 256, 250 / 256, 10
SIGNAL = 2000
_OVERSAMPLING = 2
_STEP_MM = PIXEL_MM / _OVERSAMPLING
# Radius, length, and the distance of the low-contrast insert below the axis.
_DIMENSIONS_MM = {"large": (95, 148, 7.5), "medium": (82.5, 134, 4.5)}
# By hole diameter: the x of the hole that a pair of arrays shares.
_HOLE_ARRAYS: dict[str, dict[float, float]] = {
    "large": {1.1: -15, 1.0: 8, 0.9: 31},
    "medium": {1.1: -16, 1.0: 3.5, 0.9: 23, 0.8: 42.5},
}
_DISK_DIAMETERS_MM = (7, 6, 5, 4.5, 4, 3.5, 3, 2.5, 2, 1.5)
_DISK_CONTRASTS = (0.014, 0.025, 0.036, 0.051)


@dataclass(frozen=True, kw_only=True)
class AcrPhantom:
    """A phantom in a scanner. The defaults pass every test at any field strength."""

    size: Literal["large", "medium"] = "large"
    scale: tuple[float, float, float] = (1, 1, 1)  # the gradients' gain along x, y and the axis
    thickness_mm: float = 5
    bar_differences_mm: tuple[float, float] = (0, 0)  # right minus left, on slices 1 and 11
    shading: float = 0  # the fraction of the signal that is lost from the top to the bottom
    ghosting_percent: float = 0
    blur_mm: float = 0  # the standard deviation of a Gaussian filter
    spoke_counts: tuple[int, int, int, int] = (10, 10, 10, 10)  # drawn on slices 8 to 11
    snr: float = 500
    rotation_degrees: float = 0
    offset_mm: tuple[float, float] = (0, 0)
    bubble_mm: float = 0  # the depth of the air at the top of the image


def generate_acr_slices(phantom: AcrPhantom, rng: np.random.Generator) -> Floats:
    """Return slices 1 to 11, (slice, row, column), `SLICE_SPACING_MM` apart."""
    radius, _, ring_y = _DIMENSIONS_MM[phantom.size]
    points, heights = _compute_points(phantom, phantom.scale[0], phantom.scale[1])
    water = _compute_coverage(np.abs(points) - radius) * _compute_coverage(
        phantom.bubble_mm - radius - heights
    )
    water *= 1 - _compute_box_coverage(points, -6, 6, 2 - radius, 16 - radius)
    vial = _compute_coverage(np.abs(np.abs(points + 0.474 * radius * (1 + 1j)) - 16) - 3.2)
    with_bar = (
        water * (1 - vial) * (1 - _compute_box_coverage(points, 5 - radius, radius - 5, -6.3, 6.3))
    )
    half_side = 0.68 * radius
    grid = water * (1 - _compute_box_coverage(points, -half_side, half_side, -half_side, half_side))
    with_ring = water * (1 - _compute_coverage(np.abs(np.abs(points - 1j * ring_y) - 47.3) - 3.8))
    first = with_bar * (1 - _compute_box_coverage(points, -57, 57, 19, 57))
    first += _draw_ramps(points, phantom.thickness_mm) + _draw_holes(points, phantom.size)
    slices = [first, with_bar, with_bar, with_bar, grid, water, water]
    for index, count in enumerate(phantom.spoke_counts):
        slices.append(with_ring + _draw_disks(points - 1j * ring_y, index, count))
    for index, difference in zip((0, 10), phantom.bar_differences_mm, strict=True):
        slices[index] = slices[index] * (1 - _draw_wedges(points, radius, difference))
    shading = 1 - phantom.shading * np.clip(0.5 + heights / (2 * radius), 0, 1)
    return np.stack([_acquire_image(image * shading, phantom, rng) for image in slices])


def generate_acr_localizer(phantom: AcrPhantom, rng: np.random.Generator) -> Floats:
    """Return the sagittal localizer, (1, row, column)."""
    radius, length, ring_x = _DIMENSIONS_MM[phantom.size]
    # A rotation about the phantom's axis does not turn its sagittal section.
    points, _ = _compute_points(replace(phantom, rotation_degrees=0), *phantom.scale[1:])
    end = length / 2
    image = _compute_box_coverage(points, -radius, radius, -end, end)
    image *= 1 - 0.7 * _compute_box_coverage(points, 2 - radius, 16 - radius, 3 - end, end - 3)
    for box in (
        (ring_x - 51, ring_x - 43.5, -end - 5, 48 - end),
        (ring_x + 43.5, ring_x + 51, -end - 5, 48 - end),
        (-0.7 * radius, 0.7 * radius, 0, 9),
        (-6.3, 6.3, 5, end + 5),
        (19, 57, end - 35, end - 25),
    ):
        image *= 1 - _compute_box_coverage(points, *box)
    return _acquire_image(image, phantom, rng)[None]


def _compute_points(phantom: AcrPhantom, x_scale: float, y_scale: float) -> tuple[Floats, Floats]:
    """Return each subpixel as x + iy in the phantom, and its y before the phantom is rotated."""
    axis = (np.arange(MATRIX * _OVERSAMPLING, dtype=np.float32) - MATRIX) * _STEP_MM
    x, y = (axis - phantom.offset_mm[0]) / x_scale, (axis - phantom.offset_mm[1]) / y_scale
    points = x + 1j * y[:, None]
    return points * complex(np.exp(-1j * np.radians(phantom.rotation_degrees))), points.imag


def _compute_coverage(distances: Floats) -> Floats:
    """Return the part of each subpixel inside a shape, from its signed distance to the edge."""
    coverage: Floats = np.clip(0.5 - distances / _STEP_MM, 0, 1)
    return coverage


def _compute_box_coverage(
    points: Floats, left: float, right: float, top: float, bottom: float
) -> Floats:
    x, y = points.real, points.imag
    return _compute_coverage(np.maximum(left - x, x - right)) * _compute_coverage(
        np.maximum(top - y, y - bottom)
    )


def _draw_ramps(points: Floats, thickness_mm: float) -> Floats:
    """Two slots 1 mm wide, at a slope of 1 in 10."""
    profile = np.clip(0.5 + (5 * thickness_mm - np.abs(points.real)) / 10, 0, 1)
    ramps: Floats = profile * _compute_coverage(np.abs(points.imag) - 5) / thickness_mm
    return ramps


def _draw_wedges(points: Floats, radius: float, difference_mm: float) -> Floats:
    ends = 28 - radius + np.sign(points.real) * difference_mm / 2
    fading = np.clip(0.5 + (ends - points.imag) / 5, 0, 1)
    wedges: Floats = fading * _compute_box_coverage(points, -6, 6, 2 - radius, 0)
    return wedges


def _draw_holes(points: Floats, size: str) -> Floats:
    circles = {
        (x + 37.5j + diameter * offset, diameter)
        for diameter, x in _HOLE_ARRAYS[size].items()
        for line, hole in np.ndindex(4, 4)
        for offset in (-2 * hole - line / 4 - 2j * line, 2 * line + 1j * (2 * hole + line / 4))
    }
    return _draw_circles(points, sorted(circles, key=str))


def _draw_disks(points: Floats, slice_index: int, spoke_count: int) -> Floats:
    circles = [
        (-1j * radius * np.exp(1j * np.radians(9 * slice_index + 36 * spoke)), diameter)
        for spoke, diameter in enumerate(_DISK_DIAMETERS_MM[:spoke_count])
        for radius in (12.7, 25.4, 38.1)
    ]
    return _DISK_CONTRASTS[slice_index] * _draw_circles(points, circles)


def _draw_circles(points: Floats, circles: list[tuple[complex, float]]) -> Floats:
    """Draw each (centre, diameter) in a window of its own, since `points` are a linear grid."""
    image = np.zeros(points.shape, dtype=np.float32)
    steps = np.array([points[-1, 0], points[0, -1]]) - points[0, 0]
    to_index = np.linalg.inv([steps.real, steps.imag]) * (len(points) - 1)
    for centre, diameter in circles:
        offset = centre - points[0, 0]
        row, column = (to_index @ [offset.real, offset.imag]).astype(int)
        window = np.s_[row - 10 : row + 12, column - 10 : column + 12]
        image[window] += _compute_coverage(np.abs(points[window] - centre) - diameter / 2)
    return image


def _acquire_image(image: Floats, phantom: AcrPhantom, rng: np.random.Generator) -> Floats:
    """Truncate k-space to the matrix, which adds ringing, then add the ghost and the noise."""
    indices = np.fft.fftfreq(MATRIX, 1 / MATRIX).astype(int)
    window = np.exp(-2 * (np.pi * phantom.blur_mm * indices / (MATRIX * PIXEL_MM)) ** 2)
    spectrum = np.fft.fft(np.fft.fft(image)[:, indices], axis=0)[indices] * window * window[:, None]
    signal = np.fft.ifft2(spectrum) * SIGNAL / _OVERSAMPLING**2
    # In quadrature, the ghost leaves the uniformity alone.
    signal += 0.01j * phantom.ghosting_percent * np.roll(signal, MATRIX // 2, axis=1)
    noise = rng.normal(0, SIGNAL / phantom.snr, (2, MATRIX, MATRIX))
    magnitude: Floats = np.abs(signal + noise[0] + 1j * noise[1]).astype(np.float32)
    return magnitude
