"""The high-contrast resolution, from the arrays of holes on slice 1 of the ACR phantom."""

from dataclasses import replace

import numpy as np
import scipy

from scanwarden.analysis.acr.recognition import AcrSeries
from scanwarden.analysis.acr.view import NotMeasurableError, View
from scanwarden.analyzers.phantom.panels import Outcome, Panel, Profile, Shape
from scanwarden.utils.arrays import Floats

UNRESOLVED = "not even the 1.1 mm holes are resolved in both directions"
_HOLE_SIZES_MM = (1.1, 1.0, 0.9, 0.8)
# The hole that each pair of arrays shares, in the inserts with three and with four sizes.
_CORNER_X_MM = ((-15, 8, 31), (-16, 3.5, 23, 42.5))
_CORNER_Y_MM = 37.5
_SEARCH_MM = np.arange(-4, 4.1, 0.25)
# In hole diameters from the shared hole: (row, hole, 2). Each row is shifted by a quarter.
_UPPER_LEFT = np.array([[(-2 * k - row / 4, -2 * row) for k in range(4)] for row in range(4)])
_LOWER_RIGHT = -_UPPER_LEFT[..., ::-1]
_SAMPLES_PER_DIAMETER = 8
# Of the holes' signal: the least dip between two holes that a reader sees.
_MIN_DIP = 0.04
_MARK_WEIGHTS = np.array([[1, 0], [1.25, -0.25]])


def measure_resolution(series: AcrSeries) -> Outcome:
    """Return the smallest holes with four separate peaks in one row and in one column."""
    view = series.get_slice(1).view
    smooth = replace(
        view, image=scipy.ndimage.gaussian_filter(view.image, 0.5 / view.spacing[::-1])
    )
    layouts = [
        [_locate_arrays(smooth, x, size) for x, size in zip(layout, _HOLE_SIZES_MM, strict=False)]
        for layout in _CORNER_X_MM
    ]
    arrays = max(layouts, key=lambda layout: np.mean([signal for _, signal in layout]))
    plastic = view.sample(np.arange(-20, 45, 2), np.array([[25], [26], [50], [51]]))
    # Differences cancel the water that a displaced slice adds to the plastic.
    noise, hole_signal = float(np.diff(plastic).std() / np.sqrt(2)), arrays[0][1]
    if hole_signal < plastic.mean() + 3 * noise:
        raise NotMeasurableError("the arrays of holes cannot be told from their background")
    resolved, shapes, profiles = [], [], list[Profile]()
    for (corner, _), size in zip(arrays, _HOLE_SIZES_MM, strict=False):
        lines = [_find_best_line(view, corner, size, x) for x in (_UPPER_LEFT, _LOWER_RIGHT)]
        is_resolved = [dip > max(_MIN_DIP * float(line.max()), noise) for dip, line, _ in lines]
        # Marks at both ends of a line leave its holes visible.
        shapes += [
            Shape(mark, 2 if is_separate else 3)
            for (_, _, ends), is_separate in zip(lines, is_resolved, strict=True)
            for mark in (_MARK_WEIGHTS @ ends, _MARK_WEIGHTS @ ends[::-1])
        ]
        label_position = np.array([[corner[0], 26]] * 2)
        shapes.append(Shape(label_position, 2 if all(is_resolved) else 3, f"{size:.1f} mm"))
        if all(is_resolved) or not profiles:
            profiles = [Profile(line) for _, line, _ in lines]
        resolved += [size] * all(is_resolved)
    panel = Panel(
        title="Resolution, slice 1",
        caption=f"{min(resolved):.1f} mm: its best row and column" if resolved else UNRESOLVED,
        view=view,
        bounds=(-29, 53, 20, 53),
        window=(0, 1.6 * hole_signal),
        shapes=shapes,
        profiles=profiles,
    )
    return Outcome({"acr_resolution": min(resolved) if resolved else UNRESOLVED}, [panel])


def _locate_arrays(view: View, corner_x: float, size: float) -> tuple[Floats, float]:
    """Return the position of the shared hole, and the mean signal of the holes there."""
    holes = size * np.concatenate([_UPPER_LEFT, _LOWER_RIGHT]).reshape(-1, 2)
    x, y = np.meshgrid(corner_x + _SEARCH_MM, _CORNER_Y_MM + _SEARCH_MM)
    signals = view.sample(x[..., None] + holes[:, 0], y[..., None] + holes[:, 1]).mean(axis=-1)
    best = signals.argmax()
    return np.array([x.flat[best], y.flat[best]]), float(signals.flat[best])


def _find_best_line(
    view: View, corner: Floats, size: float, array: Floats
) -> tuple[float, Floats, Floats]:
    """Return the least dip, the profile and the ends of the line of holes that is best resolved."""
    direction = (array[0, 1] - array[0, 0]) / 2
    offsets = np.array([-0.3, 0, 0.3])[:, None] * direction[::-1]
    starts = (array[:, None, 0] + offsets).reshape(-1, 1, 2)
    distances = np.linspace(-1.25, 7.25, int(8.5 * _SAMPLES_PER_DIAMETER) + 1)
    points = corner + size * (starts + distances[:, None] * direction)
    profiles = view.sample(points[..., 0], points[..., 1], order=5)
    dips = [measure_least_dip(profile) for profile in profiles]
    best = int(np.argmax(dips))
    return dips[best], profiles[best], points[best, [0, -1]]


def measure_least_dip(profile: Floats) -> float:
    """Return the shallowest dip between the four highest peaks of `profile`, or 0 with fewer."""
    inner = profile[1:-1]
    is_peak = (inner > profile[:-2]) & (inner >= profile[2:]) & (inner > 0.4 * profile.max())
    peaks = np.flatnonzero(is_peak) + 1
    if len(peaks) < 4:
        return 0
    peaks = np.sort(peaks[np.argsort(profile[peaks])[-4:]])
    valleys = np.minimum.reduceat(profile, peaks)[:3]
    return float((np.minimum(profile[peaks[:-1]], profile[peaks[1:]]) - valleys).min())
