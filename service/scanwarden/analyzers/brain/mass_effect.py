"""Keeps a T1's deviation map from peaking in the normal tissue that a lesion displaces.

A shifted ventricle is fluid where the population has white matter, and a compressed one is the
reverse. Either can deviate more than the lesion, whose signal is seldom that of those tissues.
"""

import numpy as np

from scanwarden.analyzers.brain.peaks import MAX_NORMAL_HEIGHT
from scanwarden.analyzers.brain.reference import BrainReference
from scanwarden.schemas.report import Route
from scanwarden.utils.arrays import Floats

_DISPLACEMENT_WEIGHT = 0.4
# Intensities on the scale of `equalize_histogram`.
_MAX_FLUID, _MIN_GREY_MATTER, _MAX_WHITE_MATTER = 0.35, 0.5, 1.15


def attenuate_mass_effect(deviation: Floats, parcels: Floats, reference: BrainReference) -> Floats:
    """Return `deviation`, the map of `parcels`, with displaced tissue attenuated around a lesion.

    If no abnormal peak would remain, the fluid itself is the anomaly, and the map is unchanged.
    """
    norms, fitted = reference.norms, reference.parameters
    if fitted.route is not Route.BRAIN_T1 or not _has_abnormal_peak(deviation):
        return deviation
    attenuated = norms.compute_deviation(shrink_displacement(parcels, norms.mean), fitted.scoring)
    return attenuated if _has_abnormal_peak(attenuated) else deviation


def shrink_displacement(parcels: Floats, mean: Floats) -> Floats:
    """Move those `parcels` towards `mean` that could be displaced fluid or white matter."""
    fluid_fraction = np.interp(parcels, (_MAX_FLUID, _MIN_GREY_MATTER), (1, 0))
    darker = fluid_fraction * np.minimum(parcels - mean, 0)
    brighter = np.maximum(np.minimum(parcels, _MAX_WHITE_MATTER) - mean, 0)
    shrunk: Floats = parcels - (1 - _DISPLACEMENT_WEIGHT) * (darker + brighter)
    return shrunk.astype(np.float32)


def _has_abnormal_peak(deviation: Floats) -> bool:
    return bool(np.abs(deviation).max() > MAX_NORMAL_HEIGHT)
