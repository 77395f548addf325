"""Radius and thickness motion disparity (Zheng et al. 2019), from the apparent flow."""

from collections.abc import Sequence

import numpy as np
import scipy

from scanwarden.analyzers.cardiac.borders import WallBorders, average_by_segment
from scanwarden.analyzers.cardiac.heart import Heart
from scanwarden.analyzers.cardiac.inference import predict_flow
from scanwarden.ml.store import StoredModel
from scanwarden.ml.threads import map_in_threads
from scanwarden.utils.arrays import Floats

N_FRAMES = 10
TOO_FEW_FRAMES = f"the cine has fewer than {N_FRAMES} frames"
_BASAL_FRACTION, _APICAL_FRACTION = 0.1, 0.2
# A thinner wall is under two pixels, and its measured thickness is mostly error.
_MIN_THICKNESS_MM = 3


def select_middle_slices(borders: WallBorders) -> WallBorders:
    """Return `borders` without the basal and apical slices, where the wall moves out of plane."""
    count = len(borders.slices)
    kept = slice(int(_BASAL_FRACTION * count + 0.5), count - int(_APICAL_FRACTION * count + 0.5))
    return WallBorders(
        slices=borders.slices[kept], inner=borders.inner[kept], outer=borders.outer[kept]
    )


def select_motion_frames(heart: Heart) -> list[int]:
    """Return the indices of `N_FRAMES` evenly spaced frames from ED, excluding ED itself."""
    count = len(heart.labels)
    return [(heart.ed + round(step * count / N_FRAMES)) % count for step in range(1, N_FRAMES)]


def track_wall(
    heart: Heart, borders: WallBorders, frames: Sequence[int], weights: StoredModel
) -> tuple[Floats, Floats]:
    """Return the radii and thicknesses (1 + frame, slice, segment) in mm at ED and `frames`."""
    views, view = heart.views[:, borders.slices], heart.view
    ed_points = view.compute_indices(np.stack([borders.inner, borders.outer], axis=1))
    flows = map_in_threads(
        lambda frame: predict_flow(views[heart.ed], views[frame], weights), frames
    )
    points = (
        np.stack([ed_points, *(displace_points(ed_points, flow) for flow in flows)])
        * view.mm_per_pixel
    )
    return compute_radii_and_thicknesses(points[:, :, 0], points[:, :, 1])


def displace_points(points: Floats, flow: Floats) -> Floats:
    """Return `points` (slice, ..., 2) displaced by their slice's `flow` (slice, 2, u, v)."""
    shifts = [
        [
            scipy.ndimage.map_coordinates(component, indices, order=1, mode="nearest")
            for component in field
        ]
        for indices, field in zip(np.moveaxis(points, -1, 1), flow, strict=True)
    ]
    displaced: Floats = points + np.moveaxis(np.array(shifts), 1, -1)
    return displaced


def compute_radii_and_thicknesses(inner: Floats, outer: Floats) -> tuple[Floats, Floats]:
    """Return two arrays (..., segment) for the borders `inner` and `outer` (..., ray, 2)."""
    centre = _compute_centroid(inner)
    radii = average_by_segment(np.linalg.norm(inner - centre, axis=-1))
    return radii, average_by_segment(np.linalg.norm(outer - centre, axis=-1)) - radii


def compute_radius_disparity(radii: Floats) -> float:
    """Return the RMD of `radii` (frame, slice, segment), whose first frame is ED."""
    return float(np.ptp(radii / radii[0], axis=(1, 2)).max())


def compute_thickness_disparity(thicknesses: Floats) -> float:
    """Return the TMD of `thicknesses` (frame, slice, segment), whose first frame is ED."""
    min_thickness = np.maximum(thicknesses[0].min(axis=1), _MIN_THICKNESS_MM)
    return float((np.ptp(thicknesses, axis=2) / min_thickness).max())


def _compute_centroid(polygon: Floats) -> Floats:
    """Return the area centroid (..., 1, 2) of `polygon` (..., vertex, 2)."""
    next_vertices = np.roll(polygon, -1, axis=-2)
    areas = polygon[..., :1] * next_vertices[..., 1:] - polygon[..., 1:] * next_vertices[..., :1]
    moments = ((polygon + next_vertices) * areas).sum(axis=-2, keepdims=True)
    centroid: Floats = moments / (3 * areas.sum(axis=-2, keepdims=True))
    return centroid
