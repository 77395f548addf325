"""Volumes, mass and the shape features, from the labels alone."""

import numpy as np

from scanwarden.analysis.measurements import Values
from scanwarden.schemas.cardiac_labels import LV, MYOCARDIUM, RV
from scanwarden.utils.arrays import Floats, Labels

GRAMS_PER_ML = 1.05
_INDEXED = ("lv_edv", "lv_esv", "rv_edv", "rv_esv", "lv_mass")


def compute_label_volumes(
    labels: Labels, label: int, spacing: Floats, slice_widths: Floats
) -> Floats:
    """Return the volume in mL of `label` in each frame of `labels` (frame, slice, x, y)."""
    areas = np.count_nonzero(labels == label, axis=(2, 3)) * spacing.prod()
    millilitres: Floats = areas @ slice_widths / 1000
    return millilitres


def measure_shape(
    ed_and_es: Labels, spacing: Floats, slice_widths: Floats, bsa: float | str
) -> Values:
    """Return the measurements of `ed_and_es` (2, slice, x, y). ED must have both ventricles."""
    (lv_edv, lv_esv), (rv_edv, rv_esv), (wall, _) = (
        compute_label_volumes(ed_and_es, label, spacing, slice_widths)
        for label in (LV, RV, MYOCARDIUM)
    )
    sizes = dict(zip(_INDEXED, (lv_edv, lv_esv, rv_edv, rv_esv, wall * GRAMS_PER_ML), strict=True))
    return {
        **sizes,
        **{f"{name}_index": bsa if isinstance(bsa, str) else x / bsa for name, x in sizes.items()},
        "bsa": bsa,
        "lv_ef": 100 * (1 - lv_esv / lv_edv),
        "rv_ef": 100 * (1 - rv_esv / rv_edv),
        "rv_lv_volume_ratio": rv_edv / lv_edv,
        "rv_lv_ratio": rv_edv / (lv_edv + wall),
        "myo_lv_ratio": wall / lv_edv,
    }
