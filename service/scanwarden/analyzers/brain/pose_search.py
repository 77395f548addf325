"""Generates rough rigid poses of the template in a head, as starting points for alignment.

Every `image` is blurred and bias-corrected, so that tissue is about 1.
"""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
import scipy
from nibabel.affines import apply_affine
from nibabel.eulerangles import euler2mat

from scanwarden.analyzers.brain.tissue_fit import SamplingLevel, compute_partial_r2
from scanwarden.imaging.interpolation import sample_nearest_voxels
from scanwarden.imaging.volume import Volume
from scanwarden.ml.threads import map_in_threads
from scanwarden.utils.arrays import Floats

# The template is larger than most brains.
TYPICAL_SCALE = 0.92
_CHILD_SCALE, _INFANT_SCALE = 0.78, 0.66
_TILTS = ((-25, 0, 25), (-45, -22, 0, 22, 45))
_PITCHES = (-36, -18, 0, 18, 36)
# Wide enough for a head of which one side or the top is missing.
_SHIFTS_MM = (range(-40, 41, 10), range(-30, 31, 10), range(-20, 71, 10))
_VERTEX_TO_CENTER_MM = 65
_BATCH_SIZE = 200


def build_upright_poses(image: Volume) -> Floats:
    """Return poses (n, 3, 4) for an adult head oriented roughly as its header states."""
    return _build_poses(_sample_foreground(image), TYPICAL_SCALE, _SHIFTS_MM)


def generate_unusual_poses(image: Volume) -> Iterator[Floats]:
    """Yield sets of poses (n, 3, 4) for small, displaced or rotated heads.

    The sets are ranked separately, because a small head's scalp fits an adult-sized template.
    """
    foreground = _sample_foreground(image)
    near = (range(-16, 17, 8),) * 3
    yield _build_poses(foreground, _CHILD_SCALE, near)
    yield _build_poses(foreground, _INFANT_SCALE, near)
    # Noise or a ghost above the head can be mistaken for the vertex.
    yield _build_poses(foreground, TYPICAL_SCALE, (*near[:2], range(-70, -20, 10)))
    tilts = [_build_rotation(z=z) @ _build_rotation(y=y) for y, z in product(*_TILTS)]
    yield _build_poses(foreground, TYPICAL_SCALE, (range(-10, 11, 10),) * 3, tilts)
    yield _build_rotated_poses(foreground, TYPICAL_SCALE)
    yield _build_rotated_poses(foreground, _INFANT_SCALE)


def select_poses(image: Volume, level: SamplingLevel, poses: Floats, count: int) -> list[Floats]:
    """Return the `count` distinct `poses` (n, 3, 4) that fit `image` best."""
    points, design = level.points[::3], level.design[::3]

    def score_batch(start: int) -> Floats:
        samples = sample_nearest_voxels(image, poses[start : start + _BATCH_SIZE], points)
        # A pose that leaves most points outside the scan fits the rest too easily.
        coverage = np.isfinite(samples).mean(axis=1)
        scores: Floats = compute_partial_r2(design, samples) * np.sqrt(coverage)
        return scores

    scores, best = (
        np.concatenate(map_in_threads(score_batch, range(0, len(poses), _BATCH_SIZE))),
        [],
    )
    for _ in range(count):
        best.append(poses[np.argmax(scores)])
        # Suppress nearby poses, which would converge to the same optimum.
        offsets = poses - best[-1]
        near = np.linalg.norm(offsets[:, :, 3], axis=1) < 15
        scores[near & (np.linalg.norm(offsets[:, :, :3], axis=(1, 2)) < 0.7)] = -1
    return best


def _build_poses(
    foreground: Floats,
    scale: float,
    shifts: Sequence[range],
    tilts: Sequence[Floats] = (np.eye(3),),
) -> Floats:
    rotations = np.stack([tilt @ _build_rotation(x=pitch) for tilt in tilts for pitch in _PITCHES])
    center = _estimate_center(foreground, np.array([0.0, 0, 1]), scale)
    return _combine_poses(scale * rotations, center + np.array(list(product(*shifts))))


def _build_rotated_poses(foreground: Floats, scale: float) -> Floats:
    spins = np.stack([_build_rotation(z=angle) for angle in range(0, 360, 30)])
    shifts = 10 * np.vstack([np.zeros(3), np.eye(3), -np.eye(3)])
    poses = []
    for direction in filter(any, product((-1, 0, 1), repeat=3)):
        up = np.array(direction) / np.linalg.norm(direction)
        tilt, _ = scipy.spatial.transform.Rotation.align_vectors([up], [[0, 0, 1]])
        rotations = tilt.as_matrix() @ spins
        centers = _estimate_center(foreground, up, scale) + np.vstack([shifts, -20 * up])
        poses.append(_combine_poses(scale * rotations, centers))
    return np.vstack(poses)


def _build_rotation(*, x: float = 0, y: float = 0, z: float = 0) -> Floats:
    """Return the matrix for angles in degrees. Unlike scipy's, it needs no slow import."""
    rotation: Floats = euler2mat(*np.radians([z, y, x]))
    return rotation


def _combine_poses(linear: Floats, centers: Floats) -> Floats:
    """Return every pair of `linear` (m, 3, 3) and `centers` (n, 3) as poses (m * n, 3, 4)."""
    poses = np.empty((len(linear), len(centers), 3, 4))
    poses[..., :3], poses[..., 3] = linear[:, None], centers
    return poses.reshape(-1, 3, 4)


def _sample_foreground(image: Volume) -> Floats:
    indices = np.argwhere(image.voxels > 0.6)[::29]
    points: Floats = apply_affine(image.affine, indices if len(indices) else np.zeros((1, 3)))
    return points


def _estimate_center(foreground: Floats, up: Floats, scale: float) -> Floats:
    """Measure from the vertex, because the neck and shoulders lower the center of mass."""
    heights, size = foreground @ up, scale / TYPICAL_SCALE
    vertex = np.percentile(heights, 99.5)
    center = foreground[heights > vertex - 110 * size].mean(axis=0)
    height = max(vertex - _VERTEX_TO_CENTER_MM * size, heights.mean())
    estimate: Floats = center + (height - center @ up) * up
    return estimate
