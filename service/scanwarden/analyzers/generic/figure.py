"""Renders the images that show each fault most clearly."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from scanwarden.analyzers.generic.faults import Fault, describe_images
from scanwarden.analyzers.generic.images import ScanImages
from scanwarden.imaging.rendering import encode_png
from scanwarden.utils.arrays import Floats

_PANEL_COUNT, _PANEL_PX, _CAPTION_PX = 3, 320, 26
_GAMMA = 0.6  # artefacts show best in air
_MARK_COLOR, _MARK_PX = (255, 130, 20), 7


class Panel(NamedTuple):
    """One image of the figure."""

    label: str
    pixels: Floats  # (row, column), from 0 for black to 1 for white
    size: tuple[int, int]  # width and height in the figure
    is_affected: bool


class Row(NamedTuple):
    """The images of one fault. `line` is an axis, and a fraction of the other axis."""

    caption: str
    panels: Sequence[Panel]
    line: tuple[int, float] | None


def build_row(scan: ScanImages, caption: str, fault: Fault | None) -> Row:
    """Select the clearest images of `fault`, and the nearest unaffected one for comparison."""
    affected = list(fault.indices) if fault else []
    if fault:
        unaffected = np.setdiff1d(scan.list_all_indices(), affected)
        nearest = unaffected[np.argsort(np.abs(unaffected - affected[0]), kind="stable")[:1]]
        indices = np.array([*affected[: _PANEL_COUNT - len(nearest)], *nearest])
    else:
        indices = scan.select_tissue_indices(_PANEL_COUNT)
    white = max(float(np.quantile(scan.tissue_sample[1][:, ::3, ::3], 0.995)), 1e-6)
    shape = scan.series.pixels.shape[2:]
    extent = scan.series.spacing[:2].clip(1e-3) * shape[::-1]
    width, height = (extent / extent.max() * (_PANEL_PX - 4)).clip(1).astype(int).tolist()
    panels = [
        Panel(describe_images(scan, [index]), image / white, (width, height), index in affected)
        for index, image in zip(indices.tolist(), scan.read_images(indices), strict=True)
    ]
    if fault and fault.line:
        axis, position = fault.line
        return Row(caption, panels, (axis, (position + 0.5) / shape[1 - axis]))
    return Row(caption, panels, None)


def encode_figure(rows: Sequence[Row]) -> bytes:
    """Return a PNG with the panels of each row side by side."""
    row_height = 2 * _CAPTION_PX + _PANEL_PX
    figure = Image.new("RGB", (_PANEL_COUNT * _PANEL_PX, len(rows) * row_height))
    draw, font = ImageDraw.Draw(figure), ImageFont.load_default(15)
    for row_index, row in enumerate(rows):
        top = row_index * row_height + _CAPTION_PX
        draw.text((8, top - _CAPTION_PX / 2), row.caption, "white", font, "lm")
        for column, panel in enumerate(row.panels):
            width, height = panel.size
            x, y = column * _PANEL_PX + (_PANEL_PX - width) // 2, top + (_PANEL_PX - height) // 2
            gray = Image.fromarray((255 * panel.pixels.clip(0, 1) ** _GAMMA).astype(np.uint8))
            figure.paste(gray.resize(panel.size, Image.Resampling.BICUBIC), (x, y))
            color = _MARK_COLOR if panel.is_affected else "grey"
            draw.rectangle((x - 1, y - 1, x + width, y + height), outline=color)
            label_xy = (x + width / 2, y + height + _CAPTION_PX / 2)
            draw.text(label_xy, panel.label.capitalize(), color, font, "mm")
            if row.line and panel.is_affected:
                axis, fraction = row.line
                tip = (x, y + fraction * height) if axis else (x + fraction * width, y)
                draw.regular_polygon((*tip, _MARK_PX), 3, 270 if axis else 180, _MARK_COLOR)
    return encode_png(figure)
