"""Checks that a segmentation is anatomically plausible. The limits lie far beyond any disease."""

import numpy as np

from scanwarden.analyzers.cardiac.borders import WallBorders
from scanwarden.analyzers.cardiac.heart import Heart
from scanwarden.analyzers.cardiac.shape import compute_label_volumes
from scanwarden.imaging.cine_grid import MIN_SLICES
from scanwarden.schemas.cardiac_labels import STRUCTURES

_MAX_UNCERTAINTY = 0.25
_MAX_REMOVED_FRACTION = 0.15
_MAX_EDGE_MM = 30
_MAX_ELONGATION = 1.7
_MAX_EDV_ML = 900
_RV_TO_LV = (0.08, 8)
_MIN_EF = 0.02
_MAX_WALL_CHANGE = 1.6


def check_plausibility(heart: Heart, ed_borders: WallBorders) -> str | None:
    """Return the reason why the segmentation of `heart` is implausible, or None."""
    if _has_blank_image(heart):
        return "an image is blank, between slices that are not"
    if len(ed_borders.slices) < MIN_SLICES:
        return f"the left ventricle was found in fewer than {MIN_SLICES} slices"
    right, wall, left = (
        compute_label_volumes(heart.labels, label, heart.cine.spacing, heart.slice_widths)
        for label in STRUCTURES
    )
    ed, es = heart.ed, heart.es
    offsets = ed_borders.outer - ed_borders.outer.mean(axis=1, keepdims=True)
    long_axis, short_axis = np.linalg.svd(offsets, compute_uv=False).T
    checks = {
        "the network is unsure of much of its outline": heart.uncertainty > _MAX_UNCERTAINTY,
        "the heart runs off the edge of the image": _measure_edge_contact(heart) > _MAX_EDGE_MM,
        "the left ventricle falls into parts": heart.removed_fraction > _MAX_REMOVED_FRACTION,
        "the left ventricle is not round, so this may not be a short-axis view": (
            np.median(long_axis / short_axis) > _MAX_ELONGATION
        ),
        "a ventricle is larger than any heart's; check the voxel sizes": (
            max(left[ed], right[ed]) > _MAX_EDV_ML
        ),
        "one ventricle is all but missing": not _RV_TO_LV[0] < right[ed] / left[ed] < _RV_TO_LV[1],
        "the left ventricle does not contract, so the frames may all show one moment": (
            left[es] > (1 - _MIN_EF) * left[ed]
        ),
        "the volume of the myocardium changes greatly over the beat": (
            wall.max() > _MAX_WALL_CHANGE * np.median(wall)
            or np.median(wall) > _MAX_WALL_CHANGE * wall.min()
        ),
    }
    return next((reason for reason, has_failed in checks.items() if has_failed), None)


def _measure_edge_contact(heart: Heart) -> float:
    """Return the longest contact with an image edge in mm. Labels end up to 3 pixels short."""
    ed_labels, (x_mm, y_mm) = heart.labels[heart.ed], heart.cine.spacing
    lengths = (
        np.count_nonzero(ed_labels.take([3, -4], axis=1, mode="wrap"), axis=2) * y_mm,
        np.count_nonzero(ed_labels.take([3, -4], axis=2, mode="wrap"), axis=1) * x_mm,
    )
    return float(np.max(lengths))


def _has_blank_image(heart: Heart) -> bool:
    has_signal = np.ptp(heart.views, axis=(2, 3)) > 0
    filled = np.flatnonzero(has_signal.any(axis=0))
    return not (filled.size and has_signal[:, filled[0] : filled[-1] + 1].all())
