"""The diameters of the ACR phantom, along the image's axes and diagonals, and its length."""

import numpy as np

from scanwarden.analysis.acr.localizer import Localizer
from scanwarden.analysis.acr.outline import EDGE_STEP_MM, locate_edges
from scanwarden.analysis.acr.recognition import AcrSeries, AcrSlice
from scanwarden.analysis.acr.view import NotMeasurableError, View
from scanwarden.analyzers.phantom.panels import Outcome, Panel, Profile, Shape
from scanwarden.utils.arrays import Floats

_DEGREES_BY_SLICE = {1: (0, 90), 5: (0, 90, 45, 135)}
# On both sides of the ramps' bar, and between the walls of the ring.
_COLUMNS_MM = np.concatenate([np.arange(-24, -10), np.arange(11, 25)])
_DIRECTION_NAMES = ("horizontal", "vertical", "falling", "rising")


def measure_geometry(series: AcrSeries) -> Outcome:
    """Return the smallest and the largest of the six diameters on slices 1 and 5."""
    diameters, panels = [], []
    for number in _DEGREES_BY_SLICE:
        item, lengths = series.get_slice(number), measure_diameters(series, number)
        diameters += lengths
        named = zip(_DIRECTION_NAMES, lengths, strict=False)
        panels.append(
            Panel(
                title=f"Geometry, slice {number}",
                caption=", ".join(f"{name} {length:.1f}" for name, length in named) + " mm",
                view=View(item.view.image, item.view.spacing, item.outline.centre),
                shapes=[Shape(ends, k) for k, ends in enumerate(_find_chords(item, number))],
            )
        )
    return Outcome({"acr_diameter_min": min(diameters), "acr_diameter_max": max(diameters)}, panels)


def measure_diameters(series: AcrSeries, number: int) -> list[float]:
    """Return the horizontal and vertical diameter of slice `number`, then slice 5's diagonals."""
    chords = _find_chords(series.get_slice(number), number)
    return [float(np.linalg.norm(end - start)) for start, end in chords]


def measure_length(localizer: Localizer) -> Outcome:
    """Return the distance between the end walls, near the middle of the phantom."""
    view = localizer.view
    distances = localizer.half_length_mm + np.arange(-12, 12, EDGE_STEP_MM)
    top, bottom = (
        distances[0] + locate_edges(view.sample(_COLUMNS_MM[:, None], sign * distances))
        for sign in (-1, 1)
    )
    is_found = np.isfinite(top + bottom)
    if is_found.mean() < 0.5:
        raise NotMeasurableError("an end of the phantom is not visible")
    lengths = (top + bottom)[is_found]
    length = float(np.median(lengths))
    ends = np.array([-np.median(top[is_found]), np.median(bottom[is_found])])
    corners = np.array([[0, ends[0] - 1.5], [0, ends[1] + 1.5]]) @ view.basis.T + view.origin
    if (corners < 0).any() or (
        corners > (np.array(view.image.shape[::-1]) - 1) * view.spacing
    ).any():
        raise NotMeasurableError("an end of the phantom is outside the field of view")
    panel = Panel(
        title="Geometry, localizer",
        caption=f"length {length:.1f} mm",
        view=view,
        bounds=(-110, 110, -90, 90),
        shapes=[Shape(np.stack([np.full(2, -17), ends], axis=1))],
        profiles=[Profile(view.sample(-17, np.arange(-90, 90, EDGE_STEP_MM)))],
    )
    return Outcome({"acr_length": length}, [panel])


def _find_chords(item: AcrSlice, number: int) -> list[Floats]:
    outline = item.outline
    return [
        np.array([outline.find_edge(angle), outline.find_edge(angle + np.pi)]) - outline.centre
        for angle in np.radians(_DEGREES_BY_SLICE[number])
    ]
