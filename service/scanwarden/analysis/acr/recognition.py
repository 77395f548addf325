"""Recognizes the axial series of an ACR phantom, and numbers its slices by their content.

In the phantom's coordinates the wedges are at the top and the vial at the upper left.
"""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from scanwarden.analysis.acr.outline import Outline, find_outline, refine_outline
from scanwarden.analysis.acr.sizes import SIZES, PhantomSize
from scanwarden.analysis.acr.view import NotMeasurableError, View, build_rotation
from scanwarden.utils.arrays import Floats

_SLICE_SPACING_MM = 10
_MAX_SLICE_OFFSET_MM = 3.1
_PROBED_SLICE_COUNT = 4
_MIN_DARKNESS = 0.5
# A displaced slice cuts only a part of the ring or of the resolution insert.
_MIN_PARTIAL_DARKNESS = 0.1
_CIRCLE = np.exp(2j * np.pi * np.arange(48) / 48)
_BAR_X = np.linspace(-68, 68, 28)
_BAR_FLANK_MM = 11
# Whether slices 1 to 11 show the ramps' bar, the resolution insert, the ring and both wedges.
_CONTENT = np.array(
    [[number <= 4, number == 1, number >= 8, number in (1, 11)] for number in range(1, 12)]
)


@dataclass(frozen=True)
class AcrSlice:
    """An image of the phantom, with its outline."""

    index: int  # in the series
    view: View
    outline: Outline


@dataclass(frozen=True)
class AcrSeries:
    """The slices of an ACR phantom that a series holds, by their number from 1 to 11."""

    size: PhantomSize
    slices: dict[int, AcrSlice]

    def get_slice(self, number: int) -> AcrSlice:
        """Return slice `number`, or raise `NotMeasurableError`."""
        if number not in self.slices:
            raise NotMeasurableError(f"no image shows slice {number} of the phantom")
        return self.slices[number]


def find_acr_series(images: Floats, spacing: Floats, depths: Floats) -> AcrSeries | None:
    """Return the ACR phantom in `images` (slice, row, column), or None if they show none.

    `depths` are the slices' positions in millimetres, along the row direction crossed with the
    column direction.
    """
    probed = np.unique(np.linspace(0, len(images) - 1, _PROBED_SLICE_COUNT + 2)[1:-1].round())
    outlines = (find_outline(images[int(index)], spacing) for index in probed)
    if (estimate := next(filter(None, outlines), None)) is None:
        return None
    size = min(SIZES, key=lambda size: abs(size.radius_mm - estimate.radius))
    # Scaling to the nominal size keeps the inserts in position when a gradient is miscalibrated.
    slices = [
        AcrSlice(
            index, View(image, spacing, outline.centre, estimate.axes / size.radius_mm), outline
        )
        for index, image in enumerate(images)
        if (outline := refine_outline(image, spacing, estimate))
    ]
    if not slices:
        return None
    bar_basis = _orient_by_bar([item.view for item in slices], size)
    basis = (
        _orient_by_notch([item.view for item in slices], size) if bar_basis is None else bar_basis
    )
    slices = [replace(item, view=_transform_view(item.view, basis)) for item in slices]
    content = np.array([_measure_content(item.view, size) for item in slices])
    if bar_basis is None and not ((content[:, 2:] > _MIN_DARKNESS).all(axis=1)).any():
        return None
    indices, is_reversed = _number_slices(content, depths[[item.index for item in slices]])
    if bar_basis is None and is_reversed:
        slices = [replace(x, view=_transform_view(x.view, np.diag([-1.0, 1]))) for x in slices]
    return AcrSeries(size, {number: slices[index] for number, index in indices.items()})


def locate_bar(view: View) -> tuple[float, float]:
    """Return the slope of the ramps' bar, and its y at x = 0."""
    y = np.arange(-_BAR_FLANK_MM, _BAR_FLANK_MM + 0.1, 0.25)
    profiles = view.sample(_BAR_X[:, None], y)
    water = np.linspace(profiles[:, 0], profiles[:, -1], len(y), axis=1) + 1e-30
    weights = np.clip(0.7 - profiles / water, 0, 0.4) + 1e-9
    centres = weights @ y / weights.sum(axis=1)
    half = len(centres) // 2
    slope = np.median((centres[half:] - centres[:half]) / (_BAR_X[half:] - _BAR_X[:half]))
    return float(slope), float(np.median(centres - slope * _BAR_X))


def _transform_view(view: View, basis: Floats) -> View:
    return replace(view, basis=view.basis @ basis)


def _orient_by_bar(views: list[View], size: PhantomSize) -> Floats | None:
    """Return the phantom's axes from the bar and the vial of slices 1 to 4, if they are there."""
    angles = np.radians(np.arange(0, 180, 2))
    cosines, sines = np.cos(angles)[:, None], np.sin(angles)[:, None]
    darkness = np.array([_measure_bar(view, cosines, sines) for view in views])
    has_bar = darkness.max(axis=1) > _MIN_DARKNESS
    if not has_bar.any():
        return None
    views = [view for view, is_kept in zip(views, has_bar, strict=True) if is_kept]
    # The bar is wide, so several angles lie within it.
    weights = np.maximum(darkness[has_bar] - _MIN_DARKNESS, 0).sum(axis=0)
    basis = build_rotation(float(np.angle(weights @ np.exp(2j * angles))) / 2)
    for _ in range(2):
        slopes = [locate_bar(_transform_view(view, basis))[0] for view in views]
        basis = basis @ build_rotation(float(np.arctan(np.median(slopes))))
    vial = -0.474 * size.radius_mm * (1 + 1j) + 16 * _CIRCLE

    def measure_vial(candidate: Floats) -> float:
        wall = (vial.real, vial.imag, 6 * _CIRCLE.real, 6 * _CIRCLE.imag)
        return max(float(_transform_view(v, candidate).measure_darkness(*wall)) for v in views)

    best: Floats = max((basis * signs for signs in product((1, -1), repeat=2)), key=measure_vial)
    return best if measure_vial(best) > _MIN_DARKNESS / 2 else None


def _measure_bar(view: View, cosines: Floats, sines: Floats) -> Floats:
    """Return the darkness of a bar in each direction. A line of the grid is too thin to count."""
    offsets = np.resize([-3, 0, 3], len(_BAR_X))
    x, y = cosines * _BAR_X - sines * offsets, sines * _BAR_X + cosines * offsets
    flank_mm = _BAR_FLANK_MM + 2
    return view.measure_darkness(x, y, -flank_mm * sines, flank_mm * cosines)


def _orient_by_notch(views: list[View], size: PhantomSize) -> Floats:
    """Return the phantom's axes, up to a reflection, from the notch and the wedges."""
    directions = np.exp(1j * np.radians(np.arange(360)))[:, None]
    points, normals = directions * (size.radius_mm - np.arange(9, 28, 2)), 10j * directions
    line = (points.real, points.imag, normals.real, normals.imag)
    darkness = np.sum([view.measure_darkness(*line) for view in views], axis=0)
    weights = np.maximum(darkness - darkness.max() / 2, 0)
    return build_rotation(float(np.angle(weights @ directions[:, 0])) + np.pi / 2)


def _measure_content(view: View, size: PhantomSize) -> list[float]:
    """Return the darkness of each structure in a row of `_CONTENT`."""
    ring = 47 * _CIRCLE + 1j * size.ring_offset_mm
    wedge_y = np.arange(19, 24) - size.radius_mm
    wedges = view.measure_darkness([[-3], [3]], wedge_y, 14, 0)
    return [
        float(_measure_bar(view, np.ones(1), np.zeros(1))),
        float(view.measure_darkness(np.linspace(-28, 28, 15), 38, 0, 25)),
        float(view.measure_darkness(ring.real, ring.imag, 9 * _CIRCLE.real, 9 * _CIRCLE.imag)),
        float(wedges.min()),
    ]


def _number_slices(content: Floats, depths: Floats) -> tuple[dict[int, int], bool]:
    """Return the index of each numbered slice, and whether the numbers fall with the depth."""
    # For every way to lay the 11 slices over the images, the nearest image to each of them.
    signs = np.array([1, -1])[:, None, None, None]
    steps = _SLICE_SPACING_MM * (np.arange(11) - np.arange(11)[:, None])
    targets = (depths[:, None, None] + signs * steps).reshape(-1, 11)
    offsets = np.abs(targets[..., None] - depths)
    nearest, distances = offsets.argmin(axis=-1), offsets.min(axis=-1)
    is_matched = distances < _MAX_SLICE_OFFSET_MM
    agreement = np.where(_CONTENT, content[nearest], -content[nearest]).sum(axis=-1)
    best = int(((agreement + 0.1 - 0.02 * distances) * is_matched).sum(axis=-1).argmax())
    bar, insert, ring, _ = content[nearest[best]].T
    is_valid = is_matched[best]
    is_valid[0] &= bar[0] > _MIN_DARKNESS and insert[0] > _MIN_PARTIAL_DARKNESS
    is_valid[6:] &= bar[6:] < _MIN_DARKNESS
    is_valid[6] &= ring[6] < _MIN_PARTIAL_DARKNESS
    is_valid[8:] &= ring[8:] > _MIN_PARTIAL_DARKNESS
    indices = {int(k) + 1: int(nearest[best, k]) for k in np.flatnonzero(is_valid)}
    return indices, best >= len(targets) // 2
