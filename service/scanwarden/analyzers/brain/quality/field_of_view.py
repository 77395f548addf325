"""Measures the effects of too small a field of view: brain truncation and wrap-around."""

from itertools import pairwise

import numpy as np
import scipy
from nibabel.affines import apply_affine

from scanwarden.analysis.mni_template import load_mni_template
from scanwarden.imaging.volume import Volume
from scanwarden.utils.arrays import Bools, Floats, Ints

_SIDES = (("left side", "right side"), ("back", "front"), ("bottom", "top"))
_MIN_TISSUE = 0.6
_MAX_ENCODED_MM = 2.6
_WRAP_DEPTH_MM = 30
_MIN_CONTINUITY = 0.75


def measure_cut_area(mask: Volume) -> tuple[float, str]:
    """Return the area in cm2 over which the brain is truncated, and the most affected side.

    `mask` is on the template's grid, with NaN outside the scan.
    """
    brain, outside = mask.voxels > 0.5, np.isnan(mask.voxels)
    faces = {}
    for axis, sides in enumerate(_SIDES):
        inner, outer = np.moveaxis(brain, axis, 0), np.moveaxis(outside, axis, 0)
        faces[sides[0]] = int((inner[1:] & outer[:-1]).sum())
        faces[sides[1]] = int((inner[:-1] & outer[1:]).sum())
    face_cm2 = np.prod(mask.spacing) ** (2 / 3) / 100
    area = face_cm2 * np.linalg.norm([faces[low] + faces[high] for low, high in _SIDES])
    return float(area), max(faces, key=faces.__getitem__)


def measure_wrap_area(flat: Volume, pose: Floats) -> float:
    """Return the area in cm2 over which tissue wraps around into the brain."""
    world = load_mni_template().points @ pose[:, :3].T + pose[:, 3]
    brain = np.rint(apply_affine(np.linalg.inv(flat.affine), world)).astype(int)
    brain = np.clip(brain, 0, np.array(flat.voxels.shape) - 1)
    # Thick slices are excited separately, so there is no wrap-around across them.
    encoded = np.flatnonzero(flat.spacing <= _MAX_ENCODED_MM).tolist()
    return max((_measure_axis_wrap(flat, brain, axis) for axis in encoded), default=0)


def _measure_axis_wrap(flat: Volume, brain: Ints, axis: int) -> float:
    slices = np.moveaxis(flat.voxels, axis, 0)
    crossing = (slices[0] > _MIN_TISSUE) & (slices[-1] > _MIN_TISSUE)
    if crossing.sum() < 10 or len(slices) < 4 or not _has_continuous_edges(slices, crossing):
        return 0
    max_depth = min(round(_WRAP_DEPTH_MM / flat.spacing[axis]), len(slices) // 2)
    meets_brain = np.zeros_like(crossing)
    indices = brain[:, axis]
    for inwards, depths in ((slices, indices), (slices[::-1], len(slices) - 1 - indices)):
        # Air and the skull are dark, so only wrapped tissue is bright all the way to the brain.
        run_lengths = np.logical_and.accumulate(inwards[:max_depth] > _MIN_TISSUE).sum(axis=0)
        columns = np.delete(brain[depths < max_depth], axis, axis=1)
        reached = depths[depths < max_depth] < run_lengths[tuple(columns.T)]
        meets_brain[tuple(columns[reached].T)] = True
    return float((crossing & meets_brain).sum() * np.prod(np.delete(flat.spacing, axis)) / 100)


def _has_continuous_edges(slices: Floats, mask: Bools) -> bool:
    """Detect wrap-around: opposite edges correlate like adjacent slices, unlike after cropping."""
    details = [
        (scipy.ndimage.gaussian_filter(image, 1) - scipy.ndimage.gaussian_filter(image, 4))[mask]
        for image in slices[[-2, -1, 0, 1]]
    ]
    before, across, after = (
        a @ b / (np.linalg.norm(a) * np.linalg.norm(b) + 1e-9) for a, b in pairwise(details)
    )
    return bool(across > _MIN_CONTINUITY * max((before + after) / 2, 0.3))
