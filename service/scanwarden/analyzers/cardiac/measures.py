"""Computes all measurements of a segmented heart."""

from dataclasses import dataclass

from scanwarden.analysis.measurements import Values
from scanwarden.analyzers.cardiac.acquisition import measure_acquisition
from scanwarden.analyzers.cardiac.borders import WallBorders, average_by_segment, trace_borders
from scanwarden.analyzers.cardiac.heart import Heart
from scanwarden.analyzers.cardiac.motion import (
    N_FRAMES,
    TOO_FEW_FRAMES,
    compute_radius_disparity,
    compute_thickness_disparity,
    select_middle_slices,
    select_motion_frames,
    track_wall,
)
from scanwarden.analyzers.cardiac.plausibility import check_plausibility
from scanwarden.analyzers.cardiac.shape import measure_shape
from scanwarden.imaging.body import Body
from scanwarden.ml.store import StoredModel
from scanwarden.utils.arrays import Floats


@dataclass(frozen=True, kw_only=True, eq=False)
class MeasuredHeart:
    """A heart's measurements, and its regional wall thickness and motion."""

    values: Values
    acquisition: Values  # those of `values` that need only approximate contours
    # Each is (slice, segment), in mm, without the basal and apical slices.
    thickness: Floats  # at ED
    inward_motion: Floats  # of the inner border, from ED to ES


def measure_heart(heart: Heart, body: Body, flow_weights: StoredModel) -> MeasuredHeart | str:
    """Return the measurements of `heart`, or the reason why its segmentation is implausible."""
    spacing, ed_es_labels = heart.cine.spacing, heart.labels[[heart.ed, heart.es]]
    borders = trace_borders(ed_es_labels[0], spacing, heart.view.angle)
    if reason := check_plausibility(heart, borders):
        return reason
    middle = select_middle_slices(borders)
    radii, thicknesses = track_wall(heart, middle, [heart.es], flow_weights)
    acquisition = measure_acquisition(heart, borders)
    values: Values = {
        **measure_shape(ed_es_labels, spacing, heart.slice_widths, body.surface_area),
        "max_wall_thickness": float(borders.thickness.max()),
        "rmd_es": compute_radius_disparity(radii),
        "tmd_es": compute_thickness_disparity(thicknesses),
        "ed_frame": heart.ed + 1,
        "es_frame": heart.es + 1,
        **_measure_cycle_motion(heart, middle, flow_weights),
        **acquisition,
    }
    return MeasuredHeart(
        values=values,
        acquisition=acquisition,
        thickness=average_by_segment(middle.thickness),
        inward_motion=radii[0] - radii[1],
    )


def _measure_cycle_motion(heart: Heart, middle: WallBorders, flow_weights: StoredModel) -> Values:
    if len(heart.labels) < N_FRAMES:
        return dict.fromkeys(("rmd", "tmd"), TOO_FEW_FRAMES)
    radii, thicknesses = track_wall(heart, middle, select_motion_frames(heart), flow_weights)
    return {"rmd": compute_radius_disparity(radii), "tmd": compute_thickness_disparity(thicknesses)}
