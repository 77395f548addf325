"""What a test returns: its values, and its panels of the figure."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from scanwarden.analysis.acr.view import View
from scanwarden.analysis.measurements import Values
from scanwarden.utils.arrays import Floats


class Shape(NamedTuple):
    """A line through `points` (n, 2) in the coordinates of a view."""

    points: Floats
    color_index: int = 0
    label: str = ""


class Profile(NamedTuple):
    """Evenly spaced signal values, and the level at which they were measured."""

    values: Floats
    level: float | None = None


@dataclass(frozen=True, kw_only=True)
class Panel:
    """The part of the figure that shows one test."""

    title: str
    caption: str
    view: View | None = None
    bounds: tuple[float, float, float, float] = (-110, 110, -110, 110)  # left, right, top, bottom
    window: tuple[float, float] | None = None  # the signal shown as black, and as white
    shapes: Sequence[Shape] = ()
    profiles: Sequence[Profile] = ()


class Outcome(NamedTuple):
    """The values of a test, and the panels that show how they were measured."""

    values: Values
    panels: Sequence[Panel]


def trace_ellipse(centre: ArrayLike, radii: ArrayLike) -> Floats:
    """Return points (n, 2) around an ellipse with `radii` along x and y, or around a circle."""
    angles = np.linspace(0, 2 * np.pi, 61)
    points: Floats = np.add(centre, np.stack([np.cos(angles), np.sin(angles)], axis=-1) * radii)
    return points
