"""The settings that adapt the deviation map to a contrast."""

import numpy as np
import scipy

from scanwarden.analysis.mni_template import load_mni_template
from scanwarden.analyzers.brain.rena import equalize_histogram
from scanwarden.schemas.records import Record
from scanwarden.schemas.report import Route
from scanwarden.utils.arrays import Floats


class Scoring(Record):
    """Stored with a reference. One that was fitted without them has these defaults."""

    # Whether each voxel is replaced by the minimum of its 6 mm neighbourhood.
    is_eroded: bool = False
    # Keeps a parcel that happens to vary little from giving huge z-scores.
    min_parcel_std: float = 0.05
    # Age and scanner effects are symmetric across the hemispheres; most lesions are not.
    symmetric_weight: float = 0.5
    # Near the midline, a lesion is its own mirror image.
    midline_weight: float = 0.8
    # A deviation is symmetric if its counterpart is within this many cells of its mirror position.
    mirror_tolerance: int = 0

    def standardize_voxels(self, voxels: Floats) -> Floats:
        """Return `voxels` (n_voxels,) as they are compared with the population."""
        equalized = equalize_histogram(voxels)
        if not self.is_eroded:
            return equalized
        mask, is_missing = load_mni_template().mask, np.isnan(equalized)
        grid = np.full(mask.shape, np.inf, dtype=np.float32)
        grid[mask] = np.where(is_missing, np.inf, equalized)
        eroded: Floats = np.where(is_missing, np.nan, scipy.ndimage.minimum_filter(grid, 3)[mask])
        return eroded


SCORING_BY_ROUTE = {
    Route.BRAIN_T1: Scoring(),
    # Fluid is as bright as a lesion, and its volume varies with age, but on both sides.
    Route.BRAIN_T2: Scoring(
        min_parcel_std=0.2, symmetric_weight=0.25, midline_weight=0.5, mirror_tolerance=1
    ),
    # Cortex, periventricular rims and flow artefacts are bright too, but thin.
    Route.BRAIN_FLAIR: Scoring(is_eroded=True, min_parcel_std=0.12),
}
