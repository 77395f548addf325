"""Computes the SVG coordinates of a measurement's range bar."""

from typing import NamedTuple

from scanwarden.schemas.report import Measurement


class RangeBar(NamedTuple):
    """The positions of a reference range and a value, in percent of the bar's width."""

    low: float
    high: float
    value: float


def build_range_bar(measurement: Measurement) -> RangeBar | None:
    """Return the bar for `measurement`, or None if it has no value or no usable range."""
    low, high, value = measurement.low, measurement.high, measurement.value
    if value is None:
        return None
    if low is not None and high is not None and high > low:
        bar = RangeBar(25, 75, 25 + 50 * (value - low) / (high - low))
    elif high and high > 0:
        bar = RangeBar(0, 75, 75 * value / high)
    elif low and low > 0:
        bar = RangeBar(25, 100, 25 * value / low if value < low else 100 - 75 * low / value)
    else:
        return None
    return bar._replace(value=round(min(max(bar.value, 3), 97), 1))
