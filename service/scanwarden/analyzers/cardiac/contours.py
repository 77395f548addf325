"""Renders the slices at ED and ES with their contours, with the RV on the left."""

import numpy as np
import scipy
from PIL import Image

from scanwarden.analyzers.cardiac.heart import Heart
from scanwarden.imaging.rendering import draw_contours
from scanwarden.utils.arrays import Ints

PANEL_PIXELS = 116
MAX_SLICES = 7  # more would make the figure too wide to read on a page
_UP = np.array([0, 0.5, 1])  # anterior and superior, in RAS


def select_display_slices(heart: Heart) -> Ints:
    """Return the ventricles' slice indices, plus one at each end to reveal missed parts."""
    present = heart.labels[heart.ed].any(axis=(1, 2))
    slices = np.flatnonzero(scipy.ndimage.binary_dilation(present) if present.any() else ~present)
    positions = np.linspace(0, len(slices) - 1, min(len(slices), MAX_SLICES)).round().astype(int)
    shown: Ints = slices[positions]
    return shown


def is_upside_down(heart: Heart) -> bool:
    """Return whether the view's second axis, which is drawn downwards, points up in the patient."""
    return bool(heart.cine.affine[:3, :2] @ heart.view.axes[1] @ _UP > 0)


def render_contour_panel(heart: Heart, frame: int, index: int) -> Image.Image:
    """Return slice `index` of `frame` with its contours."""
    view, labels = heart.view, heart.labels[frame, index]
    white_level = max(float(np.quantile(heart.views[frame, index, ::2, ::2], 0.98)), 1e-20)
    grey = 255 * np.clip(heart.views[frame, index] / white_level, 0, 1) ** 0.8
    pixels = np.repeat(grey.astype(np.uint8)[..., None], 3, axis=2)
    indices = np.moveaxis(view.compute_points() / heart.cine.spacing, -1, 0)
    draw_contours(
        pixels, labels, lambda m: scipy.ndimage.map_coordinates(m, indices, float, order=1) > 0.5
    )
    upright = pixels[::-1, :: -1 if is_upside_down(heart) else 1].swapaxes(0, 1)
    return Image.fromarray(upright).resize((PANEL_PIXELS, PANEL_PIXELS), Image.Resampling.BILINEAR)
