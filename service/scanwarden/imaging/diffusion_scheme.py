"""Groups diffusion encodings into shells and directions."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from scanwarden.imaging.instance import DiffusionEncoding
from scanwarden.utils.arrays import Bools, Floats, Ints

_MAX_UNWEIGHTED_B_VALUE = 9  # the imaging gradients alone give about 5 s/mm2
# Scanners write the b-values of one shell as 995, 1000 and 1005.
_SHELL_GAP, _RELATIVE_SHELL_GAP = 5, 0.05
_DIRECTION_TOLERANCE = 0.01  # about half a degree


@dataclass(frozen=True, eq=False)
class Scheme:
    """The diffusion encoding of each of a sequence of images or volumes."""

    b_values: Floats  # s/mm2, (n,)
    directions: Floats  # unit vectors, or zero where there is none, (n, 3)

    def select(self, indices: Ints | Bools) -> Scheme:
        """Return the scheme of the items at `indices`."""
        return Scheme(self.b_values[indices], self.directions[indices])

    @cached_property
    def shells(self) -> Floats:
        """The nominal b-value of each item's shell, (n,). It is 0 for an unweighted item."""
        b_values = np.where(self.b_values > _MAX_UNWEIGHTED_B_VALUE, self.b_values, 0)
        order = np.argsort(b_values)
        ordered, shells = b_values[order], np.zeros(len(order))
        is_gap = np.diff(ordered) > np.maximum(_SHELL_GAP, _RELATIVE_SHELL_GAP * ordered[:-1])
        for indices in np.split(order, np.flatnonzero(is_gap) + 1):
            median = np.median(b_values[indices])
            step = 5 if median < 500 else 10
            shells[indices] = step * np.round(median / step)
        return shells

    @cached_property
    def is_directional(self) -> Bools:
        """Whether each item is weighted along a known direction, (n,)."""
        is_directional: Bools = self.directions.any(axis=1) & (self.shells > 0)
        return is_directional

    @property
    def is_isotropic(self) -> Bools:
        """Whether each item is a mean that the scanner derived from its shell's directions."""
        return ~self.is_directional & np.isin(self.shells, self.shells[self.is_directional])

    @cached_property
    def labels(self) -> Ints:
        """A number for each item, which is equal for the same shell and direction, (n,)."""
        points = np.c_[self.shells, self.directions * self.is_directional[:, None]]
        distinct, inverse = np.unique(points.round(3), axis=0, return_inverse=True)
        neighbours = scipy.spatial.KDTree(distinct).query_ball_point(distinct, _DIRECTION_TOLERANCE)
        labels: Ints = np.array(list(map(min, neighbours)))[inverse]
        return labels

    @property
    def direction_count(self) -> int:
        """The number of distinct directions, summed over the shells."""
        return len(np.unique(self.labels[self.is_directional]))


def build_scheme(encodings: Iterable[DiffusionEncoding | None]) -> Scheme:
    """Return the scheme of `encodings`. Some scanners state nothing for an unweighted image."""
    rows = [(e.b_value, *(e.direction or (0, 0, 0))) if e else (0, 0, 0, 0) for e in encodings]
    table = np.array(rows, dtype=float).reshape(-1, 4)
    return Scheme(table[:, 0], table[:, 1:])


def is_weighted(encodings: Sequence[DiffusionEncoding | None]) -> bool:
    """Return whether any of `encodings` has more than the imaging gradients' weighting."""
    return any(item and item.b_value > _MAX_UNWEIGHTED_B_VALUE for item in encodings)
