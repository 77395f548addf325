"""Decodes a stack's pixels into a volume or a cine."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from pydicom.pixels.decoders.base import get_decoder
from pydicom.uid import UID

from scanwarden.errors import InputError
from scanwarden.imaging.cine_grid import Cine, check_cine_size
from scanwarden.imaging.completeness import Grid, compute_slice_depths
from scanwarden.imaging.files import read_pixel_bytes
from scanwarden.imaging.instance import PixelData, Plane
from scanwarden.imaging.stack import Image, Slice, Stack, UnreadableFile, compute_normal
from scanwarden.imaging.volume import MAX_CINE_PIXELS, Volume, check_voxel_count
from scanwarden.utils.arrays import Bools, Floats

# About a minute of decoding for a compressed series.
MAX_VERIFIED_PIXELS = 2_000_000_000
_FULL_RANGE_FRACTION = 0.97
_LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])


# Returns the pixels (time point, slice, row, column) of a stack without gaps, to be shared with
# their other users, or None.
type DecodedPixels = Callable[[], Floats | None]


def convert_volume(
    stack: Stack, grid: Grid, get_decoded: DecodedPixels = lambda: None
) -> tuple[Volume | None, list[UnreadableFile]]:
    """Return the first time point as a (column, row, slice) volume, and the undecodable files.

    A missing or damaged slice gets its nearest neighbor's pixels. That suffices for routing, but
    must never be measured. The volume is None if no slice can be decoded.
    """
    if stack.layout is None or stack.plane is None:
        raise InputError("its images have no position")
    shape = (int(grid.slice_indices[-1]) + 1, stack.layout.rows, stack.layout.columns)
    check_voxel_count(shape)
    affine = compute_affine(stack, stack.plane, shape[0] - 1, grid.spacing_mm)
    if (decoded := get_decoded()) is not None and decoded.shape[1:] == shape:
        return Volume(voxels=decoded[0].T, affine=affine), []
    voxels = np.empty(shape, dtype=np.float32)
    images = dict(zip(grid.slice_indices, (item.images[0] for item in stack.slices), strict=True))
    filled, undecodable = decode_slices(voxels, images, stack)
    if not filled.any():
        return None, undecodable
    present = np.flatnonzero(filled)
    for index in np.flatnonzero(~filled):
        voxels[index] = voxels[present[np.abs(present - index).argmin()]]
    return Volume(voxels=voxels.T, affine=affine), undecodable


def convert_cine(
    stack: Stack, grid: Grid, get_decoded: DecodedPixels = lambda: None
) -> tuple[Cine | None, list[UnreadableFile]]:
    """Return the cine of a `stack` without gaps, or None and the undecodable files."""
    if stack.layout is None or stack.plane is None:
        raise InputError("its images have no position")
    phases = align_phases(stack.slices)
    check_cine_size(len(stack.slices), len(phases))
    shape = (len(phases), len(stack.slices), stack.layout.rows, stack.layout.columns)
    check_voxel_count(shape, MAX_CINE_PIXELS)
    pixels = get_decoded()
    if pixels is None or pixels.shape != shape:
        pixels = np.empty(shape, dtype=np.float32)
        images = dict(enumerate(image for phase in phases for image in phase))
        if undecodable := decode_slices(pixels.reshape(-1, *shape[2:]), images, stack)[1]:
            return None, undecodable
    cine = Cine(
        pixels=pixels.swapaxes(2, 3),
        spacing=np.array([stack.plane.column_spacing, stack.plane.row_spacing]),
        depths=compute_slice_depths(stack, stack.plane),
        affine=compute_affine(stack, stack.plane, shape[1] - 1, grid.spacing_mm),
        trigger_times=np.array([_get_trigger_times(phase) for phase in phases]),
    )
    return cine, []


def align_phases(slices: Sequence[Slice]) -> list[tuple[Image, ...]]:
    """Return each phase's images. A slice with extra phases contributes the nearest in time."""
    expected = _get_trigger_times(min((item.images for item in slices), key=len))
    columns = []
    for images in (item.images for item in slices):
        nearest = np.abs(np.subtract.outer(expected, _get_trigger_times(images))).argmin(axis=1)
        columns.append(images if len(images) == len(expected) else [images[i] for i in nearest])
    return list(zip(*columns, strict=True))


def _get_trigger_times(images: Sequence[Image]) -> Floats:
    return np.array([image.trigger_time or 0.0 for image in images])


def decode_slices(
    pixels: Floats, images: Mapping[int, Image], stack: Stack
) -> tuple[Bools, list[UnreadableFile]]:
    """Fill `pixels` (slice, row, column). Return the mask of filled slices, and the errors."""
    filled = np.zeros(len(pixels), dtype=bool)

    def store_frame(index: int, frame: Floats) -> None:
        pixels[index], filled[index] = frame.mean(axis=2) if frame.ndim == 3 else frame, True

    undecodable = _visit_images(images, stack, store_frame)
    failed_paths = {file.path for file in undecodable}
    filled[[index for index, image in images.items() if image.path in failed_paths]] = False
    return filled, undecodable


def verify_pixels(stack: Stack) -> list[UnreadableFile]:
    """Decode the images of `stack` one at a time, and return the errors.

    Past `MAX_VERIFIED_PIXELS`, only the first image is decoded.
    """
    images = stack.images[:1] if explain_unverified_pixels(stack) else stack.images
    return _visit_images(dict(enumerate(images)), stack, lambda *_: None)


def explain_unverified_pixels(stack: Stack) -> str | None:
    """Return why `verify_pixels` does not decode every image of `stack`, or None if it does."""
    image_size = stack.layout.rows * stack.layout.columns if stack.layout else 0
    if len(stack.images) * image_size <= MAX_VERIFIED_PIXELS:
        return None
    return f"the scan is too large: it has more than the limit of {MAX_VERIFIED_PIXELS:,} pixels"


def count_unequal_copies(stack: Stack) -> int:
    """Return how many of the presumed copies in `stack` decode to other pixels than the original.

    A lossy or undecodable copy is not counted.
    """
    encodings, count = {member.path: member.pixels for member in stack.members}, 0
    for copy in stack.presumed_copies if not explain_unverified_pixels(stack) else ():
        if copy.pixels and copy.pixels.lossy_evidence:
            continue
        with suppress(Exception):  # each decoder raises its own exception types
            pairs = (copy.image, copy.pixels), (copy.original, encodings[copy.original.path])
            first, second = (next(decode_frames(stack.root / i.path, e, [i])) for i, e in pairs)
            count += not np.array_equal(first, second)
    return count


def _visit_images(
    images: Mapping[int, Image], stack: Stack, visit: Callable[[int, Floats], None]
) -> list[UnreadableFile]:
    """Pass each key of `images` and its pixels to `visit`. Return the undecodable files."""
    damaged_paths = {damage.path for damage in stack.damaged}
    by_file: dict[str, list[int]] = defaultdict(list)
    for index, image in images.items():
        if image.path not in damaged_paths:
            by_file[image.path].append(index)
    encodings = {member.path: member.pixels for member in stack.members}
    undecodable = []
    for path, indices in by_file.items():
        try:
            frames = decode_frames(stack.root / path, encodings[path], [images[i] for i in indices])
            for index, frame in zip(indices, frames, strict=True):
                visit(index, frame)
        except Exception as error:  # each decoder raises its own exception types
            cause = _describe_decode_error(error, encodings[path])
            undecodable.append(UnreadableFile(path=path, cause=cause))
    return undecodable


def decode_image(stack: Stack, image: Image) -> Floats:
    """Return the rescaled pixels (row, column) of one `image` of `stack`."""
    encoding = next(member.pixels for member in stack.members if member.path == image.path)
    return next(decode_frames(stack.root / image.path, encoding, [image]))


def decode_frames(
    path: Path, encoding: PixelData | None, images: Sequence[Image]
) -> Iterator[Floats]:
    """Yield the rescaled pixels (row, column) of `images` in `path`, with 0 for non-finite ones."""
    if encoding is None:
        raise InputError("there is none")
    options = encoding.options
    check_voxel_count((int(options.get("rows", 0)), int(options.get("columns", 0))))
    frames = get_decoder(UID(encoding.syntax)).iter_array(
        read_pixel_bytes(path, encoding),
        indices=[image.index for image in images],
        **options,  # type: ignore[arg-type]
    )
    for image, (pixels, _) in zip(images, frames, strict=True):
        is_inverted = options["photometric_interpretation"] == "MONOCHROME1"
        values = _invert_monochrome1(pixels, encoding) if is_inverted else pixels
        scaled = values * np.float32(image.slope) + np.float32(image.intercept)
        yield np.where(np.isfinite(scaled), scaled, 0)


def _invert_monochrome1(pixels: Floats, encoding: PixelData) -> Floats:
    """Return the MONOCHROME2 values. A writer inverts about the range top or the maximum."""
    options = encoding.options
    bit_count = int(options.get("bits_stored", 16)) - int(options.get("pixel_representation", 0))
    values: Floats = pixels.astype(np.float32)
    range_top, data_top = np.float32(2.0**bit_count - 1), values.max()
    is_full_range = _FULL_RANGE_FRACTION * range_top <= data_top <= range_top
    return (range_top if is_full_range else data_top) - values


def _describe_decode_error(error: Exception, encoding: PixelData | None) -> str:
    syntax = UID(encoding.syntax if encoding else "")
    if isinstance(error, OSError) and error.strerror:  # its text has the path
        return f"it cannot be opened ({error.strerror})"
    if isinstance(error, InputError):
        detail = str(error)
    elif not _has_decoder(syntax):
        detail = f"scanwarden has no decoder for {syntax.name}"
    elif isinstance(error, RuntimeError):  # pydicom lists the error of each plugin
        detail = f"the decoder for {syntax.name} rejects it as corrupt or unsupported"
    else:
        detail = " ".join(str(error).split())[:200] or type(error).__name__
    return f"its pixel data cannot be decoded ({detail})"


def _has_decoder(syntax: UID) -> bool:
    try:
        return get_decoder(syntax).is_available
    except NotImplementedError:
        return False


def compute_affine(stack: Stack, plane: Plane, step_count: int, spacing: float) -> Floats:
    """Return the affine from (column, row, slice) to RAS, for `step_count` + 1 slices."""
    first, last = (np.array(stack.slices[end].position) for end in (0, -1))
    affine = np.eye(4)
    affine[:3, 0] = np.multiply(plane.along_row, plane.column_spacing)
    affine[:3, 1] = np.multiply(plane.along_column, plane.row_spacing)
    affine[:3, 2] = (last - first) / step_count if step_count else compute_normal(plane) * spacing
    affine[:3, 3] = first
    return _LPS_TO_RAS @ affine
