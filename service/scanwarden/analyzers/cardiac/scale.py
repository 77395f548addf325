"""Detects a wrong voxel size from the size of the stack and of the left ventricle."""

import numpy as np

from scanwarden.analysis.common_definitions import INCONSISTENT
from scanwarden.analyzers.cardiac.heart import Heart
from scanwarden.analyzers.cardiac.shape import compute_label_volumes
from scanwarden.imaging.body import Body
from scanwarden.imaging.cine_grid import Cine
from scanwarden.schemas.cardiac_labels import LV, select_left_ventricle
from scanwarden.schemas.report import Finding

# A stack with thinner slices is 3D, and then covers more than this.
_MIN_SLICE_MM, _MIN_COVERAGE_MM = 3, 40
_MAX_SLICE_MM = 30
_MIN_MATRIX = 32
# In ACDC's 100 expert segmentations, the LV is 0.72 to 1.5 times as long as it is wide, and its
# cavity at ED is at least 49 mL.
_LENGTH_TO_WIDTH = (0.62, 2.0)
_MIN_EDV_ML, _MIN_EDV_INDEX = 25, 15


def check_stack_scale(cine: Cine) -> str | None:
    """Return why the slice spacing of `cine` is implausible, or None."""
    spacing, coverage = float(np.median(cine.slice_widths)), cine.slice_widths.sum()
    is_thin = spacing < _MIN_SLICE_MM and coverage < _MIN_COVERAGE_MM
    if min(cine.pixels.shape[2:]) < _MIN_MATRIX or not (is_thin or spacing > _MAX_SLICE_MM):
        return None
    return f"its {len(cine.depths)} slices are {spacing:.3g} mm apart and cover {coverage:.0f} mm"


def check_ventricle_scale(heart: Heart, body: Body, *, is_child: bool) -> str | None:
    """Return why the size of a fully covered left ventricle is implausible, or None."""
    spacing, widths, labels = heart.cine.spacing, heart.slice_widths, heart.labels[[heart.ed]]
    (edv,) = compute_label_volumes(labels, LV, spacing, widths)
    if isinstance(area := body.surface_area, str):
        min_edv = 0.0 if is_child else _MIN_EDV_ML
    else:
        min_edv = _MIN_EDV_INDEX * area
    if edv < min_edv:
        return f"the left ventricle would hold only {edv:.0f} mL at end-diastole"
    areas = np.count_nonzero(select_left_ventricle(labels[0]), axis=(1, 2)) * spacing.prod()
    length, width = widths[areas > 0].sum(), 2 * np.sqrt(areas.max() / np.pi)
    if _LENGTH_TO_WIDTH[0] <= length / width <= _LENGTH_TO_WIDTH[1]:
        return None
    return f"the left ventricle would be {length:.0f} mm long and {width:.0f} mm wide"


def create_scale_finding(problem: str) -> Finding:
    """Return `input.inconsistent` for a `problem` that one of the checks returned."""
    return INCONSISTENT.create(
        f"The voxel size or slice spacing is implausible for a heart: {problem}. "
        "No volume was measured. Check the header against the scanner's."
    )
