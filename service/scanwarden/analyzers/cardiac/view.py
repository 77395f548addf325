"""The square region of a slice that is resampled as a network's input."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from scanwarden.schemas.cardiac_labels import RV, select_left_ventricle
from scanwarden.utils.arrays import Floats, Ints, Labels

HEART_PIXELS = 112
_MARGIN_FACTOR = 1.3
_NEIGHBOUR_MM = 10
_CHEST_MM_PER_PIXEL = 4.0
CHEST_PIXELS = 96
_SIZE_STEP = 16  # the networks halve an image four times


@dataclass(frozen=True, kw_only=True, eq=False)
class View:
    """A rotated square grid. Coordinates are in mm from the center of the slice's first pixel."""

    centre: Floats  # (2,)
    angle: float  # of the view's first axis, in radians
    side_mm: float
    pixels: int

    @property
    def axes(self) -> Floats:
        """The directions of the view's two axes, one in each row."""
        return _build_rotation(self.angle)

    @property
    def mm_per_pixel(self) -> float:
        """The pixel spacing of the view."""
        return self.side_mm / self.pixels

    def compute_points(self) -> Floats:
        """Return the coordinates (pixels, pixels, 2) of the view's pixels."""
        steps = (np.arange(self.pixels) - (self.pixels - 1) / 2) * self.mm_per_pixel
        offsets = np.stack(np.meshgrid(steps, steps, indexing="ij"), axis=-1)
        points: Floats = self.centre + offsets @ self.axes
        return points

    def translate(self, offset: Floats) -> Self:
        """Return the view translated by `offset` (2,), in mm."""
        return replace(self, centre=self.centre + offset)

    def compute_indices(self, points: Floats) -> Floats:
        """Return the fractional pixel indices of the coordinates `points` (..., 2)."""
        offsets = (points - self.centre) @ self.axes.T
        indices: Floats = offsets / self.mm_per_pixel + (self.pixels - 1) / 2
        return indices


def _build_rotation(angle: float) -> Floats:
    return np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])


def find_neighbor_slices(depths: Floats) -> Ints:
    """Return the indices (2, slice) about 10 mm before and after each slice, clipped to range."""
    indices = np.arange(len(depths))
    step = max(round(_NEIGHBOUR_MM / abs(float(np.median(np.diff(depths))))), 1)
    neighbors: Ints = np.clip([indices - step, indices + step], 0, len(depths) - 1)
    return neighbors


def create_chest_view(shape: tuple[int, ...], spacing: Floats, pixels: int | None = None) -> View:
    """Return a view of the whole field of view, or of its central `pixels` if given."""
    required_pixels = (np.array(shape[-2:]) * spacing).max() / _CHEST_MM_PER_PIXEL
    pixels = pixels or max(CHEST_PIXELS, _SIZE_STEP * math.ceil(required_pixels / _SIZE_STEP))
    centre = (np.array(shape[-2:]) - 1) / 2 * spacing
    return View(centre=centre, angle=0, side_mm=pixels * _CHEST_MM_PER_PIXEL, pixels=pixels)


def create_heart_view(labels: Labels, spacing: Floats) -> View:
    """Return the view fitted to `labels` (slice, x, y), with the RV along the first axis.

    This normalizes the heart's size and orientation, which a small network needs.
    """
    left, right = select_left_ventricle(labels), labels == RV
    rv_direction = np.zeros(2)
    for lv, rv in zip(left, right, strict=True):
        if lv.any() and rv.any():
            rv_direction += rv.sum() * (np.argwhere(rv).mean(0) - np.argwhere(lv).mean(0)) * spacing
    angle = float(np.arctan2(rv_direction[1], rv_direction[0]))
    rotated = (np.argwhere(labels.any(axis=0)) * spacing) @ _build_rotation(angle).T
    low, high = rotated.min(axis=0), rotated.max(axis=0)
    return View(
        centre=(low + high) / 2 @ _build_rotation(angle),
        angle=angle,
        side_mm=_MARGIN_FACTOR * float((high - low + spacing).max()),
        pixels=HEART_PIXELS,
    )
