"""The label values of a cardiac segmentation, and functions of the labels alone."""

import numpy as np

from scanwarden.utils.arrays import Bools, Labels

RV, MYOCARDIUM, LV = STRUCTURES = (1, 2, 3)
N_LABELS = 4
# The network that produces the labels: a model directory, and a key of `Report.versions`.
CARDIAC_SEGMENTATION = "cardiac-segmentation"


def select_left_ventricle(labels: Labels) -> Bools:
    """Return the mask of the left ventricular cavity and myocardium in `labels`."""
    return labels >= MYOCARDIUM


def is_base_first(labels: Labels) -> bool:
    """Return whether the heart in `labels` (slice, x, y) narrows from the first slice on."""
    areas = np.count_nonzero(labels, axis=(1, 2))
    areas = areas[areas > 0]
    half = len(areas) // 2
    return bool(areas[:half].sum() >= areas[len(areas) - half :].sum())
