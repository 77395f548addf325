"""Finds the volumes that a DICOM run lacks, from the numbers and times of the others."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np
from pydicom import Dataset

from scanwarden.imaging.files import inspect_file
from scanwarden.imaging.header import Header
from scanwarden.imaging.stack import Stack
from scanwarden.utils.arrays import Floats, Ints

_SECONDS_PER_DAY, _MAX_GAP = 86_400, 100_000
_TIME = re.compile(r"(\d\d):?(\d\d):?(\d\d(?:\.\d+)?)")


@dataclass(frozen=True, kw_only=True)
class MissingVolumes:
    """What a run lacks."""

    gaps: Ints  # the count after each volume but the last, (volume - 1,)
    at_ends: int  # the count before the first volume and after the last


def find_missing_volumes(stack: Stack) -> MissingVolumes | None:
    """Return what `stack` lacks, or None if its volumes have neither numbers nor regular times."""
    # The first frames of an enhanced object are the fastest to read.
    images = max(stack.slices, key=lambda item: (len(item.images), -item.images[-1].index)).images
    by_file = defaultdict(set)
    for image in images:
        by_file[image.path].add(image.index)
    rows = {path: _read_clocks(stack.root / path, indices) for path, indices in by_file.items()}
    clocks = np.array([rows[image.path][image.index] for image in images], dtype=float).T
    position, acquisition, instance, time, trigger = np.diff(clocks[:5])
    repetition_time = (stack.layout and stack.layout.repetition_time) or np.nan
    candidates = [
        _count_skipped_numbers(position),
        _count_skipped_numbers(acquisition),
        _count_skipped_periods(1000 * (time % _SECONDS_PER_DAY) / repetition_time),
        _count_skipped_periods(trigger / repetition_time),
    ]
    usable = [gaps for gaps in candidates if gaps is not None]
    gaps = max(usable, key=np.sum) if usable else _count_skipped_numbers(instance)
    if gaps is None:
        return None
    # The stated count is reliable only if the temporal positions count the volumes one by one.
    stated = np.nan_to_num(clocks[5, 0]) if position.min() == 1 else 0
    # With one file for each volume, Siemens counts both numbers from 1.
    is_counted = acquisition.min() == 1 and np.array_equal(clocks[1], clocks[2])
    leading = int(clocks[1, 0]) - 1 if is_counted else 0
    at_ends = max(int(stated) - len(images) - int(gaps.sum()), leading, 0)
    return MissingVolumes(gaps=gaps, at_ends=at_ends)


def _read_clocks(path: Path, frame_indices: set[int]) -> dict[int, Sequence[float | None]]:
    indices, rows, last = count(), {}, max(frame_indices)

    def visit_frame(top_level: Header, groups: Dataset) -> bool:
        if (index := next(indices)) in frame_indices:
            rows[index] = _list_clocks(top_level.get_frame_header(groups))
        return index < last

    header = inspect_file(path, visit_frame).header
    return {index: rows.get(index) or _list_clocks(header) for index in frame_indices}


def _list_clocks(header: Header) -> Sequence[float | None]:
    text = (header.get_text("AcquisitionDateTime") or "")[8:] or header.get_text("AcquisitionTime")
    time = _TIME.match(text or "")
    return [
        header.get_number("TemporalPositionIdentifier"),
        header.get_number("AcquisitionNumber"),
        header.get_number("InstanceNumber"),
        3600 * int(time[1]) + 60 * int(time[2]) + float(time[3]) if time else None,
        header.get_number("TriggerTime"),
        header.get_number("NumberOfTemporalPositions"),
    ]


def _count_skipped_numbers(steps: Floats) -> Ints | None:
    """Return the skipped counts, if `steps` are all multiples of the smallest positive one."""
    if not (steps >= 0).all() or np.mean(steps > 0) <= 0.5:
        return None
    multiples = steps / steps[steps > 0].min()
    return None if (multiples % 1).any() else _count_skipped_periods(multiples)


def _count_skipped_periods(periods: Floats) -> Ints | None:
    """Return the skipped counts, if `periods` are near integers and at least a third are 1."""
    nearest = periods.round()
    is_regular = (np.abs(periods - nearest) < 0.1) & (nearest >= 0) & (nearest < _MAX_GAP)
    if not is_regular.all() or np.mean(np.abs(periods - 1) < 0.01) < 1 / 3:
        return None
    return np.maximum(nearest - 1, 0).astype(int)
