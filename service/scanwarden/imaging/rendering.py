"""Draws deviations and contours over images, for figures and for the slice viewer."""

from collections.abc import Callable
from io import BytesIO

import numpy as np
import scipy
from numpy.typing import NDArray
from PIL import Image

from scanwarden.schemas.cardiac_labels import LV, MYOCARDIUM, RV, select_left_ventricle
from scanwarden.utils.arrays import Bools, Floats, Labels

LABEL_COLORS = {RV: (70, 170, 255), MYOCARDIUM: (110, 220, 110), LV: (255, 150, 40)}
# The opacity rises linearly between these deviations. Normal brains stay near the minimum.
_MIN_DEVIATION, _MAX_DEVIATION = 3, 7
_BLUE, _ORANGE = np.array([40, 140, 255]), np.array([255, 130, 20])


def overlay_heatmap(gray: Floats, deviations: Floats) -> Floats:
    """Return RGB (..., 3) of `gray` (..., 1) with `deviations` (..., 1) blended over it."""
    opacity = np.interp(np.abs(deviations), (_MIN_DEVIATION, _MAX_DEVIATION), (0, 0.55))
    colors: Floats = gray + opacity * (np.where(deviations < 0, _BLUE, _ORANGE) - gray)
    return colors


def draw_contours(
    pixels: NDArray[np.uint8], labels: Labels, resample: Callable[[Bools], Bools], width: int = 1
) -> None:
    """Outline `labels` on `pixels` (x, y, 3). `resample` maps a mask to the grid of `pixels`."""
    masks = {RV: labels == RV, MYOCARDIUM: select_left_ventricle(labels), LV: labels == LV}
    for label, mask in masks.items():
        inside = resample(mask)
        pixels[inside & ~scipy.ndimage.binary_erosion(inside, iterations=width)] = LABEL_COLORS[
            label
        ]


def encode_png(image: Image.Image) -> bytes:
    """Return `image` as PNG, compressed for speed."""
    image.save(encoded := BytesIO(), "PNG", compress_level=1)
    return encoded.getvalue()
