"""Finds the gaps in a stack's grid of slices and time points."""

from dataclasses import dataclass

import numpy as np

from scanwarden.imaging.cine_grid import MIN_SLICES
from scanwarden.imaging.instance import Layout, Plane
from scanwarden.imaging.stack import Slice, Stack, compute_normal
from scanwarden.utils.arrays import Floats, Ints

_TOLERANCE = 0.15  # of the slice spacing


@dataclass(frozen=True, kw_only=True)
class Grid:
    """The position of a stack's slices on an evenly spaced grid, and what is missing from it."""

    slice_indices: Ints  # each slice's index on an evenly spaced grid, (n_slices,)
    spacing_mm: float
    is_even: bool
    missing_slices: int = 0
    missing_frames: int = 0
    frames_per_slice: int = 1

    @property
    def has_gaps(self) -> bool:
        """Whether any slice or frame is missing."""
        return bool(self.missing_slices or self.missing_frames)


def find_grid(stack: Stack) -> Grid:
    """Fit an evenly spaced grid to the slices of `stack`, and count the missing images."""
    layout = stack.layout
    if not layout or not layout.plane or layout.is_derived or is_localizer(stack):
        return Grid(slice_indices=np.arange(len(stack.slices)), spacing_mm=1, is_even=True)
    distances = np.diff(compute_slice_depths(stack, layout.plane))
    spacing = layout.thickness or 1.0
    if distances.size:
        spacing = float(np.quantile(distances, 0.5, method="lower"))
        # With every other slice missing, only the header gives the true spacing.
        stated = None if stack.is_cine else _get_header_spacing(layout)
        if stated and spacing > 1.5 * stated:
            spacing = stated
    steps = np.maximum(np.round(distances / spacing), 1).astype(int)
    on_grid = np.abs(distances / spacing - steps) <= _TOLERANCE + 0.01 * steps
    counts = np.array([len(s.images) for s in stack.slices])
    max_count = int(counts.max())
    expected = [_count_expected_frames(s, max_count, stack.is_cine) for s in stack.slices]
    return Grid(
        slice_indices=np.concatenate([[0], np.cumsum(steps)]),
        spacing_mm=spacing,
        is_even=bool(on_grid.all()),
        # A jump that is no multiple of the spacing is the space between two planned slabs.
        missing_slices=int((steps - 1)[on_grid].sum()),
        missing_frames=sum(expected) - int(counts.sum()),
        frames_per_slice=max(expected),
    )


def compute_slice_depths(stack: Stack, plane: Plane) -> Floats:
    """Return the position in mm of each slice along the normal of `plane`, (n_slices,)."""
    depths: Floats = np.array([item.position for item in stack.slices]) @ compute_normal(plane)
    return depths


def _count_expected_frames(item: Slice, max_count: int, is_cine: bool) -> int:
    if not is_cine:
        return max_count
    # With prospective gating, each breath-hold has as many phases as its heart rate allows.
    # A much larger `stated_phases` counts the images of the whole stack instead.
    if item.stated_phases and 1 <= item.stated_phases / len(item.images) < MIN_SLICES:
        return int(item.stated_phases)
    intervals = np.diff(np.unique([image.trigger_time or 0 for image in item.images]))
    if not intervals.size:
        return max_count
    # A phase that every slice lacks shows only as a jump in time.
    skipped = np.round(intervals / np.median(intervals) - 1.2).clip(0, max_count).sum()
    return max(max_count, len(item.images) + int(skipped))


def is_localizer(stack: Stack) -> bool:
    """Return whether `stack` is flagged as a localizer, or is from a three-plane series."""
    flagged = stack.layout is not None and stack.layout.is_localizer
    return flagged or (stack.planes_in_series >= 3 and not stack.is_cine)


def _get_header_spacing(layout: Layout) -> float | None:
    if layout.is_3d:
        return layout.slice_spacing or layout.thickness
    # Some scanners write the gap between slices here, which is less than their thickness.
    if layout.slice_spacing and layout.thickness and layout.slice_spacing >= layout.thickness:
        return layout.slice_spacing
    return None
