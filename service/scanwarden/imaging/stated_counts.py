"""Compares a stack with the numbers of slices and time points that its header states.

ImagesInAcquisition is not used: it may count planned images, or those of other series.
"""

import re
from dataclasses import dataclass

from scanwarden.imaging.completeness import Grid, is_localizer
from scanwarden.imaging.files import read_header
from scanwarden.imaging.header import Header
from scanwarden.imaging.image_type import PHILIPS_CREATOR
from scanwarden.imaging.stack import Slice, Stack

_SIEMENS_PROTOCOLS = ((0x0029, "SIEMENS CSA HEADER", 0x20), (0x0021, "SIEMENS MR SDS 01", 0x19))


@dataclass(frozen=True, kw_only=True)
class SliceCounts:
    """The stated number of slices, and the number from the first slice to the last."""

    stated: int
    spanned: int
    # It lacks slices at both ends: a selection, where an interrupted transfer would keep one end.
    is_excerpt: bool

    @property
    def is_short(self) -> bool:
        """Whether slices are missing from an end of the stack."""
        return self.spanned < self.stated


def count_slices(stack: Stack, grid: Grid, header: Header) -> SliceCounts | None:
    """Return the slice counts of `stack`, or None if `header` has none that applies to it."""
    layout = stack.layout
    if not (layout and layout.plane) or layout.is_derived or is_localizer(stack):
        return None
    stated = read_slice_count(header, is_3d=layout.is_3d)
    # A count covers every plane of a series. A scanner may store each 2D slice as a series.
    is_split = len(stack.slices) == 1 and not layout.is_3d and stated != 1
    spanned = len(stack.slices) + grid.missing_slices
    if not stated or is_split:
        return None
    # Most of a 3D slab is no separate plane: the orientation of its other slices is damaged.
    if stack.planes_in_series > 1 and not (layout.is_3d and 2 * spanned > stated):
        return None
    numbers = [_read_slice_number(stack, stack.slices[end]) for end in (0, -1) if spanned < stated]
    # Instance numbers continue through the volumes of a series.
    is_excerpt = not stack.is_cine and all(number % stated > 1 for number in numbers)
    return SliceCounts(stated=stated, spanned=spanned, is_excerpt=is_excerpt and bool(numbers))


def read_time_point_count(stack: Stack, header: Header) -> int | None:
    """Return the stated number of time points of a time series, or None."""
    # A scanner may store each time point as a series. In a diffusion series, the count may
    # include the directions that a trace image combines.
    is_series = max(len(item.images) for item in stack.slices) > 1 and not stack.is_cine
    is_diffusion = any(image.diffusion and image.diffusion.b_value for image in stack.images)
    count = header.get_positive_number("NumberOfTemporalPositions")
    return int(count) if count and is_series and not is_diffusion else None


def read_slice_count(header: Header, *, is_3d: bool) -> int | None:
    """Return the number of slices that the private attributes of `header` state."""
    if count := header.get_private_number(0x2001, PHILIPS_CREATOR, 0x18):
        return int(count)
    if count := header.get_private_number(0x0021, "GEMS_RELA_01", 0x4F):
        # LocationsInAcquisition of a 3D scan may include the discarded outer slices.
        return int(min(count, header.get_private_number(0x0025, "GEMS_SERS_01", 0x07) or count))
    protocol = read_siemens_protocol(header)
    slab_count = parse_protocol_count(protocol, "sSliceArray.lSize")
    if not is_3d:
        return slab_count
    # Several slabs may overlap.
    return parse_protocol_count(protocol, "sKSpace.lImagesPerSlab") if slab_count == 1 else None


def read_siemens_protocol(header: Header) -> bytes:
    """Return the text of the Siemens measurement protocol, or b"" if there is none."""
    values = (x for block in _SIEMENS_PROTOCOLS for x in header.get_private_values(*block))
    return next((value for value in values if isinstance(value, bytes)), b"")


def parse_protocol_count(protocol: bytes, name: str) -> int | None:
    """Return the integer parameter `name` of a Siemens `protocol`."""
    match = re.search(re.escape(name.encode()) + rb"\s*=\s*(?:0x)?(\d{1,6})", protocol)
    return int(match[1]) if match else None


def _read_slice_number(stack: Stack, item: Slice) -> float:
    image = item.images[0]
    header = read_header(stack.root / image.path, image.index)
    return (
        header.get_private_number(0x2001, PHILIPS_CREATOR, 0x0A)
        or header.get_number("InStackPositionNumber")
        or header.get_number("InstanceNumber")
        or 0
    )
