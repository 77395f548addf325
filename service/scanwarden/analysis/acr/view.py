"""An image in the phantom's coordinates."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from scanwarden.analysis.acr.outline import sample_image
from scanwarden.errors import ScanwardenError
from scanwarden.utils.arrays import Floats


class NotMeasurableError(ScanwardenError):
    """A test cannot be measured. The message is a lower-case clause with the reason."""


@dataclass(frozen=True)
class View:
    """An image with x to the right and y downwards, in millimetres from `origin`."""

    image: Floats  # (row, column)
    spacing: Floats  # (2,), between columns and between rows
    origin: Floats  # (2,), in millimetres from the first pixel
    basis: Floats = field(default_factory=lambda: np.eye(2))  # columns: the unit x and y vectors

    def sample(self, x: ArrayLike, y: ArrayLike, order: int = 1) -> Floats:
        """Return the image at `x` and `y`, which are broadcast, by a spline of `order`."""
        points = np.stack(np.broadcast_arrays(x, y), axis=-1) @ self.basis.T + self.origin
        return sample_image(self.image, self.spacing, points, order)

    def compute_pixel_coordinates(self) -> Floats:
        """Return the x and y of every pixel, (2, row, column)."""
        points = np.moveaxis(np.indices(self.image.shape)[::-1], 0, -1) * self.spacing
        coordinates: Floats = (points - self.origin) @ np.linalg.inv(self.basis).T
        return np.moveaxis(coordinates, -1, 0)

    def measure_darkness(
        self, x: ArrayLike, y: ArrayLike, normal_x: ArrayLike, normal_y: ArrayLike
    ) -> Floats:
        """Return how much darker a line of points is than the water on both sides, from 0 to 1.

        The points run along the last axis. The water is one normal away, so shading cancels.
        """
        x, y, normal_x, normal_y = np.broadcast_arrays(x, y, normal_x, normal_y)
        signs = np.array([-1, 0, 1]).reshape(-1, *[1] * x.ndim)
        before, line, after = self.sample(x + signs * normal_x, y + signs * normal_y)
        water = np.minimum(before, after)
        # Between two dark flanks, the ratio would be noise.
        floor = 0.08 * np.quantile(self.image[::8, ::8], 0.95) + 1e-30
        darkness = (water - line) / np.maximum(water, floor)
        median: Floats = np.median(np.clip(darkness, 0, 1), axis=-1)
        return median


def build_rotation(angle: float) -> Floats:
    """Return the matrix that turns x towards y by `angle` radians."""
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
