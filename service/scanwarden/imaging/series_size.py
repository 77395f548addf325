"""Proves from its headers that a series has all its images, so that its analysis need not wait.

A count that is too high only causes the usual wait. One that is too low would give a verdict on a
part of the series, so any dimension other than slices and cardiac phases rules the proof out.
"""

from collections.abc import Sequence

from scanwarden.imaging.completeness import find_grid, is_localizer
from scanwarden.imaging.header import Header
from scanwarden.imaging.image_type import PHILIPS_CREATOR
from scanwarden.imaging.reading import read_equipment, read_phase_count
from scanwarden.imaging.stack import Stack
from scanwarden.imaging.stated_counts import (
    parse_protocol_count,
    read_siemens_protocol,
    read_slice_count,
)

# Fewer slices are typical of a parameter map's source images, and of one breath-hold of a cine.
_MIN_SLICES = 4
_MULTI_VOLUME_TYPES = frozenset(("DIFFUSION", "ASL", "PERFUSION"))
# The numbers of echoes, dynamics, b-values, gradient orientations and label types.
_PHILIPS_DIMENSIONS = (
    *((0x2001, PHILIPS_CREATOR, offset) for offset in (0x14, 0x81)),
    *((0x2005, "Philips MR Imaging DD 005", offset) for offset in (0x14, 0x15, 0x28)),
)
_GE_IMAGES_IN_SERIES = (0x0025, "GEMS_SERS_01", 0x07)
_SIEMENS_NOT_TRIGGERED = 1


def read_image_count(header: Header) -> int | None:
    """Return the number of frames in the series, if `header` states it beyond doubt."""
    phase_count = int(read_phase_count(header) or 1)
    if _may_have_more_volumes(header, phase_count):
        return None
    is_3d = header.get_codes("MRAcquisitionType") == ("3D",)
    count = (read_slice_count(header, is_3d=is_3d) or 0) * phase_count
    total = int(header.get_positive_number("ImagesInAcquisition") or 0)
    if read_equipment(header).vendor == "GE":
        # GE counts all echoes and volumes in `total`, and states them nowhere else.
        in_series = int(header.get_private_number(*_GE_IMAGES_IN_SERIES) or 0)
        return max(count, total, in_series) if total else None
    return max(count, total) if count else None


def _may_have_more_volumes(header: Header, phase_count: int) -> bool:
    protocol = read_siemens_protocol(header)
    repetitions, echoes, trigger = (
        parse_protocol_count(protocol, name) or 0
        for name in ("lRepetitions", "lContrasts", "sPhysioImaging.lSignal1")
    )
    return (
        not _MULTI_VOLUME_TYPES.isdisjoint(header.get_codes("ImageType"))
        or (header.get_number("NumberOfTemporalPositions") or 1) not in (1, phase_count)
        or any((header.get_private_number(*tag) or 0) > 1 for tag in _PHILIPS_DIMENSIONS)
        or repetitions > 0
        or echoes > 1
        or (trigger > _SIEMENS_NOT_TRIGGERED and phase_count == 1)
    )


def is_whole_series(stacks: Sequence[Stack], image_count: int) -> bool:
    """Return whether `stacks` are one intact, regular stack with the stated `image_count`."""
    if len(stacks) != 1:
        return False
    (stack,) = stacks
    layout, images = stack.layout, stack.images
    if not (layout and layout.plane) or layout.is_derived or layout.is_echo_planar:
        return False
    return (
        len(images) == image_count
        and len(stack.slices) >= _MIN_SLICES
        and not (stack.damaged or stack.awaits_study or is_localizer(stack))
        and all(len(item.images) == (item.stated_phases or 1) for item in stack.slices)
        and not find_grid(stack).has_gaps
    )
