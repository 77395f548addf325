"""Draws values over the volumes of a series."""

import math
from collections.abc import Iterable, Mapping

import numpy as np
from PIL.ImageDraw import ImageDraw

from scanwarden.utils.arrays import Floats

MARK_COLOR = (255, 90, 90)
_COLORS = ((70, 170, 255), (110, 220, 110), (255, 150, 40))


def draw_traces(
    draw: ImageDraw,
    box: tuple[int, int, int, int],
    title: str,
    traces: Mapping[str, Floats],
    *,
    limit: float | None = None,
    marked: Iterable[int] = (),
) -> None:
    """Draw up to three `traces` (volume,), by legend, in `box` (left, top, right, bottom).

    Each volume gets an equal width, and NaN leaves a gap. The volume indices in `marked` get a
    tick. Text takes 20 pixels above and below `box`, and 50 to its left.
    """
    left, top, right, bottom = box
    values = np.array(list(traces.values()), dtype=float)
    extremes = np.r_[values[np.isfinite(values)], 0, limit or 0]
    low, high = extremes.min(), max(1.1 * extremes.max(), extremes.min() + 0.1)
    count = values.shape[1]
    x = left + (np.arange(count) + 0.5) * (right - left) / count
    draw.rectangle(box, outline=(60, 60, 60))
    draw.text((left, top - 4), title, "white", anchor="ld")
    for value, y, anchor in ((low, bottom, "rs"), (high, top, "rt")):
        draw.text((left - 6, y), f"{float(f'{value:.2g}'):g}", "silver", anchor=anchor)
    for index in (0, *range(step := 5 * math.ceil(count / 50), count + 1, step)):
        draw.text((x[max(index - 1, 0)], bottom + 3), str(max(index, 1)), "grey", anchor="ma")
    if limit is not None:
        y_limit = np.interp(limit, (low, high), (bottom, top))
        for start in range(left, right - 4, 10):
            draw.line((start, y_limit, start + 4, y_limit), "grey")
    legend_right = float(right)
    for name, trace, color in reversed(list(zip(traces, values, _COLORS, strict=False))):
        points = np.c_[x, np.interp(trace, (low, high), (bottom, top))]
        for part in np.ma.clump_unmasked(np.ma.masked_invalid(trace)):
            draw.line(points[part].ravel().tolist(), color, width=2)
            draw.circle(tuple(points[part][0]), 1, color)
        draw.text((legend_right, top - 4), name, color, anchor="rd")
        legend_right -= draw.textlength(name) + 14
    for index in marked:
        draw.line((x[index], bottom - 8, x[index], bottom), MARK_COLOR, width=3)
