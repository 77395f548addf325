"""Finds contradictory or implausible UIDs, scaling, timing and geometry in an MR stack."""

import math
from collections.abc import Iterator
from statistics import median

import numpy as np

from scanwarden.analysis.common_definitions import INCONSISTENT
from scanwarden.checks.slice_repeats import check_repeated_headers, has_collapsed_positions
from scanwarden.imaging.cine_slices import MIN_PHASES
from scanwarden.imaging.completeness import Grid, compute_slice_depths, is_localizer
from scanwarden.imaging.conversion import count_unequal_copies
from scanwarden.imaging.header import Header
from scanwarden.imaging.instance import Layout, Plane
from scanwarden.imaging.mosaic import is_tiled
from scanwarden.imaging.series_groups import MIN_FRAGMENT_COUNT
from scanwarden.imaging.stack import Stack
from scanwarden.schemas.report import Finding, Severity

_MIN_MATRIX = 32  # smaller images are not checked for plausibility
_FIELD_OF_VIEW_MM, _THICKNESS_MM = (8, 700), (0.02, 200)
_SIZE_TOLERANCE = 0.1
_MAX_SHEAR_DEGREES = 5
# Zero-filling reconstructs up to four slices for each thickness.
_INTERPOLATION_FACTORS = (1, 2, 4)
_REPEATED_PHASES_FACTOR = 1.8
_ADVICE = "If the files were anonymized or converted, check that step."


def list_stack_inconsistencies(stack: Stack, grid: Grid, header: Header) -> list[Finding]:
    """Return an `input.inconsistent` finding for each problem of `stack`."""
    layout = stack.layout
    assert layout
    problems, severity = list(_check_uids(stack)), Severity.REVIEW
    is_large = min(layout.rows, layout.columns) >= _MIN_MATRIX
    if is_large and not layout.is_derived:
        problems += [*_check_pixel_values(stack), *_check_phases(stack, layout, header)]
        problems += check_repeated_headers(stack)
    if is_large and not (layout.is_derived or is_localizer(stack) or is_tiled(header)):
        if layout.plane:
            problems += _check_sizes(layout, layout.plane, header)
            problems += _check_positions(stack, layout, layout.plane, grid)
        else:
            # Without sequence timing either, the object is an export and not a scanner's series.
            if not (problems or layout.repetition_time or layout.echo_time):
                severity = Severity.INFO
            problems.append(
                "The images lack a valid ImagePositionPatient, ImageOrientationPatient or "
                "PixelSpacing, so they form no volume."
            )
    return [INCONSISTENT.create(f"{problem} {_ADVICE}", severity) for problem in problems]


def _check_uids(stack: Stack) -> Iterator[str]:
    count = len(stack.members)
    if (uid_count := len({(m.series_uid, m.uid) for m in stack.members})) < count:
        yield (
            f"Different images share a SOPInstanceUID: {count} files have {uid_count} distinct "
            "values, and a PACS keeps one file for each."
        )
    if MIN_FRAGMENT_COUNT <= count == len(stack.images) <= len(stack.series_keys):
        yield (
            f"The {count} images have no common SeriesInstanceUID, or no common StudyInstanceUID. "
            "They were joined by their series number and description."
        )


def _check_pixel_values(stack: Stack) -> Iterator[str]:
    images = stack.images
    stated = {(image.slope, image.intercept) for image in images if image.has_rescale}
    count = sum(not i.has_rescale and (i.slope, i.intercept) not in stated for i in images)
    if stated and count:
        yield (
            f"RescaleSlope or RescaleIntercept is missing in {count} of {len(images)} images, so "
            "their intensities are on another scale."
        )
    if count := count_unequal_copies(stack):
        yield (
            f"Of the excluded images, {count} have the SOPInstanceUID or the header of an analyzed "
            "image, but other pixels."
        )


def _check_phases(stack: Stack, layout: Layout, header: Header) -> Iterator[str]:
    times = [[image.trigger_time for image in item.images] for item in stack.slices]
    if not stack.is_cine:
        is_gated = not {"CG", "PPG"}.isdisjoint(header.get_codes("ScanOptions"))
        is_untimed = len(times[0]) >= MIN_PHASES and set(times[0]) == {None}
        if is_gated and is_untimed and layout.plane and not layout.is_echo_planar:
            yield "The gated series lacks TriggerTime, so it is not recognized as a cine."
        return
    max_count = _REPEATED_PHASES_FACTOR * median(map(len, times))
    if any(None in item or (len(item) > 1 and not any(item)) for item in times):
        yield "The cine lacks TriggerTime, so its phases were ordered by InstanceNumber."
    elif count := sum(len(item) > max_count or 2 * len(set(item)) <= len(item) for item in times):
        yield (
            f"{count} of {len(times)} slices hold several acquisitions, which their times and "
            "instance numbers do not separate."
        )


def _check_sizes(layout: Layout, plane: Plane, header: Header) -> Iterator[str]:
    extents = layout.rows * plane.row_spacing, layout.columns * plane.column_spacing
    size = (
        f"PixelSpacing is {plane.row_spacing:.3g} x {plane.column_spacing:.3g} mm, which gives a "
        f"field of view of {extents[0]:.0f} x {extents[1]:.0f} mm"
    )
    diameter = header.get_positive_number("ReconstructionDiameter")
    if not _FIELD_OF_VIEW_MM[0] <= max(extents) <= _FIELD_OF_VIEW_MM[1]:
        yield f"{size}. That is implausible."
    elif diameter and not any(_is_close(extent, diameter) for extent in extents):
        yield f"{size}, but ReconstructionDiameter is {diameter:.0f} mm."
    if layout.thickness and not _THICKNESS_MM[0] <= layout.thickness <= _THICKNESS_MM[1]:
        yield f"SliceThickness is {layout.thickness:.3g} mm, which is implausible."


def _check_positions(stack: Stack, layout: Layout, plane: Plane, grid: Grid) -> Iterator[str]:
    if len(stack.slices) == 1:
        if layout.is_3d and len(stack.images) == 1:
            yield (
                "The series holds one slice of a 3D acquisition. The others are missing, or have "
                "another geometry, study UID or series UID."
            )
        elif has_collapsed_positions(stack, layout):
            yield "ImagePositionPatient and ImageOrientationPatient put all images in one slice."
        return
    steps = np.linalg.norm(np.diff([item.position for item in stack.slices], axis=0), axis=1)
    distances = np.diff(compute_slice_depths(stack, plane))
    cosine = np.median(distances / steps)
    if (degrees := math.degrees(math.acos(min(cosine, 1)))) > _MAX_SHEAR_DEGREES:
        yield (
            f"ImagePositionPatient advances at {degrees:.0f} degrees to the normal of "
            "ImageOrientationPatient."
        )
    elif len(stack.series_keys) == 1:
        distance = float(np.quantile(distances, 0.5, method="lower"))
        yield from _check_slice_distance(layout, distance, has_gaps=grid.has_gaps)


def _check_slice_distance(layout: Layout, distance: float, *, has_gaps: bool) -> Iterator[str]:
    thickness, spacing = layout.thickness or 0, layout.slice_spacing
    factors = _INTERPOLATION_FACTORS if layout.is_3d else (1,)
    if spacing:
        # Some scanners write the gap between slices as their spacing.
        expected = [thickness + spacing, *(spacing / factor for factor in factors)]
    elif layout.is_3d and thickness:
        expected = [thickness / factor for factor in factors]
    else:  # 2D slices may have any gap, and overlap a little
        expected = [max(distance, thickness / _INTERPOLATION_FACTORS[-1])]
    if not has_gaps and not any(_is_close(distance, value) for value in expected):
        keyword = "SpacingBetweenSlices" if spacing else "SliceThickness"
        yield (
            f"The slice positions are {distance:.3g} mm apart, but {keyword} is "
            f"{spacing or thickness:.3g} mm."
        )


def _is_close(first: float, second: float) -> bool:
    return math.isclose(first, second, rel_tol=_SIZE_TOLERANCE)
