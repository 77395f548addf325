"""Decides whether a scan shows an ACR phantom."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from scanwarden.analysis.acr.localizer import Localizer, find_localizer
from scanwarden.analysis.acr.recognition import AcrSeries, find_acr_series
from scanwarden.analysis.context import ScanContext
from scanwarden.analysis.routing import explain_non_acquisition
from scanwarden.errors import InputError
from scanwarden.imaging.completeness import compute_slice_depths, is_localizer
from scanwarden.imaging.nifti import NiftiScan
from scanwarden.imaging.series import ImageSeries
from scanwarden.imaging.volume_files import open_image
from scanwarden.utils.arrays import Floats

_MAX_SLICES, _MAX_VOLUMES, _MAX_LOCALIZER_SLICES = 40, 4, 9
_MAX_PIXEL_MM, _MIN_FIELD_MM, _MAX_SIDE = 2.1, 140, 2048


def may_show_acr_phantom(context: ScanContext) -> bool:
    """Return whether the headers allow an ACR series or localizer."""
    if isinstance(stack := context.scan, NiftiScan):
        with suppress(InputError), open_image(Path(stack.path)) as image:
            return min((*image.shape, 1)[:3]) <= _MAX_SLICES
        return False
    if explain_non_acquisition(context) or not (stack.layout and (plane := stack.plane)):
        return False
    volume_count = max((len(item.images) for item in stack.slices), default=0)
    shape = (volume_count, len(stack.slices), stack.layout.rows, stack.layout.columns)
    spacing = np.array([plane.column_spacing, plane.row_spacing])
    return not stack.layout.is_echo_planar and _has_acr_geometry(shape, spacing)


def find_acr_phantom(context: ScanContext) -> AcrSeries | Localizer | None:
    """Return the ACR series or localizer that the scan's first volume shows, if any."""
    series = context.require_series() if may_show_acr_phantom(context) else None
    if series is None or not _has_acr_geometry(series.pixels.shape, series.spacing[:2]):
        return None
    images, spacing = np.nan_to_num(series.pixels[0], posinf=0, neginf=0), series.spacing[:2]
    has_few_slices = len(images) <= _MAX_LOCALIZER_SLICES
    if has_few_slices and (localizer := find_localizer(images, spacing)):
        return localizer
    # The axial images of a three-plane localizer are no test series.
    if has_few_slices and context.stack and is_localizer(context.stack):
        return None
    return find_acr_series(images, spacing, _compute_depths(context, series))


def _has_acr_geometry(shape: tuple[int, ...], spacing: Floats) -> bool:
    volume_count, slice_count, rows, columns = shape
    is_small = volume_count <= _MAX_VOLUMES and slice_count <= _MAX_SLICES
    is_wide = (spacing * (columns, rows)).min() >= _MIN_FIELD_MM and max(rows, columns) <= _MAX_SIDE
    return bool(is_small and is_wide and spacing.max() <= _MAX_PIXEL_MM)


def _compute_depths(context: ScanContext, series: ImageSeries) -> Floats:
    if (stack := context.stack) and stack.plane:
        # `series` has an empty image in the position of each missing slice.
        indices = np.unique([slice_index for _, slice_index in series.images])
        depths = compute_slice_depths(stack, stack.plane)
        return np.interp(np.arange(series.pixels.shape[1]), indices, depths)
    step = float(np.copysign(series.spacing[2], np.linalg.det(series.affine)))
    return step * np.arange(series.pixels.shape[1], dtype=float)
