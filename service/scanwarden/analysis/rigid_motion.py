"""Estimates the rigid-body motion between the volumes of a series."""

from dataclasses import dataclass

import numpy as np
import scipy

from scanwarden.analysis.common_definitions import MOTION
from scanwarden.analysis.definitions import LimitDefinition, MeasurementDefinition
from scanwarden.utils.arrays import Floats, Ints

# Each analyzer that lists it has its own `max_fd_mean` setting. The default is Parkes's (2018).
FD_MEAN = MeasurementDefinition(
    "fd_mean",
    "Mean framewise displacement",
    "mm",
    limit=LimitDefinition(
        "max", 0.55, MOTION, "The patient moved by {:.2f} mm between volumes, on average."
    ),
    significant_digits=3,
)
HEAD_RADIUS_MM = 50
# With fewer slices, only the motion within the plane is estimated.
MIN_SLICES_FOR_3D = 5
_SMOOTHING_MM, _MIN_VOXEL_MM, _MAX_AXIS_LENGTH = 2.5, 2.5, 128
_MAX_POINTS, _MAX_ITERATIONS, _TOLERANCE_MM = 4000, 30, 0.01


@dataclass(frozen=True, kw_only=True)
class _Template:
    """The reference at its most informative points. Vectors are (slice, row, column)."""

    filters: list[Floats]  # for each axis, (reduced length, length)
    spacing: Floats  # of the reduced grid, (3,)
    centre: Floats  # in voxels of the reduced grid, (3,)
    points: Floats  # millimetres from the centre, (point, 3)
    values: Floats  # (point,)
    jacobian: Floats  # by translation, rotation in mm of arc, gain and offset, (point, 8)


def estimate_motion(volumes: Floats, spacing: Floats, reference: Floats | None = None) -> Floats:
    """Return the pose (volume, 6) of each of `volumes` (volume, slice, row, column).

    A pose is the translation in mm along the (column, row, slice) axes, then the rotation in
    radians about them at the centre of the field of view. `spacing` is in that order too. It is NaN
    for a volume that does not resemble `reference`, which defaults to the middle volume. Gain and
    offset are fitted, and outlying voxels get little weight.
    """
    reference = volumes[len(volumes) // 2] if reference is None else reference
    template = _build_template(reference, np.asarray(spacing, dtype=float)[::-1])
    motion = np.full((len(volumes), 6), np.nan)
    pose: Floats = np.eye(4)
    for index, volume in enumerate(volumes):
        fitted = _register_volume(_reduce_volume(volume, template.filters), template, pose)
        if fitted is not None:
            pose = fitted
            rotation = scipy.spatial.transform.Rotation.from_matrix(pose[:3, :3]).as_rotvec()
            # Reversing the axes changes the handedness, and so the sign of a rotation.
            motion[index] = *pose[2::-1, 3], *-rotation[::-1]
    return motion


def compute_framewise_displacement(motion: Floats) -> Floats:
    """Return Power's displacement in mm (volume - 1,) between consecutive poses of `motion`."""
    steps = np.abs(np.diff(motion, axis=0))
    displacement: Floats = steps[:, :3].sum(axis=1) + HEAD_RADIUS_MM * steps[:, 3:].sum(axis=1)
    return displacement


def _build_filter(length: int, spacing: float, step: float) -> Floats:
    """Return the matrix that smooths an axis, and samples it every `step` voxels."""
    count = int((length - 1) / step) + 1
    centres = (length - 1) / 2 + step * (np.arange(count) - (count - 1) / 2)
    sigma = max(_SMOOTHING_MM / spacing, 0.8 * step)
    weights = np.exp(-0.5 * ((np.arange(length) - centres[:, None]) / sigma) ** 2)
    weights[weights < 1e-6] = 0  # denormal numbers are slow
    matrix: Floats = (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
    return matrix


def _reduce_volume(volume: Floats, filters: list[Floats]) -> Floats:
    return np.tensordot(filters[0], filters[1] @ volume @ filters[2].T, axes=1)


def _sample_volume(volume: Floats, indices: Floats | Ints) -> Floats:
    # Without the prefilter, the spline blurs almost equally at every position between voxels.
    values: Floats = scipy.ndimage.map_coordinates(
        volume, indices.T, float, order=3, mode="nearest", prefilter=False
    )
    return values


def _build_template(reference: Floats, spacing: Floats) -> _Template:
    lengths, is_3d = np.array(reference.shape), len(reference) >= MIN_SLICES_FOR_3D
    steps = np.maximum(np.maximum(_MIN_VOXEL_MM / spacing, lengths / _MAX_AXIS_LENGTH), 1)
    filters = list(map(_build_filter, lengths, spacing, steps, strict=True))
    if len(filters[0]) < 8 * MIN_SLICES_FOR_3D:
        # Smoothing across few slices would spread the edges of the slab over most of it.
        filters[0], steps[0] = np.eye(lengths[0], dtype=np.float32), 1
    reduced, spacing = _reduce_volume(reference, filters), spacing * steps
    centre = (np.array(reduced.shape) - 1) / 2
    strength = np.hypot(*(scipy.ndimage.sobel(reduced, axis) for axis in (1, 2)))
    margins = (min(2, (len(reduced) - 3) // 2) if is_3d else 0, 1, 1)
    interior = tuple(slice(margin, -margin or None) for margin in margins)
    strength = strength[interior]
    indices = np.argwhere(strength >= 0.5 * strength.mean()) + margins
    indices = indices[np.sort(np.random.default_rng(0).permutation(len(indices))[:_MAX_POINTS])]
    differences = [
        _sample_volume(reduced, indices + offset) - _sample_volume(reduced, indices - offset)
        for offset in 0.01 * np.eye(3)
    ]
    gradients, points = np.transpose(differences) / (0.02 * spacing), (indices - centre) * spacing
    values = _sample_volume(reduced, indices)
    jacobian = np.c_[gradients, np.cross(points, gradients) / HEAD_RADIUS_MM, values]
    jacobian = np.c_[jacobian, np.full(len(values), np.abs(reduced).mean())]
    if not is_3d:
        jacobian[:, [0, 4, 5]] = 0
    return _Template(
        filters=filters,
        spacing=spacing,
        centre=centre,
        points=points,
        values=values,
        jacobian=jacobian,
    )


def _register_volume(volume: Floats, template: _Template, pose: Floats) -> Floats | None:
    """Return the affine from the template to `volume`, by Gauss-Newton steps from `pose`."""
    jacobian, residuals = template.jacobian, None
    for _ in range(_MAX_ITERATIONS):
        indices = (template.points @ pose[:3, :3].T + pose[:3, 3]) / template.spacing
        # A point loses its weight as it approaches the edge of the field of view.
        clearance = (template.centre - np.abs(indices))[:, 0 if jacobian[:, 0].any() else 1 :]
        coverage = clearance.min(axis=1).clip(0, 1)
        values = _sample_volume(volume, indices + template.centre)
        weights = coverage
        for _ in range(3 if residuals is None else 1):
            if residuals is not None:
                scale = 4 * np.median(np.abs(residuals)) + 1e-3 * jacobian[0, 7]
                weights = coverage / (1 + (residuals / scale) ** 2)
            weighted = jacobian.T * weights
            solution = np.linalg.lstsq(weighted @ jacobian, weighted @ values, rcond=1e-10)[0]
            residuals = values - jacobian @ solution
            if solution[6] * template.values.std() <= 1e-6 * jacobian[0, 7]:
                return None
        step, update = -solution[:6] / solution[6], np.eye(4)
        rotation = scipy.spatial.transform.Rotation.from_rotvec(step[3:] / HEAD_RADIUS_MM)
        update[:3] = np.c_[rotation.as_matrix(), step[:3]]
        pose = pose @ update
        if np.abs(step).max() < _TOLERANCE_MM:
            break
    assert residuals is not None
    return pose if residuals.std() < 0.8 * values.std() else None
