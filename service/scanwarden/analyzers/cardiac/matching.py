"""Recognizes a short-axis cine by its geometry."""

import math

import numpy as np

from scanwarden.analysis.analyzer import Match
from scanwarden.analysis.context import ScanContext
from scanwarden.analysis.results import Skipped
from scanwarden.imaging.cine_grid import MIN_SLICES
from scanwarden.imaging.stack import compute_normal
from scanwarden.schemas.report import Route

# From apex to base in an average adult, in DICOM patient coordinates.
_HEART_LONG_AXIS = np.array([-0.60, 0.65, 0.47])
_MAX_TILT_DEGREES = 40


def match_short_axis(context: ScanContext) -> Match | Skipped:
    """Match a gated cine whose plane is close to the usual short-axis plane."""
    stack = context.stack
    if not (stack and stack.is_cine and stack.plane):
        return Skipped(reason="It is not a gated cine.", is_route_reason=False)
    cosine = abs(compute_normal(stack.plane) @ _HEART_LONG_AXIS) / np.linalg.norm(_HEART_LONG_AXIS)
    tilt = math.degrees(math.acos(min(cosine, 1)))
    cine = f"It is a gated cine, {tilt:.0f} degrees from the usual short-axis plane"
    if tilt > _MAX_TILT_DEGREES:
        return Skipped(reason=f"{cine}: a long-axis or other view.")
    if (slice_count := len(stack.slices)) < MIN_SLICES:
        return Skipped(reason=f"{cine}, but has fewer than {MIN_SLICES} slices.")
    phase_count = max(len(item.images) for item in stack.slices)
    return Match(Route.CARDIAC_SAX, f"{cine}, with {slice_count} slices of {phase_count} phases.")
