"""Draws the panels of the ACR tests as one figure."""

import textwrap
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from scanwarden.analysis.acr.view import View
from scanwarden.analyzers.phantom.panels import Panel
from scanwarden.imaging.rendering import encode_png

_COLUMN_COUNT = 4
_SIDE, _MARGIN, _HEADING_HEIGHT, _MIN_PLOT_HEIGHT = 360, 10, 58, 90
_CAPTION_COLUMNS = 50
# The last two mark what was seen and what was not. They differ without red or green vision.
_COLORS = ("#ffd23f", "#ff7ad9", "#3cb4ff", "#ff6a1f")


def encode_figure(panels: Sequence[Panel]) -> bytes:
    """Return `panels` in a grid, as PNG."""
    width, height = _SIDE + _MARGIN, _SIDE + _HEADING_HEIGHT + _MARGIN
    column_count, row_count = min(len(panels), _COLUMN_COUNT), -(-len(panels) // _COLUMN_COUNT)
    figure = Image.new("RGB", (column_count * width + _MARGIN, row_count * height + _MARGIN))
    title_font, font = ImageFont.load_default(17), ImageFont.load_default(14)
    draw = ImageDraw.Draw(figure)
    for index, panel in enumerate(panels):
        row, column = divmod(index, _COLUMN_COUNT)
        left, top = _MARGIN + column * width, _MARGIN + row * height
        draw.text((left, top), panel.title, "white", title_font)
        caption = textwrap.fill(panel.caption, _CAPTION_COLUMNS)
        draw.multiline_text((left, top + 22), caption, "#d0d0d0", font, spacing=1)
        if panel.view:
            figure.paste(_draw_panel(panel, panel.view, font), (left, top + _HEADING_HEIGHT))
    return encode_png(figure)


def _draw_panel(
    panel: Panel, view: View, font: ImageFont.FreeTypeFont | ImageFont.ImageFont
) -> Image.Image:
    left, right, top, bottom = panel.bounds
    max_height = _SIDE - _MIN_PLOT_HEIGHT * bool(panel.profiles)
    scale = min(_SIDE / (right - left), max_height / (bottom - top))
    x, y = np.arange(left, right, 1 / scale), np.arange(top, bottom, 1 / scale)
    is_magnified = scale * view.spacing.max() > 3
    pixels = view.sample(x, y[:, None], order=3 if is_magnified else 1)
    window = panel.window or (0, float(np.quantile(pixels[::4, ::4], 0.995)))
    canvas = Image.new("RGB", (_SIDE, _SIDE))
    canvas.paste(Image.fromarray(np.interp(pixels, window, (0, 255)).astype(np.uint8)))
    draw = ImageDraw.Draw(canvas)
    for shape in panel.shapes:
        points, color = (shape.points - (left, top)) * scale, _COLORS[shape.color_index]
        draw.line(points.ravel().tolist(), color, 1 if len(points) > 2 else 2)
        anchor = (float(points[:, 0].mean()), max(float(points[:, 1].min()) - 4, 16))
        draw.text(anchor, shape.label, color, font, "mb", stroke_width=2, stroke_fill="black")
    _draw_profiles(draw, panel, len(y) + _MARGIN)
    return canvas


def _draw_profiles(draw: ImageDraw.ImageDraw, panel: Panel, top: int) -> None:
    """Plot each profile from zero, with a dashed line at the level where it was measured."""
    peak = max((float(profile.values.max()) for profile in panel.profiles), default=0)
    if peak <= 0:
        return
    draw.rectangle((0, top, _SIDE - 1, _SIDE - 1), outline="#505050")
    signal_range, plot_range = (0, peak), (_SIDE - 2, top + 6)
    for (values, level), color in zip(panel.profiles, _COLORS, strict=False):
        x, y = np.linspace(0, _SIDE - 1, len(values)), np.interp(values, signal_range, plot_range)
        draw.line(np.stack([x, y], axis=1).ravel().tolist(), color, 2)
        if level is not None:
            level_y = float(np.interp(level, signal_range, plot_range))
            for start in range(0, _SIDE, 10):
                draw.line((start, level_y, start + 5, level_y), "#d0d0d0")
