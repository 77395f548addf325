"""A segmented heart."""

from dataclasses import dataclass

import numpy as np

from scanwarden.analyzers.cardiac.view import View
from scanwarden.imaging.cine_grid import Cine
from scanwarden.utils.arrays import Floats, Ints, Labels


@dataclass(frozen=True, kw_only=True, eq=False)
class Heart:
    """A segmentation. Its arrays have the basal slice first, and are cropped to `box`."""

    cine: Cine
    order: Ints  # the cine's slices, from base to apex
    box: tuple[slice, slice]
    view: View  # with coordinates relative to the corner of `box`
    views: Floats  # (frame, slice, u, v)
    labels: Labels  # (frame, slice, x, y)
    ed: int
    es: int
    levels: Floats  # (2, slice, 2): at ED and ES, the mm from the base and from the apex
    # Both are fractions of the labelled volume at ED and ES.
    uncertainty: float  # the expected misclassified volume
    removed_fraction: float  # the LV volume that post-processing removed

    @property
    def slice_widths(self) -> Floats:
        """The width of each slice in mm, from base to apex."""
        return self.cine.slice_widths[self.order]

    @property
    def depths(self) -> Floats:
        """The distance of each slice from the most basal one, in mm."""
        depths: Floats = np.abs(self.cine.depths[self.order] - self.cine.depths[self.order[0]])
        return depths
