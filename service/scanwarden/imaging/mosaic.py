"""Splits a Siemens mosaic or a UIH grid, which tiles a volume in one image, into its slices."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from pydicom import Dataset

from scanwarden.imaging.conversion import decode_image
from scanwarden.imaging.header import Header
from scanwarden.imaging.siemens_csa import read_csa
from scanwarden.imaging.stack import Stack
from scanwarden.utils.arrays import Floats

_UIH_BLOCK = (0x0065, "Image Private Header")
_MIN_TILE_SIZE = 8


@dataclass(frozen=True, kw_only=True)
class Tiling:
    """The matrix and the number of the slices in a tiled image."""

    rows: int
    columns: int
    slice_count: int


def is_tiled(header: Header) -> bool:
    """Return whether the image is a Siemens mosaic or a UIH grid."""
    return not {"MOSAIC", "VFRAME"}.isdisjoint(header.get_codes("ImageType"))


def find_tiling(header: Header, load_pixels: Callable[[], Floats] | None = None) -> Tiling | None:
    """Return the tiling of an image, or None if it is not tiled or its tiling is unknown.

    `load_pixels` returns the image (row, column). It is called only if no private element states
    the slice count.
    """
    if not is_tiled(header):
        return None
    if count := _read_slice_count(header):
        across = math.ceil(math.sqrt(count))
        down = math.ceil(count / across) if _is_uih_grid(header) else across
        rows, columns = (
            _divide_attribute(header, *pair) for pair in (("Rows", down), ("Columns", across))
        )
        if min(rows, columns) >= _MIN_TILE_SIZE:
            return Tiling(rows=rows, columns=columns, slice_count=count)
    return _infer_tiling(header, load_pixels()) if load_pixels else None


def find_stack_tiling(stack: Stack, header: Header) -> Tiling | None:
    """Return the tiling of `stack`, whose first image has `header`."""
    try:
        return find_tiling(header, lambda: decode_image(stack, stack.slices[0].images[0]))
    except Exception:  # each decoder raises its own exception types
        return None


def split_tiles(image: Floats, rows: int, columns: int) -> Floats:
    """Return every tile (tile, row, column) of `image`, in reading order."""
    tiles = image.reshape(-1, rows, image.shape[1] // columns, columns)
    return tiles.swapaxes(1, 2).reshape(-1, rows, columns)


def compute_tile_affine(header: Header, tiling: Tiling) -> Floats:
    """Return the affine from (column, row, tile) to RAS millimetres."""
    cosines = _read_vector(header, "ImageOrientationPatient", (1, 0, 0, 0, 1, 0)).reshape(2, 3)
    spacing = np.abs(_read_vector(header, "PixelSpacing", (1, 1)))[::-1]
    affine = np.eye(4)
    affine[:3, :2] = cosines.T * spacing
    positions = _read_uih_positions(header)
    if len(positions) > 1:
        affine[:3, 2:] = np.transpose([positions[1] - positions[0], positions[0]])
    else:
        distances = map(header.get_positive_number, ("SpacingBetweenSlices", "SliceThickness"))
        affine[:3, 2] = _find_slice_direction(header, cosines) * next(filter(None, distances), 1)
        # Siemens states the corner of an image of the mosaic's size, centred on the first slice.
        size = [header.get_number(keyword) or 0 for keyword in ("Columns", "Rows")]
        margins = np.subtract(size, (tiling.columns, tiling.rows)) / 2
        corner = _read_vector(header, "ImagePositionPatient", (0, 0, 0))
        affine[:3, 3] = corner + affine[:3, :2] @ margins
    affine[:2] *= -1
    return affine if abs(np.linalg.det(affine)) > 1e-6 else np.eye(4)


def _is_uih_grid(header: Header) -> bool:
    return "VFRAME" in header.get_codes("ImageType")


def _read_slice_count(header: Header) -> int | None:
    count = (
        header.get_private_number(0x0019, "SIEMENS MR HEADER", 0x0A)
        or header.get_private_number(*_UIH_BLOCK, 0x50)
        or next(iter(read_csa(header).get("NumberOfImagesInMosaic", ())), None)
    )
    return int(count) if isinstance(count, int | float) and 1 <= count < math.inf else None


def _divide_attribute(header: Header, keyword: str, divisor: int) -> int:
    """Return the attribute `keyword` over `divisor`, or 0 if there is a remainder."""
    quotient, remainder = divmod(int(header.get_number(keyword) or 0), divisor)
    return 0 if remainder else quotient


def _infer_tiling(header: Header, image: Floats) -> Tiling | None:
    matrix = header.get_numbers("AcquisitionMatrix")
    if len(matrix) != 4 or max(matrix[:2]) < _MIN_TILE_SIZE or image.ndim != 2:
        return None
    # Only the frequency-encoding size is the tile's: the phase resolution may be reduced.
    axis, size = (1, int(matrix[0])) if matrix[0] else (0, int(matrix[1]))
    shapes = []
    for interpolation in (1, 1.5, 2):
        count = image.shape[axis] / (size * interpolation)
        # A UIH grid may have one row of tiles fewer than it has columns.
        is_uih = _is_uih_grid(header)
        other_counts = (count, count - 1 if axis else count + 1) if is_uih else (count,)
        for other in other_counts:
            counts = np.array((other, count) if axis else (count, other))
            if counts.min() >= 1 and not (counts % 1).any() and not (image.shape % counts).any():
                shapes.append((image.shape // counts).astype(int).tolist())
    shapes = [shape for shape in shapes if min(shape) >= _MIN_TILE_SIZE]
    if not shapes:
        return None
    rows, columns = max(shapes, key=lambda shape: _correlate_tiles(split_tiles(image, *shape)))
    has_data = np.ptp(tiles := split_tiles(image, rows, columns), axis=(1, 2)) > 0
    slice_count = len(tiles) - int(has_data[::-1].argmax())
    return Tiling(rows=rows, columns=columns, slice_count=slice_count)


def _correlate_tiles(tiles: Floats) -> float:
    """Return the correlation of consecutive `tiles`, which is high only for the true tile size."""
    centred = tiles - tiles.mean(axis=(1, 2), keepdims=True)
    first, second = centred[:-1].ravel(), centred[1:].ravel()
    return float(first @ second / max(np.linalg.norm(first) * np.linalg.norm(second), 1e-20))


def _read_vector(header: Header, keyword: str, default: tuple[float, ...]) -> Floats:
    numbers = header.get_numbers(keyword)
    return np.array(numbers if len(numbers) == len(default) else default, dtype=float)


def _read_uih_positions(header: Header) -> list[Floats]:
    items = header.get_private_values(*_UIH_BLOCK, 0x51)[:2]
    frames = (Header(item) for item in items if isinstance(item, Dataset))
    positions = (frame.get_numbers("ImagePositionPatient") for frame in frames)
    return [np.array(position) for position in positions if len(position) == 3]


def _find_slice_direction(header: Header, cosines: Floats) -> Floats:
    normal: Floats = np.cross(*cosines)
    stated = read_csa(header).get("SliceNormalVector", [])
    if len(stated) == 3 and all(isinstance(value, float) for value in stated):
        return -normal if normal @ stated < 0 else normal
    # By default, Siemens numbers slices towards the patient's left, back or head.
    return -normal if normal[np.abs(normal).argmax()] < 0 else normal
