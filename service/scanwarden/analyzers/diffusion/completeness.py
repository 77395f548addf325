"""Finds the images and volumes that a diffusion series in DICOM lacks."""

import numpy as np

from scanwarden.analyzers.diffusion.volumes import ABSENT, Volumes
from scanwarden.imaging.diffusion import read_stated_direction_count
from scanwarden.imaging.files import read_header
from scanwarden.imaging.header import Header
from scanwarden.imaging.stack import Slice, Stack

_MAX_DERIVED_MAPS = 2


def describe_missing_images(volumes: Volumes, stack: Stack, header: Header) -> str | None:
    """Return the sentence that says what `stack` lacks, or None if it seems complete."""
    volume_count, slice_count = volumes.sources.shape
    if missing := int((volumes.sources == ABSENT).sum()):
        return (
            f"The series lacks {missing} of the images that {slice_count} slices of "
            f"{volume_count} diffusion volumes need."
        )
    direction_count = volumes.scheme.direction_count if volumes.scheme else 0
    # Interleaving with another stack of the series can leave gaps in the numbers of one slice.
    skipped = {_count_skipped_volumes(stack, stack.slices[end]) for end in (0, -1)}
    missing = skipped.pop() if len(skipped) == 1 else 0
    if missing := missing or _count_missing_end_volumes(stack, direction_count):
        total = volume_count + missing
        return f"By its instance numbers, the series lacks {missing} of {total} volumes."
    if not direction_count:
        return None
    # A multi-shell table may have unweighted and repeated rows, which the stated count includes.
    if (stated := read_stated_direction_count(header) or 0) >= volume_count:
        return (
            f"The series has {direction_count} of the {stated} directions that its header states."
        )
    if direction_count == 2:
        return "The series has 2 diffusion directions, and a trace image needs 3."
    return None


def _read_instance_numbers(stack: Stack, item: Slice) -> list[float]:
    headers = (read_header(stack.root / image.path) for image in item.images)
    return sorted(header.get_number("InstanceNumber") or 0 for header in headers)


def _count_missing_end_volumes(stack: Stack, direction_count: int) -> int:
    """Count the unused numbers before the first mosaic, or between the images of two slices."""
    items = stack.slices[:3]
    count = len(items[0].images)
    paths = {image.path for item in items for image in item.images}
    if count < 2 or {len(item.images) for item in items} != {len(paths) / len(items)}:
        return 0
    numbers = np.array([_read_instance_numbers(stack, item) for item in items])
    if (np.diff(numbers) != 1).any():
        return 0
    if not stack.plane:
        return max(int(numbers[0, 0]) - 1, 0)
    gaps = set(np.abs(np.diff(numbers[:, 0])) - count)
    gap = int(gaps.pop()) if len(gaps) == 1 else 0
    # Philips may reserve a number for each direction of b=0 too.
    is_reserved = abs(gap - direction_count) <= 1
    # A shorter gap may hold derived maps, and a longer one phase images or another slice.
    return gap if _MAX_DERIVED_MAPS < gap < count and not is_reserved else 0


def _count_skipped_volumes(stack: Stack, item: Slice) -> int:
    """Within a slice, instance numbers have a constant step, whichever index varies first."""
    if len({image.path for image in item.images}) < max(len(item.images), 3):
        return 0
    steps = np.diff(_read_instance_numbers(stack, item))
    if not steps.min():
        return 0
    multiples = steps / steps.min()
    # Regularly spaced gaps hold the images of another stack, such as phase images.
    gaps = np.flatnonzero(multiples > 1)
    is_periodic = len(gaps) > 1 and len({gaps[0] + 1, *np.diff(gaps), len(steps) - gaps[-1]}) == 1
    is_regular = not (multiples % 1).any() and np.median(multiples) <= 1.5 and not is_periodic
    return int((multiples - 1).sum()) if is_regular else 0
