"""Renders three orthogonal planes through each peak of a deviation map, over the scan."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from scanwarden.analysis.mni_template import CENTER_MM
from scanwarden.analyzers.brain.peaks import DeviationMap, Peak
from scanwarden.imaging.interpolation import interpolate_volume
from scanwarden.imaging.rendering import encode_png, overlay_heatmap
from scanwarden.utils.arrays import Floats

_PANEL_PX = 280
_CAPTION_PX = 26
_FIELD_MM = 220
# The template's axes that run right and down in each panel, and the letters at its two edges.
_PLANES = (
    ((-1, 0, 0), (0, -1, 0), "RL"),
    ((-1, 0, 0), (0, 0, -1), "RL"),
    ((0, -1, 0), (0, 0, -1), "AP"),
)


def encode_figure(deviation: DeviationMap) -> bytes:
    """Return a PNG with one row of panels for each peak of `deviation`."""
    row_height = _CAPTION_PX + _PANEL_PX
    height = len(deviation.peaks) * row_height + _CAPTION_PX
    figure = Image.new("RGB", (len(_PLANES) * _PANEL_PX, height))
    draw, font = ImageDraw.Draw(figure), ImageFont.load_default(15)
    for row, peak in enumerate(deviation.peaks):
        top = row * row_height + _CAPTION_PX
        caption = f"The {peak.describe_deviation()}: deviation {peak.height:+.1f}"
        draw.text((8, top - _CAPTION_PX / 2), caption, "white", font, "lm")
        for column, (right, down, letters) in enumerate(_PLANES):
            axes, left = np.array([right, down]), column * _PANEL_PX
            figure.paste(_render_panel(deviation, peak, axes), (left, top))
            draw.text((left + 4, top + _PANEL_PX / 2), letters[0], "grey", font, "lm")
            draw.text((left + _PANEL_PX - 4, top + _PANEL_PX / 2), letters[1], "grey", font, "rm")
            x, y = (axes @ (peak.mni - CENTER_MM) / _FIELD_MM + 0.5) * _PANEL_PX + (left, top)
            draw.circle((x, y), 5, outline="white")
    legend = "Blue is darker than the population, orange brighter. For review; not a diagnosis."
    draw.text((8, figure.height - _CAPTION_PX / 2), legend, "grey", font, "lm")
    return encode_png(figure)


def _render_panel(deviation: DeviationMap, peak: Peak, axes: Floats) -> Image.Image:
    steps = ((np.arange(_PANEL_PX) + 0.5) / _PANEL_PX - 0.5) * _FIELD_MM
    origin = (peak.mni - CENTER_MM) * (1 - np.abs(axes).sum(axis=0))
    grid = origin + steps[None, :, None] * axes[0] + steps[:, None, None] * axes[1]
    brain = deviation.brain
    scan, heights, inside = (
        np.nan_to_num(interpolate_volume(volume, brain.found.alignment.pose, grid.reshape(-1, 3)))[
            :, None
        ]
        for volume in (brain.found.volume, deviation.scan_volume, brain.mask)
    )
    white = max(float(np.quantile(scan * (inside > 0.5), 0.999)), 1e-20) * 1.1
    # Masking to the brain keeps the face out of the figure.
    gray = 255 * np.clip(scan / white, 0, 1) * inside
    pixels = overlay_heatmap(gray, heights).astype(np.uint8)
    return Image.fromarray(pixels.reshape(_PANEL_PX, _PANEL_PX, 3))
