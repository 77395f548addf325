"""Decodes every image of a scan into a grid of volumes and slices."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import nibabel
import numpy as np

from scanwarden.errors import InputError
from scanwarden.imaging.completeness import Grid
from scanwarden.imaging.conversion import compute_affine, decode_slices
from scanwarden.imaging.diffusion_tables import find_table_paths
from scanwarden.imaging.files import read_header
from scanwarden.imaging.header import Header
from scanwarden.imaging.instance import Layout
from scanwarden.imaging.mosaic import Tiling, compute_tile_affine, find_stack_tiling, split_tiles
from scanwarden.imaging.nifti import load_volumes
from scanwarden.imaging.stack import Image, Stack, UnreadableFile
from scanwarden.imaging.volume import MAX_CINE_PIXELS, check_voxel_count
from scanwarden.imaging.volume_files import open_image
from scanwarden.utils.arrays import Bools, Floats

_MIN_KEPT_VOLUMES = 10


@dataclass(frozen=True, kw_only=True)
class ImageSeries:
    """The images of a scan, with volumes in acquisition order and mosaics split into slices."""

    pixels: Floats  # (volume, slice, row, column); zero where an image is absent
    is_present: Bools  # (volume, slice)
    affine: Floats  # (4, 4), from (column, row, slice) to RAS millimetres
    images: dict[tuple[int, int], Image]  # by (volume, slice); empty for a volume file
    omitted_volume_count: int = 0  # the last volumes of a BOLD run that exceeds the pixel limit

    @property
    def spacing(self) -> Floats:
        """Millimetres between columns, rows and slices, (3,)."""
        spacing: Floats = np.linalg.norm(self.affine[:3, :3], axis=0)
        return spacing


def load_series(path: Path) -> ImageSeries:
    """Load the 2D, 3D or 4D volume file at `path`. Raises `InputError`."""
    with open_image(path) as image:
        is_run = isinstance(image, nibabel.Nifti1Pair) and image.ndim == 4
        volume_count, volume_size = image.shape[-1], math.prod(image.shape[:3])
    is_run = is_run and not find_table_paths(path)
    kept_count = _count_kept_volumes(volume_count, volume_size) if is_run else None
    pixels, affine = load_volumes(path, kept_count)
    is_present = np.ones(pixels.shape[:2], dtype=bool)
    return ImageSeries(
        pixels=pixels,
        is_present=is_present,
        affine=affine,
        images={},
        omitted_volume_count=volume_count - kept_count if kept_count else 0,
    )


def convert_series(stack: Stack, grid: Grid) -> tuple[ImageSeries | None, list[UnreadableFile]]:
    """Return the images of `stack`, or None if none can be decoded, and the undecodable files."""
    if (layout := stack.layout) is None:
        raise InputError("it has no images")
    volume_count = max((len(item.images) for item in stack.slices), default=0)
    volume_size = layout.rows * layout.columns * (len(stack.slices) + grid.missing_slices)
    kept_count = _count_kept_volumes(volume_count, volume_size) if layout.is_echo_planar else None
    encodings = (image.diffusion for item in stack.slices for image in item.images)
    if not kept_count or any(encoding and encoding.b_value > 0 for encoding in encodings):
        return _convert_all_images(stack, layout, grid)
    slices = tuple(x.model_copy(update={"images": x.images[:kept_count]}) for x in stack.slices)
    series, errors = _convert_all_images(stack.model_copy(update={"slices": slices}), layout, grid)
    return series and replace(series, omitted_volume_count=volume_count - kept_count), errors


def _count_kept_volumes(volume_count: int, volume_size: int) -> int | None:
    """Return how many volumes of a run over the pixel limit fit, as multiband runs often are."""
    kept_count = MAX_CINE_PIXELS // max(volume_size, 1)
    return kept_count if _MIN_KEPT_VOLUMES <= kept_count < volume_count else None


def _convert_all_images(
    stack: Stack, layout: Layout, grid: Grid
) -> tuple[ImageSeries | None, list[UnreadableFile]]:
    if not stack.plane and stack.slices:
        image = stack.slices[0].images[0]
        header = read_header(stack.root / image.path, image.index)
        if tiling := find_stack_tiling(stack, header):
            return _convert_tiled_series(stack, layout, header, tiling)
    # The space between two planned slabs holds no missing slice.
    indices = grid.slice_indices.tolist() if grid.missing_slices else range(len(stack.slices))
    images = {
        (volume_index, slice_index): image
        for slice_index, item in zip(indices, stack.slices, strict=True)
        for volume_index, image in enumerate(item.images)
    }
    counts = (max(len(item.images) for item in stack.slices), indices[-1] + 1)
    by_index = {volume * counts[1] + index: image for (volume, index), image in images.items()}
    pixels, filled, undecodable = _decode_images(stack, layout, by_index, math.prod(counts))
    if not filled.any():
        return None, undecodable
    affine: Floats = np.eye(4)
    if stack.plane:
        affine = compute_affine(stack, stack.plane, counts[1] - 1, grid.spacing_mm)
    pixels, is_present = pixels.reshape(*counts, *pixels.shape[1:]), filled.reshape(counts)
    series = ImageSeries(pixels=pixels, is_present=is_present, affine=affine, images=images)
    return series, undecodable


def _convert_tiled_series(
    stack: Stack, layout: Layout, header: Header, tiling: Tiling
) -> tuple[ImageSeries | None, list[UnreadableFile]]:
    mosaics = dict(enumerate(image for item in stack.slices for image in item.images))
    decoded, filled, undecodable = _decode_images(stack, layout, mosaics, len(mosaics))
    if not filled.any():
        return None, undecodable
    shape = (len(mosaics), tiling.slice_count, tiling.rows, tiling.columns)
    # Reuses the buffer: a volume is no larger than its mosaic, so it overwrites no later one.
    pixels = decoded.reshape(-1)[: math.prod(shape)].reshape(shape)
    for index, mosaic in enumerate(decoded):
        pixels[index] = split_tiles(mosaic, tiling.rows, tiling.columns)[: tiling.slice_count]
    series = ImageSeries(
        pixels=pixels,
        is_present=np.repeat(filled[:, None], tiling.slice_count, axis=1),
        affine=compute_tile_affine(header, tiling),
        images={(volume, index): mosaics[volume] for volume, index in np.ndindex(shape[:2])},
    )
    return series, undecodable


def _decode_images(
    stack: Stack, layout: Layout, images: Mapping[int, Image], count: int
) -> tuple[Floats, Bools, list[UnreadableFile]]:
    shape = (count, layout.rows, layout.columns)
    check_voxel_count(shape, MAX_CINE_PIXELS)
    pixels = np.zeros(shape, dtype=np.float32)
    return pixels, *decode_slices(pixels, images, stack)
