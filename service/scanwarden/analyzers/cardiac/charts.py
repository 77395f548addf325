"""The charts of a cardiac figure. Each is drawn from its top left corner."""

from collections.abc import Sequence
from textwrap import fill

import numpy as np
from PIL.ImageDraw import ImageDraw

from scanwarden.analysis.formatting import find_definition, format_label, format_number, format_unit
from scanwarden.analysis.measurements import Values
from scanwarden.analyzers.cardiac.borders import N_SEGMENTS
from scanwarden.analyzers.cardiac.definitions import MEASUREMENTS
from scanwarden.analyzers.cardiac.heart import Heart
from scanwarden.analyzers.cardiac.normal_ranges import NormalRanges
from scanwarden.analyzers.cardiac.shape import compute_label_volumes
from scanwarden.imaging.rendering import LABEL_COLORS
from scanwarden.ml.marginals import FeatureDeviation
from scanwarden.schemas.cardiac_labels import LV, RV
from scanwarden.utils.arrays import Floats

HEIGHT, STRIPS_HEIGHT = 250, 150
COMPARISON_HEIGHT = STRIPS_HEIGHT + 190
_COLUMN_WIDTH, _ROW_HEIGHT = 420, 24
_GRID_COLOR, _TEXT_COLOR = (60, 60, 60), (190, 190, 190)
_BAND_COLOR = (45, 80, 70)
_COLORMAP = np.array([(35, 35, 110), (30, 130, 140), (250, 230, 60)])
_MAX_STRIPS = 10


def draw_volume_curves(draw: ImageDraw, heart: Heart, left: int, top: int) -> None:
    """Draw the LV and RV volumes over the cardiac cycle."""
    spacing, widths = heart.cine.spacing, heart.slice_widths
    curves = {
        label: compute_label_volumes(heart.labels, label, spacing, widths) for label in (RV, LV)
    }
    step = 25 * int(np.max(list(curves.values())) / 125 + 1)
    frame_x = np.linspace(left + 44, left + 290, len(heart.labels))
    bottom, pixels_per_ml = top + HEIGHT - 30, (HEIGHT - 70) / (5 * step)
    draw.text((left, top), "Volume over the beat, mL", "white")
    for millilitres in range(0, 6 * step, step):
        y = bottom - millilitres * pixels_per_ml
        draw.line((frame_x[0], y, frame_x[-1], y), _GRID_COLOR)
        draw.text((frame_x[0] - 8, y), str(millilitres), _TEXT_COLOR, anchor="rm")
    for name, frame in (("ED", heart.ed), ("ES", heart.es)):
        draw.line((frame_x[frame], top + 40, frame_x[frame], bottom), _GRID_COLOR)
        draw.text((frame_x[frame], bottom + 6), name, _TEXT_COLOR, anchor="ma")
    for index, (name, label) in enumerate((("RV", RV), ("LV", LV))):
        points = list(zip(frame_x, bottom - curves[label] * pixels_per_ml, strict=True))
        draw.line(points, LABEL_COLORS[label], width=2, joint="curve")
        draw.text((frame_x[-1] - 30 * index, top), name, LABEL_COLORS[label], anchor="ra")


def draw_bulls_eye(
    draw: ImageDraw, title: str, segments: Floats, value_range: tuple[int, int], left: int, top: int
) -> None:
    """Draw `segments` (slice, segment) counterclockwise from the left, the base outermost."""
    draw.text((left, top), title, "white")
    thirds = [array.mean(axis=0) for array in np.array_split(segments, min(len(segments), 3))]
    centre, width, angle = np.array([left + 108, top + 136]), 29, 360 / N_SEGMENTS
    for ring, values in enumerate(thirds):
        radius = 104 - ring * width
        bounds = (*(centre - radius), *(centre + radius))
        for segment, value in enumerate(values):
            fraction = np.interp(value, value_range, (0, len(_COLORMAP) - 1))
            colour = tuple(int(np.interp(fraction, range(len(c)), c)) for c in _COLORMAP.T)
            end = 180 - segment * angle
            draw.pieslice(bounds, end - angle, end, colour, "black")
            middle = np.radians(end - angle / 2)
            x, y = centre + (radius - width / 2) * np.array([np.cos(middle), np.sin(middle)])
            text_color = "black" if fraction > 1.3 else "white"
            draw.text((x, y), str(round(value)), text_color, anchor="mm")
    draw.circle(tuple(centre), 104 - len(thirds) * width, "black")


def draw_deviation_strips(
    draw: ImageDraw, deviations: Sequence[FeatureDeviation], left: int, top: int
) -> None:
    """Draw each of `deviations` as a z-score against the reference range."""
    draw.text((left, top), "Against the reference (band: 2 standard deviations)", "white")
    for index, deviation in enumerate(deviations[:_MAX_STRIPS]):
        row, column = divmod(index, 2)
        x, y = left + _COLUMN_WIDTH * column, top + 38 + _ROW_HEIGHT * row
        definition = find_definition(deviation.name, MEASUREMENTS)
        draw.text((x, y), format_label(definition), _TEXT_COLOR, anchor="lm")
        text = format_number(deviation.value) + format_unit(definition.unit)
        draw.text((x + 330, y), text, "white", anchor="rm")
        _draw_position(draw, (deviation.z + 2) / 4, x + 338, y, 66)


def draw_normal_ranges(
    draw: ImageDraw, values: Values, ranges: NormalRanges, left: int, top: int
) -> None:
    """Draw each measurement in `values` that has a published range, against that range."""
    draw.text((left, top + 10), fill(ranges.description, 100), "white")
    for index, (name, (low, high)) in enumerate(ranges.by_name.items()):
        row, column = divmod(index, 4)
        x, y = left + _COLUMN_WIDTH // 2 * column, top + 58 + 66 * row
        value, definition = values[name], find_definition(name, MEASUREMENTS)
        draw.text((x, y), definition.label, _TEXT_COLOR)
        if isinstance(value, str):
            draw.text((x, y + 20), f"not measured ({low:g} to {high:g})", "white")
            continue
        text = f"{format_number(value)}{format_unit(definition.unit)} ({low:g} to {high:g})"
        draw.text((x, y + 20), text, "white")
        _draw_position(draw, (value - low) / (high - low), x, y + 49, 165)


def _draw_position(draw: ImageDraw, fraction: float, left: int, y: int, width: int) -> None:
    """Draw a marker on a line whose middle third is the band of `fraction` 0 to 1."""
    draw.line((left, y, left + width, y), _GRID_COLOR)
    draw.rectangle((left + width / 3, y - 6, left + 2 * width / 3, y + 6), _BAND_COLOR)
    x = left + width * (1 + np.clip(fraction, -1, 2)) / 3
    draw.circle((x, y), 4, "white" if 0 <= fraction <= 1 else LABEL_COLORS[LV])
