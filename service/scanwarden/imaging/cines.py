"""Recognizes cines, joins those stored as one series per slice, and resolves repeated slices."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from statistics import median

import numpy as np

from scanwarden.imaging.cine_grid import MIN_SLICES
from scanwarden.imaging.cine_slices import MIN_PHASES, compute_trigger_span, split_acquisitions
from scanwarden.imaging.instance import Frame
from scanwarden.imaging.splitting import (
    get_position_tolerance,
    group_by_position,
    is_diffusion_weighted,
    is_same_plane,
)
from scanwarden.imaging.stack import compute_normal

_MAX_HEARTBEAT_MS = 2500
# Scanners adapt timing and flip angle to the heart rate and to heating, slice by slice.
_SEQUENCE_TOLERANCE = 0.15
# Slices of different sweeps overlap if they are closer than this fraction of their thickness.
_OVERLAP_FRACTION, _DEFAULT_THICKNESS_MM = 0.9, 5
# A sweep that repeats this fraction of the slices, or whose heartbeat differs by this fraction,
# is a separate acquisition.
_SEPARATE_SLICE_FRACTION, _SEPARATE_HEARTBEAT_FRACTION = 0.7, 0.2


@dataclass(frozen=True, kw_only=True, eq=False)
class CineStack:
    """The slices of a cine in order along the normal, and the frames that repeats replaced."""

    slices: list[list[Frame]]
    replaced: list[Frame]


def is_cine(frames: Sequence[Frame]) -> bool:
    """Return whether some slice in `frames` is imaged at many phases of one heartbeat."""
    layout = frames[0].layout
    # fMRI carries trigger times too, and T1 mapping varies the inversion time.
    if layout.plane is None or layout.is_echo_planar or layout.is_derived or layout.inversion_time:
        return False
    return not is_diffusion_weighted(frames) and any(map(_has_phases, group_by_position(frames)))


def _has_phases(frames: Sequence[Frame]) -> bool:
    times = {frame.trigger_time for frame in frames if frame.trigger_time is not None}
    if not any(times):  # an anonymizer has removed them
        return min(len(frames), frames[0].stated_phases or 0) >= MIN_PHASES
    return len(times) >= MIN_PHASES and max(times) - min(times) < _MAX_HEARTBEAT_MS


def join_cines(cines: Sequence[list[Frame]], series_ranks: Mapping[str, int]) -> list[CineStack]:
    """Return the stacks in the `cines` of one study. `series_ranks` orders the series, by path."""
    groups: list[list[list[Frame]]] = []
    for cine in cines:
        for group in groups:
            if _is_same_protocol(group[0], cine):
                group.append(cine)
                break
        else:
            groups.append([cine])
    return [stack for group in groups for stack in _resolve_repeats(group, series_ranks)]


def _is_same_protocol(first: Sequence[Frame], second: Sequence[Frame]) -> bool:
    layouts = first[0].layout, second[0].layout
    equal = ("rows", "columns", "component", "sequence_name")
    close = ("repetition_time", "echo_time", "flip_angle", "thickness")
    pairs = ([getattr(layout, name) or 0 for layout in layouts] for name in close)
    return (
        is_same_plane(*(layout.plane for layout in layouts))
        and all(getattr(layouts[0], name) == getattr(layouts[1], name) for name in equal)
        and all(math.isclose(a, b, rel_tol=_SEQUENCE_TOLERANCE) for a, b in pairs)
        # A FrameOfReferenceUID that varies within a series was randomized by an anonymizer.
        and (
            layouts[0].frame_of_reference == layouts[1].frame_of_reference
            or layouts[0].frame_of_reference != first[-1].layout.frame_of_reference
        )
    )


def _resolve_repeats(cines: list[list[Frame]], series_ranks: Mapping[str, int]) -> list[CineStack]:
    """Let repeated slices replace earlier ones, unless they form a separate acquisition."""
    blocks = sorted(
        (block for cine in cines for block in _split_blocks(cine)),
        key=lambda block: (
            min(item[0].acquired_at for item in block.slices),
            series_ranks[block.slices[0][0].path],
        ),
    )
    # A sweep ends where the acquisition returns to a position that the sweep has imaged.
    sweeps = blocks[:1]
    for block in blocks[1:]:
        if _find_overlaps(sweeps[-1], block):
            sweeps.append(block)
        else:
            sweeps[-1] = _replace_slices(sweeps[-1], block, {})
    stacks = sweeps[:1]
    for sweep in sweeps[1:]:
        overlaps = _find_overlaps(stacks[-1], sweep)
        if _is_separate_acquisition(stacks[-1], sweep, overlaps):
            stacks.append(sweep)
        else:
            stacks[-1] = _replace_slices(stacks[-1], sweep, overlaps)
    return stacks


def _split_blocks(cine: list[Frame]) -> list[CineStack]:
    """Return the first acquisition of each slice of a series, then the second, and so on."""
    acquisitions = [split_acquisitions(frames) for frames in group_by_position(cine)]
    layers = [[item for item in layer if item] for layer in zip_longest(*acquisitions)]
    used = {id(frame) for layer in layers for item in layer for frame in item}
    aborted = [frame for frame in cine if id(frame) not in used]
    return [CineStack(slices=x, replaced=[] if i else aborted) for i, x in enumerate(layers)]


def _compute_depths(slices: Sequence[Sequence[Frame]], reference: Frame) -> list[float]:
    assert reference.layout.plane
    positions = np.array([item[0].position for item in slices])
    depths: list[float] = (positions @ compute_normal(reference.layout.plane)).tolist()
    return depths


def _find_overlaps(old: CineStack, new: CineStack) -> dict[int, tuple[int, float]]:
    """Map each slice index of `new` that overlaps `old` to the nearest index and its distance."""
    reference = old.slices[0][0]
    limit = _OVERLAP_FRACTION * (reference.layout.thickness or _DEFAULT_THICKNESS_MM)
    old_depths, overlaps = np.array(_compute_depths(old.slices, reference)), {}
    for index, depth in enumerate(_compute_depths(new.slices, reference)):
        distances = np.abs(old_depths - depth)
        if distances.min() < limit:
            overlaps[index] = int(distances.argmin()), float(distances.min())
    return overlaps


def _is_separate_acquisition(
    old: CineStack, new: CineStack, overlaps: Mapping[int, tuple[int, float]]
) -> bool:
    counts = len(old.slices), len(new.slices)
    if not overlaps or (min(counts) < MIN_SLICES and counts[0] != counts[1]):
        return False
    spans = [median(map(compute_trigger_span, stack.slices)) for stack in (old, new)]
    if not math.isclose(*spans, rel_tol=_SEPARATE_HEARTBEAT_FRACTION):
        return True
    offset = median(distance for _, distance in overlaps.values())
    is_replanned = offset > get_position_tolerance(old.slices[0][0].layout)
    is_whole = len(overlaps) >= _SEPARATE_SLICE_FRACTION * max(counts)
    return min(counts) >= MIN_SLICES and (
        is_whole or (is_replanned and len(overlaps) >= MIN_SLICES)
    )


def _replace_slices(
    old: CineStack, new: CineStack, overlaps: Mapping[int, tuple[int, float]]
) -> CineStack:
    indices = {index for index, _ in overlaps.values()}
    slices = [item for index, item in enumerate(old.slices) if index not in indices] + new.slices
    replaced = [frame for index in sorted(indices) for frame in old.slices[index]]
    order = np.argsort(_compute_depths(slices, old.slices[0][0]), kind="stable")
    return CineStack(
        slices=[slices[index] for index in order], replaced=old.replaced + new.replaced + replaced
    )
