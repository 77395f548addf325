"""Renders one image of a stack, with its deviations or contours overlaid."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from scanwarden.errors import InputError
from scanwarden.imaging.conversion import align_phases, decode_image
from scanwarden.imaging.nifti import open_voxel_proxy
from scanwarden.imaging.rendering import draw_contours, encode_png, overlay_heatmap
from scanwarden.imaging.stack import Stack
from scanwarden.utils.arrays import Floats

_LONG_SIDE = 640


def encode_slice(stack: Stack, index: int, phase: int, overlay: Path | None) -> bytes:
    """Return slice `index` at `phase` as PNG. `overlay` is a deviation map or a segmentation."""
    try:
        images = _select_images(stack, phase)
        pixels, middle = (_decode_grayscale(stack, images[i]) for i in (index, len(images) // 2))
    except Exception:  # each decoder raises its own exception types
        raise InputError("This image is missing, or cannot be decoded.") from None
    # One window for all slices, so that stepping through them shows how they differ.
    black, white = min(float(middle.min()), 0), float(np.quantile(middle, 0.995))
    plane = stack.plane
    extent = np.multiply(pixels.shape, (plane.row_spacing, plane.column_spacing) if plane else 1)
    height, width = np.maximum(extent * _LONG_SIDE / extent.max(), 1).round().astype(int)

    def resize(values: Any) -> Floats:
        image = Image.fromarray(np.ascontiguousarray(values, np.float32))
        return np.asarray(image.resize((width, height), Image.Resampling.BILINEAR))

    gray = 255 * np.clip((resize(pixels) - black) / max(white - black, 1e-20), 0, 1)[..., None]
    colors = np.repeat(gray, 3, axis=2).astype(np.uint8)
    if overlay and (values := _load_overlay(overlay)).ndim == 4:
        draw_contours(colors, values[:, :, index, phase].T, lambda mask: resize(mask) > 0.5, 2)
    elif overlay:
        colors = overlay_heatmap(gray, resize(values[:, :, index].T)[..., None]).astype(np.uint8)
    return encode_png(Image.fromarray(colors))


def _select_images(stack: Stack, phase: int) -> Sequence[Any]:
    if stack.is_cine:
        return align_phases(stack.slices)[phase]
    # Only a cine's trigger times identify a time point.
    return [item.images[phase] for item in stack.slices]


def _decode_grayscale(stack: Stack, image: Any) -> Floats:
    pixels = decode_image(stack, image)
    return pixels.mean(axis=2) if pixels.ndim == 3 else pixels


@lru_cache(maxsize=2)
def _load_overlay(path: Path) -> Any:
    return np.asarray(open_voxel_proxy(path))
