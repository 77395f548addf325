"""Splits the frames of one series into the stacks that it holds."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence

import numpy as np

from scanwarden.imaging.instance import Frame, Layout, Plane
from scanwarden.imaging.stack import compute_normal

_DIRECTION_TOLERANCE = 0.01  # about half a degree
_ECHO_TOLERANCE = 0.01
_POSITION_TOLERANCE = 0.1  # of the slice thickness
_MAX_RECONSTRUCTIONS = 4  # magnitude, phase, real and imaginary


def split_series(frames: Iterable[Frame]) -> list[list[Frame]]:
    """Group `frames` by plane, matrix, echo time, image component and reconstruction."""
    by_layout: dict[Layout, list[Frame]] = defaultdict(list)
    for frame in frames:
        by_layout[frame.layout].append(frame)
    by_key: dict[object, list[list[Frame]]] = defaultdict(list)
    for layout, layout_frames in by_layout.items():
        stacks = by_key[get_layout_key(layout)]
        for stack in stacks:
            if _is_same_echo_and_plane(stack[0].layout, layout):
                stack.extend(layout_frames)
                break
        else:
            stacks.append(layout_frames)
    parts = (stack for stacks in by_key.values() for stack in stacks)
    return [stack for part in parts for stack in _split_reconstructions(part)]


def _split_reconstructions(frames: list[Frame]) -> list[list[Frame]]:
    """Split `frames` if they image a slice once in each reconstruction.

    An image type that only varies between slices or time points splits nothing.
    """
    groups = group_by(frames, lambda frame: frame.reconstruction)
    if len(groups) == 1 or frames[0].layout.is_derived or is_diffusion_weighted(frames):
        return [frames]
    for at_position in group_by_position(frames):
        counts = Counter(frame.reconstruction for frame in at_position)
        if len(counts) > 1 and len(set(counts.values())) == 1:
            return sorted(groups, key=lambda group: group[0].reconstruction or "")
    return [frames]


def split_unlabeled_reconstructions(frames: list[Frame]) -> list[list[Frame]]:
    """Split `frames`, which hold no copies, if only instance numbers separate each slice's."""
    layout = frames[0].layout
    # Echo-planar frames can differ in private attributes alone.
    if layout.is_echo_planar or layout.is_derived or is_diffusion_weighted(frames):
        return [frames]
    slices = group_by_position(frames)
    count = len(slices[0])
    is_split = (len(slices) > 1 and 1 < count <= _MAX_RECONSTRUCTIONS) and all(
        is_one_acquisition(item)
        and len(item) == count == len({frame.instance_number for frame in item})
        for item in slices
    )
    return [list(layer) for layer in zip(*slices, strict=True)] if is_split else [frames]


def is_one_acquisition(frames: Sequence[Frame]) -> bool:
    """Return whether `frames` state a time or an acquisition number, and agree in all timing."""
    timings = {(f.repetition, f.layout.inversion_time, f.diffusion) for f in frames}
    return len(timings) == 1 and bool(frames[0].acquired_at or any(frames[0].counters[:2]))


def group_by[T](items: Iterable[T], get_key: Callable[[T], Hashable]) -> list[list[T]]:
    """Return the groups of `items` with equal keys, in order of first occurrence."""
    groups = defaultdict(list)
    for item in items:
        groups[get_key(item)].append(item)
    return list(groups.values())


def get_layout_key(layout: Layout) -> tuple[object, ...]:
    """Return the fields of `layout` that must be exactly equal within a stack."""
    return layout.rows, layout.columns, layout.is_derived, layout.is_localizer, layout.component


def _is_same_echo_and_plane(first: Layout, second: Layout) -> bool:
    same_echo = math.isclose(first.echo_time or 0, second.echo_time or 0, rel_tol=_ECHO_TOLERANCE)
    # The views of a rotating projection are one result, not one stack each.
    return same_echo and (first.is_derived or is_same_plane(first.plane, second.plane))


def is_same_plane(first: Plane | None, second: Plane | None) -> bool:
    """Return whether the orientations and pixel spacings are close, or both planes are None."""
    if first is None or second is None:
        return first is second
    return (
        math.dist(first.along_row, second.along_row) < _DIRECTION_TOLERANCE
        and math.dist(first.along_column, second.along_column) < _DIRECTION_TOLERANCE
        and math.isclose(first.row_spacing, second.row_spacing, rel_tol=0.01)
        and math.isclose(first.column_spacing, second.column_spacing, rel_tol=0.01)
    )


def group_by_position(frames: Sequence[Frame]) -> list[list[Frame]]:
    """Group `frames` into slices ordered along the normal, each in acquisition order."""
    layout = frames[0].layout
    if layout.plane is None or any(frame.position is None for frame in frames):
        return [sorted(frames, key=get_acquisition_order)]
    depths = np.array([frame.position for frame in frames]) @ compute_normal(layout.plane)
    order = np.argsort(depths, kind="stable")
    breaks = np.flatnonzero(np.diff(depths[order]) > get_position_tolerance(layout)) + 1
    return [
        sorted((frames[i] for i in indices), key=get_acquisition_order)
        for indices in np.split(order, breaks)
    ]


def get_position_tolerance(layout: Layout) -> float:
    """Return the largest distance in mm along the normal between two frames of one slice."""
    return _POSITION_TOLERANCE * min(layout.thickness or 1, 10)


def get_acquisition_order(frame: Frame) -> tuple[object, ...]:
    """Return the key that sorts the frames of one slice by time of acquisition."""
    # In a gated echo-planar series, the trigger time restarts with each heartbeat.
    is_phase = not (frame.layout.is_echo_planar or frame.diffusion)
    trigger_time = (frame.trigger_time or 0) if is_phase else 0
    return frame.acquired_at, frame.counters[:1], trigger_time, frame.counters, frame.index


def is_diffusion_weighted(frames: Iterable[Frame]) -> bool:
    """Return whether any of `frames` has a positive b-value."""
    return any(frame.diffusion and frame.diffusion.b_value > 0 for frame in frames)
