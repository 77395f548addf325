"""Finds slices that hold several images for another reason than a time series."""

from collections.abc import Iterator

from scanwarden.imaging.files import read_header
from scanwarden.imaging.instance import Layout
from scanwarden.imaging.stack import Image, Stack

# A radiographer does not replace one cine slice so often.
_MIN_REPLACED_ACQUISITIONS = 4
_MIN_UNTIMED_IMAGES = 5
_LOCATION_KEYWORDS = ("SliceLocation", "InStackPositionNumber")
_TIMING_KEYWORDS = (
    *("AcquisitionNumber", "TemporalPositionIdentifier", "TriggerTime"),
    *("InversionTime", "RepetitionTime", "FlipAngle", "DiffusionBValue"),
)
_IDENTITY_KEYWORDS = ("InstanceNumber", "AcquisitionTime", "AcquisitionDateTime", *_TIMING_KEYWORDS)


def has_collapsed_positions(stack: Stack, layout: Layout) -> bool:
    """Return whether the only slice of `stack` is several slices that were given one position."""
    (only_slice,) = stack.slices
    images = only_slice.images
    # The slices of a cine at one position were taken for repeats.
    count = len(stack.duplicates) - len(stack.presumed_copies) if stack.is_cine else len(images)
    if count <= 2:
        return False
    if layout.is_3d or only_slice.position == (0, 0, 0):
        return True
    if stack.is_cine:
        return count >= _MIN_REPLACED_ACQUISITIONS * len(images)
    headers = [read_header(stack.root / image.path, image.index) for image in images[:3]]
    for keyword in _LOCATION_KEYWORDS:
        locations = [x for header in headers if (x := header.get_number(keyword)) is not None]
        if locations and max(locations) - min(locations) >= min(layout.thickness or 1, 2) / 2:
            return True
    # The images of a time series differ in their timing. Echo-planar ones may do so in private.
    timings = {tuple(map(header.get_number, _TIMING_KEYWORDS)) for header in headers}
    is_numbered = headers[0].get_number("AcquisitionNumber") is not None
    is_untimed = is_numbered and len(timings) < len(headers) and not layout.is_echo_planar
    return is_untimed and count >= _MIN_UNTIMED_IMAGES


def check_repeated_headers(stack: Stack) -> Iterator[str]:
    """Yield a sentence if every slice of `stack` has different images with one header."""

    def read_identity(image: Image) -> list[str | None]:
        header = read_header(stack.root / image.path, image.index)
        return [*map(header.get_text, _IDENTITY_KEYWORDS), str(image.index), str(image.diffusion)]

    # With fewer slices affected, the stack is incomplete.
    if min(len(item.images) for item in stack.slices) < 2 or not stack.plane:
        return
    first, second = map(read_identity, stack.slices[0].images[:2])
    if first[0] and first == second:
        yield (
            "Different images have the same position, InstanceNumber and timing, so the series "
            "holds two versions that cannot be separated."
        )
