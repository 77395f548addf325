"""The figure of a cardiac result: contours above, charts below."""

from dataclasses import dataclass

from PIL import Image, ImageDraw, ImageFont

from scanwarden.analyzers.cardiac import charts
from scanwarden.analyzers.cardiac.contours import (
    MAX_SLICES,
    PANEL_PIXELS,
    is_upside_down,
    render_contour_panel,
    select_display_slices,
)
from scanwarden.analyzers.cardiac.heart import Heart
from scanwarden.analyzers.cardiac.measures import MeasuredHeart
from scanwarden.analyzers.cardiac.normal_ranges import NormalRanges
from scanwarden.imaging.rendering import encode_png
from scanwarden.ml.marginals import Comparison

_MARGIN, _CAPTION_HEIGHT = 34, 28
_CHARTS_HEIGHT = charts.HEIGHT + charts.COMPARISON_HEIGHT


@dataclass(frozen=True, kw_only=True)
class CardiacResult:
    """What the figure shows. An implausible segmentation has only `heart`."""

    heart: Heart
    measured: MeasuredHeart | None = None
    comparison: Comparison | None = None
    ranges: NormalRanges | None = None


def encode_cardiac_figure(result: CardiacResult) -> bytes:
    """Return the figure of `result` as PNG."""
    heart, charts_top = result.heart, _CAPTION_HEIGHT + 2 * PANEL_PIXELS + 16
    height = charts_top + (_CHARTS_HEIGHT if result.measured else 0) + _CAPTION_HEIGHT
    image = Image.new("RGB", (_MARGIN + MAX_SLICES * PANEL_PIXELS, height))
    draw = ImageDraw.Draw(image)
    draw.font = ImageFont.load_default(16)
    draw.text((8, 6), "Base to apex. RV blue, myocardium green, LV cavity orange.", "white")
    for row, (name, frame) in enumerate((("ED", heart.ed), ("ES", heart.es))):
        top = _CAPTION_HEIGHT + row * PANEL_PIXELS
        draw.text((8, top + PANEL_PIXELS / 2), name, "white", anchor="lm")
        for column, index in enumerate(select_display_slices(heart)):
            image.paste(
                render_contour_panel(heart, frame, index), (_MARGIN + column * PANEL_PIXELS, top)
            )
    note = "These contours are uncertain or implausible, so the heart was not measured."
    if result.measured and result.comparison and result.ranges:
        charts.draw_volume_curves(draw, heart, 8, charts_top)
        order = slice(None, None, -1 if is_upside_down(heart) else 1)
        for title, segments, value_range, left in (
            ("Wall at ED, mm", result.measured.thickness, (3, 18), 345),
            ("Inward motion to ES, mm", result.measured.inward_motion, (0, 12), 605),
        ):
            charts.draw_bulls_eye(draw, title, segments[:, order], value_range, left, charts_top)
        charts.draw_deviation_strips(
            draw, result.comparison.deviations, 8, top := charts_top + charts.HEIGHT
        )
        charts.draw_normal_ranges(
            draw, result.measured.values, result.ranges, 8, top + charts.STRIPS_HEIGHT
        )
        note = "Bull's-eyes lie as the slices do, base outermost. For review; not a diagnosis."
    draw.text((8, height - _CAPTION_HEIGHT / 2), note, "silver", anchor="lm")
    return encode_png(image)
