"""Post-processes separately segmented slices into one connected pair of ventricles."""

import numpy as np
import scipy

from scanwarden.imaging.masks import select_largest_component
from scanwarden.schemas.cardiac_labels import LV, MYOCARDIUM, RV, select_left_ventricle
from scanwarden.utils.arrays import Bools, Labels

# The usual rule for the basal slice: a cavity that is less enclosed by wall is the atrium.
_MIN_ENCLOSED_FRACTION = 0.5
_MIN_WALL_PIXELS = 12


def clean_labels(labels: Labels) -> Labels:
    """Return one frame's `labels` (slice, x, y), base first, without atria and stray regions."""
    left = select_left_ventricle(labels)
    wall_areas = np.count_nonzero(labels == MYOCARDIUM, axis=(1, 2))
    middle = wall_areas @ np.arange(len(wall_areas)) / max(wall_areas.sum(), 1)
    for index, image in enumerate(labels):
        left[index] = select_largest_component(left[index])
        if not _is_ventricle(image * left[index], may_be_apex=bool(index > middle)):
            left[index] = False
    slices = _find_longest_run(np.count_nonzero(left, axis=(1, 2)) > 0)
    left[: slices.start], left[slices.stop :] = False, False
    right = labels == RV
    # The RV may reach one slice past the LV's apex. Above the LV's base, it is the atrium.
    right[: slices.start], right[slices.stop + 1 :] = False, False
    kept: Labels = labels * (left | (right & select_largest_component(right | left)))
    return kept


def _compute_enclosed_fraction(image: Labels) -> float:
    """Return the fraction of the cavity's perimeter in `image` that is myocardium."""
    cavity = image == LV
    perimeter = image[scipy.ndimage.binary_dilation(cavity) & ~cavity]
    return float(np.mean(perimeter == MYOCARDIUM)) if perimeter.size else 0


def _is_ventricle(image: Labels, *, may_be_apex: bool) -> bool:
    """Return whether `image` shows the LV. Only the apex may lack an enclosed cavity."""
    if np.count_nonzero(image == MYOCARDIUM) < _MIN_WALL_PIXELS:
        return False
    return may_be_apex or _compute_enclosed_fraction(image) >= _MIN_ENCLOSED_FRACTION


def _find_longest_run(present: Bools) -> slice:
    run = np.flatnonzero(select_largest_component(present))
    return slice(int(run[0]), int(run[-1]) + 1) if run.size else slice(0, 0)
