"""The thickness of a slice from the ACR phantom's ramps, and its position from the wedges."""

import numpy as np
import scipy

from scanwarden.analysis.acr.outline import find_falling_edges
from scanwarden.analysis.acr.recognition import AcrSeries, locate_bar
from scanwarden.analysis.acr.view import NotMeasurableError
from scanwarden.analyzers.phantom.panels import Outcome, Panel, Profile, Shape
from scanwarden.utils.arrays import Floats

POSITION_NAMES = {1: "acr_slice_position_first", 11: "acr_slice_position_last"}
_STEP_MM = 0.25
# Across a ramp or a wedge bar, which are 5 and 6 mm wide. The band spans one period of ringing.
_BAND_MM = np.linspace(-1, 1, 7)
_RAMP_Y_MM = np.array([-2.5, 2.5])
_WEDGE_X_MM = np.array([-3.1, 3.1])
_RAMP_SLOPE = 10
_MIN_RAMP_CONTRAST = 1.5


def measure_thickness(series: AcrSeries) -> Outcome:
    """Return the slice thickness from the lengths of both ramps at half of their signal."""
    view, half_length = series.get_slice(1).view, series.size.radius_mm - 10
    x = np.arange(-half_length, half_length, _STEP_MM)
    slope, offset = locate_bar(view)
    ramp_y = offset + _RAMP_Y_MM
    profiles = view.sample(x, slope * x + (ramp_y[:, None] + _BAND_MM)[..., None]).mean(axis=1)
    flanks = view.sample(x, slope * x + offset + np.array([[-10.5], [10.5]]))
    profiles = scipy.ndimage.gaussian_filter1d(_divide_by_water(profiles, flanks), 1 / _STEP_MM)
    # The median removes a small bubble, and leaves the flanks where they are.
    profiles = scipy.ndimage.median_filter(profiles, (1, int(9 / _STEP_MM) + 1))
    is_bright = profiles > 0.7 * profiles.max(axis=1, keepdims=True)
    centres = np.array([np.median(np.flatnonzero(row)) for row in is_bright])
    is_central = np.abs(np.arange(len(x)) - centres[:, None]) < 5 / _STEP_MM
    # Noise and ghosts raise the background, and would lengthen the ramps.
    signal, background = profiles[is_central].mean(), np.quantile(profiles, 0.2)
    levels = np.full(2, (signal + background) / 2)
    right = find_falling_edges(profiles, levels, centres)
    left = len(x) - 1 - find_falling_edges(profiles[:, ::-1], levels, len(x) - 1 - centres)
    top, bottom = (right - left) * _STEP_MM
    if not (top > 0 and bottom > 0 and signal > _MIN_RAMP_CONTRAST * background):
        raise NotMeasurableError("the ends of the ramps cannot be told from their background")
    thickness = float(2 * top * bottom / (top + bottom) / _RAMP_SLOPE)
    ends = x[0] + _STEP_MM * np.stack([left, right], axis=1)
    panel = Panel(
        title="Slice thickness, slice 1",
        caption=f"{thickness:.2f} mm: top ramp {top:.1f}, bottom ramp {bottom:.1f} mm",
        view=view,
        bounds=(-half_length, half_length, -20, 20),
        window=(0, 1.5 * signal * float(np.median(flanks))),
        shapes=[Shape(np.stack([ends[k], slope * ends[k] + ramp_y[k]], 1), k) for k in (0, 1)],
        profiles=[Profile(profile, levels[0]) for profile in profiles],
    )
    return Outcome({"acr_slice_thickness": thickness}, [panel])


def measure_position(series: AcrSeries, number: int) -> Outcome:
    """Return the length of the right wedge bar minus that of the left, on slice 1 or 11."""
    view, top = series.get_slice(number).view, -series.size.radius_mm
    # The ring of slice 11 begins 51 mm above its centre.
    bottom = top + 50 if number == 1 else min(top + 50, series.size.ring_offset_mm - 52.5)
    x, y = np.arange(-12, 12.1, _STEP_MM), np.arange(top + 9, bottom, _STEP_MM)
    # Begin below any bubble.
    water = view.sample(x[[0, -1], None], y).min(axis=0)
    y = y[int(np.argmax(water > 0.3 * water.max())) :]
    across = view.sample(x, y[0] + np.arange(2, 6)[:, None]).mean(axis=0)
    weights = np.maximum(min(across[0], across[-1]) / 2 - across, 0)
    if (y := y[int(2 / _STEP_MM) :]).size < 2 or weights.sum() * _STEP_MM <= 9 * weights.max():
        raise NotMeasurableError(f"the wedge bars are hidden on slice {number}")
    bar_x = _WEDGE_X_MM + weights @ x / weights.sum()
    profiles = view.sample((bar_x[:, None] + _BAND_MM)[..., None], y).mean(axis=1)
    flanks = view.sample(bar_x.mean() + np.array([[-12], [12]]), y)
    profiles = _divide_by_water(profiles, flanks)
    level = float(np.median(profiles[:, :8]) + 1) / 2
    ends = y[0] + _STEP_MM * find_falling_edges(-profiles, np.full(2, -level), np.zeros(2))
    if level > 0.75 or not np.isfinite(ends).all():
        raise NotMeasurableError(f"the ends of the wedge bars were not found on slice {number}")
    difference = round(float(ends[1] - ends[0]), 2)
    panel = Panel(
        title=f"Slice position, slice {number}",
        caption=f"{difference:+.1f} mm: right bar minus left bar",
        view=view,
        bounds=(-40, 40, top, top + 50),
        shapes=[
            Shape(np.array([[bar_x[k] - 3, ends[k]], [bar_x[k] + 3, ends[k]]]), k) for k in (0, 1)
        ],
        profiles=[Profile(profile, level) for profile in profiles],
    )
    return Outcome({POSITION_NAMES[number]: difference}, [panel])


def _divide_by_water(profiles: Floats, flanks: Floats) -> Floats:
    """Return `profiles` (2, n) relative to the water beside each, without noise or bubbles."""
    water = scipy.ndimage.median_filter(flanks, (1, int(15 / _STEP_MM) + 1))
    relative: Floats = profiles / np.maximum(water, 1e-30)
    return relative
