"""Recognizes a brain scan: first by its header, then by its pixels."""

import re

import numpy as np

from scanwarden.analysis.acr.scan import find_acr_phantom
from scanwarden.analysis.analyzer import Match
from scanwarden.analysis.common_definitions import NOT_INTACT, create_incomplete_finding
from scanwarden.analysis.context import ScanContext
from scanwarden.analysis.measurements import build_unmeasured_stage
from scanwarden.analysis.phantom import (
    create_missing_organ_finding,
    create_phantom_finding,
    is_phantom,
)
from scanwarden.analysis.results import AnalyzerResult, Skipped
from scanwarden.analysis.routing import create_rejection, require_match
from scanwarden.analyzers.brain.alignment import Alignment, align_template
from scanwarden.analyzers.brain.definitions import (
    CHECKS,
    COVERAGE,
    COVERAGE_ADVICE,
    MEASUREMENTS,
    ROUTES,
)
from scanwarden.analyzers.brain.head import FoundBrain
from scanwarden.analyzers.brain.outline import find_rounded_ends
from scanwarden.analyzers.brain.traits import read_traits
from scanwarden.analyzers.brain.weighting import describe_timing, find_weighting
from scanwarden.imaging.cine_grid import MIN_SLICES
from scanwarden.imaging.completeness import Grid
from scanwarden.imaging.mp2rage import has_uni_background, shift_signed_uni
from scanwarden.imaging.nifti import NiftiScan
from scanwarden.imaging.volume import Volume
from scanwarden.schemas.report import Route

# Thinner stacks are slabs through the pituitary, orbits or hippocampus, not whole brains.
_MIN_BRAIN_EXTENT_MM = 70
_WHOLE_HEAD_FIELD_MM = 200
_MAX_PIXEL_MM = 2.5
_NOT_INTACT = build_unmeasured_stage(MEASUREMENTS, CHECKS, NOT_INTACT)
_HEAD_PARTS = {"BRAIN", "HEAD", "SKULL"}
_OTHER_PARTS = re.compile(
    "SPINE|CHEST|THORAX|HEART|BREAST|ABDOM|LIVER|KIDNEY|PANCREAS|PELVI|PROSTATE|UTERUS|RECTUM|"
    "BLADDER|HIP|THIGH|KNEE|CALF|LEG|ANKLE|FOOT|SHOULDER|ARM|ELBOW|WRIST|HAND|EXTREMITY",
    re.IGNORECASE,
)


def match_anatomical_scan(context: ScanContext) -> Match | Skipped:
    """Match a single volume with a T1, T2 or FLAIR weighting."""
    stack = context.stack
    if not (stack and (layout := stack.layout)) or (stack.is_cine and layout.plane):
        return Skipped(reason="It is not an anatomical volume.", is_route_reason=False)
    weighting = find_weighting(layout, context.header)
    sequence = f"It is {weighting.name} ({describe_timing(layout)})"
    if weighting.route is Route.NONE:
        return Skipped(reason=f"{sequence}, not a T1, T2 or FLAIR.")
    if layout.plane is None:
        return Skipped(reason="Its images have no position or orientation.")
    if len(stack.slices) < MIN_SLICES:
        return Skipped(reason=f"{sequence}, but has fewer than {MIN_SLICES} slices.")
    if min(len(item.images) for item in stack.slices) > 1:
        return Skipped(reason=f"{sequence}, but is a series of volumes over time.")
    if (pixel_mm := max(layout.plane.row_spacing, layout.plane.column_spacing)) > _MAX_PIXEL_MM:
        return Skipped(reason=f"Its {pixel_mm:.1f} mm pixels are too coarse to be anatomical.")
    is_head = not _HEAD_PARTS.isdisjoint(context.header.get_codes("BodyPartExamined"))
    return Match(weighting.route, f"{sequence}.", expects_anatomy=is_head)


def find_brain(
    context: ScanContext, match: Match
) -> tuple[AnalyzerResult | Skipped, FoundBrain | None]:
    """Return the partial result, and the aligned brain if it is complete enough to measure."""
    if context.compute_once(find_acr_phantom):
        return Skipped(reason="Its pixels show an ACR phantom."), None
    if (volume := context.require_volume()) is None:
        if match.route is None:
            return Skipped(reason=match.reason), None
        return AnalyzerResult(route=match.route, reason=match.reason).merge(_NOT_INTACT), None
    volume = shift_signed_uni(volume)
    alignment = _search_for_brain(context, volume, match)
    if alignment is None or not _is_brain(alignment, volume):
        return _explain_missing_brain(context, volume, match), None
    route = match.route or _classify_contrast(alignment)
    reason, findings = f"{match.reason} Its pixels show a brain.", []
    is_intact = not context.list_integrity_findings()
    if context.stack and is_intact and (problem := _describe_irregularity(context.grid)):
        findings.append(create_incomplete_finding(problem))
    if (coverage := alignment.coverage) < context.settings.analysis.min_brain_coverage:
        findings += [
            create_incomplete_finding(f"The images cover only {coverage:.0%} of the brain."),
            COVERAGE.create(f"Part of the brain lies outside the images. {COVERAGE_ADVICE}"),
        ]
    if findings or not is_intact:
        return AnalyzerResult(route=route, reason=reason, findings=findings).merge(
            _NOT_INTACT
        ), None
    scan = context.scan
    traits = read_traits(context.header, scan.path if isinstance(scan, NiftiScan) else "")
    brain = FoundBrain(volume=volume, alignment=alignment, traits=traits)
    return AnalyzerResult(route=route, reason=reason), brain


def require_brain(context: ScanContext, route: Route) -> FoundBrain:
    """Return the complete brain of a training scan for `route`, or raise `InputError`."""
    result, found = find_brain(
        context, require_match(context, route, ROUTES, match_anatomical_scan)
    )
    if found and isinstance(result, AnalyzerResult) and result.route is route:
        return found
    raise create_rejection(context, route, result)


def _search_for_brain(context: ScanContext, volume: Volume, match: Match) -> Alignment | None:
    """Search less where neither the header nor the outline suggests a head."""
    if volume.extent.min() < _MIN_BRAIN_EXTENT_MM:
        return None
    if match.expects_anatomy or has_uni_background(volume.voxels):
        return align_template(volume)
    sides = find_rounded_ends(volume)
    is_other_part = _OTHER_PARTS.search(context.header.get_text("BodyPartExamined") or "")
    if "S" not in sides and (is_other_part or sides.isdisjoint("LR")):
        return None
    # A head that lies otherwise than its header says still narrows along every axis.
    is_rounded = all(sides & set(names) for names in ("LR", "PA", "IS"))
    return align_template(volume, is_upright_only=not is_rounded)


def _describe_irregularity(grid: Grid) -> str | None:
    if not grid.is_even:
        return "The slices are unevenly spaced."
    if grid.frames_per_slice > 1:
        return "The stack holds several volumes, and one was expected."
    return None


def _is_brain(alignment: Alignment, volume: Volume) -> bool:
    return alignment.shows_brain or (alignment.suggests_brain and not is_phantom(volume))


def _classify_contrast(alignment: Alignment) -> Route:
    grey, white = alignment.similarity.grey, alignment.similarity.white
    if white < 0:
        return Route.BRAIN_T2
    return Route.BRAIN_T1 if white > 1.15 * grey else Route.BRAIN_FLAIR


def _explain_missing_brain(context: ScanContext, volume: Volume, match: Match) -> Skipped:
    findings = []
    if is_phantom(volume):
        findings.append(create_phantom_finding("head"))
        explanation = findings[0].message
    elif (extent_mm := volume.extent.min()) < _MIN_BRAIN_EXTENT_MM:
        explanation = f"It spans only {extent_mm:.0f} mm, too little for a whole brain."
        is_3d = context.stack and context.stack.layout and context.stack.layout.is_3d
        if match.expects_anatomy and is_3d and _is_wide_sagittal(volume):
            findings.append(create_incomplete_finding(explanation))
    else:
        explanation = "No brain was found in its pixels."
        if match.expects_anatomy:
            findings.append(create_missing_organ_finding("head", "brain"))
    return Skipped(reason=f"{match.reason} {explanation}", findings=findings)


def _is_wide_sagittal(volume: Volume) -> bool:
    """Detect a truncated 3D head scan: a planned thin slab has a smaller field of view."""
    is_sagittal = np.abs(volume.affine[:3, 2]).argmax() == 0
    return bool(is_sagittal and volume.extent[:2].min() >= _WHOLE_HEAD_FIELD_MM)
