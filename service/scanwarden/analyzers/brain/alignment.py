"""Affine registration of the MNI template to a head of any contrast, skull-stripped or not."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property, partial
from heapq import nlargest
from itertools import chain

import numpy as np

from scanwarden.analysis.mni_template import VOXEL_MM, load_mni_template
from scanwarden.analyzers.brain.pose_search import (
    TYPICAL_SCALE,
    build_upright_poses,
    generate_unusual_poses,
    select_poses,
)
from scanwarden.analyzers.brain.similarity import (
    Similarity,
    get_interior_points,
    measure_similarity,
)
from scanwarden.analyzers.brain.tissue_fit import (
    SamplingLevel,
    build_level,
    compute_partial_r2,
    solve_normal_equations,
)
from scanwarden.imaging.interpolation import (
    interpolate_gradients,
    interpolate_volume,
    sample_nearest_voxels,
)
from scanwarden.imaging.mp2rage import has_uni_background, zero_uni_background
from scanwarden.imaging.resampling import downsample_volume, smooth_voxels
from scanwarden.imaging.volume import Volume, crop_empty_slices
from scanwarden.ml.threads import map_in_threads
from scanwarden.utils.arrays import Floats

_START_COUNT = 6
# The weight of the penalty on a pose's stretch and shear.
_SHAPE_PENALTY = 0.3
# A head with a wrong orientation in its header scores below this in an upright pose.
_CERTAIN_SIMILARITY = 0.06
_CLEAR_SIMILARITY = 0.015
_WEAK_SIMILARITY = 0.005
_MIN_OUTLINE_SCORE = 0.4


@dataclass(frozen=True, kw_only=True)
class Alignment:
    """The pose of the template in a scan, and the resampled volumes that it was fitted on."""

    coarse: Volume  # the scan at about 2 mm
    flat: Volume  # `coarse` without shading, so that tissue is about 1
    pose: Floats  # (3, 4), from the template's points to the scan's RAS millimetres
    similarity: Similarity

    @cached_property
    def outline_score(self) -> float:
        """The partial R squared of the tissue fit on the blurred image, surface included."""
        level = get_levels()[1]
        samples = interpolate_volume(_blur_volume(self.flat, level), self.pose, level.points)
        return float(compute_partial_r2(level.design, samples[None])[0])

    @property
    def shows_brain(self) -> bool:
        """Whether the interior detail and the shape are clearly those of a brain."""
        return self.similarity.score >= _CLEAR_SIMILARITY and _has_brain_shape(self.pose)

    @property
    def is_certain(self) -> bool:
        """Whether the interior detail alone proves the pose."""
        return self.similarity.score >= _CERTAIN_SIMILARITY

    @property
    def suggests_brain(self) -> bool:
        """A weaker test, for tumours and low-contrast FLAIR. A round phantom may pass it."""
        # The outline alone is sufficient only if the scan covers nearly all of it.
        eligible = self.similarity.score >= _WEAK_SIMILARITY or self.coverage >= 0.95
        return eligible and self.outline_score >= _MIN_OUTLINE_SCORE and _has_brain_shape(self.pose)

    @property
    def rotation_degrees(self) -> float:
        """The angle between the head's orientation and the one in its header."""
        cosine = (np.trace(_extract_rotation(self.pose)) - 1) / 2
        return float(np.degrees(np.arccos(np.clip(cosine, -1, 1))))

    @cached_property
    def coverage(self) -> float:
        """The fraction of the brain that is inside the scan."""
        samples = sample_nearest_voxels(self.coarse, self.pose, load_mni_template().points[::5])
        return float(np.isfinite(samples).mean())


def align_template(volume: Volume, *, is_upright_only: bool = False) -> Alignment:
    """Register the template to `volume`, trying unusual poses if the upright fit is poor."""
    coarse = crop_empty_slices(downsample_volume(volume, VOXEL_MM))
    if has_uni_background(volume.voxels):
        flat = _remove_shading(downsample_volume(zero_uni_background(volume), VOXEL_MM))
    else:
        flat = _remove_shading(coarse)
    wide, medium, fine = get_levels()
    wide_image, medium_image, fine_image = map_in_threads(partial(_blur_volume, flat), get_levels())

    def score_pose(pose: Floats) -> Similarity:
        return measure_similarity(interpolate_volume(fine_image, pose, get_interior_points()))

    def select_best(poses: list[Floats], count: int) -> list[Floats]:
        # The outline alone can be fitted to the scalp, so the interior ranks the poses.
        ranks = map_in_threads(lambda p: (_has_brain_shape(p), score_pose(p).score), poses)
        return [poses[index] for index in nlargest(count, range(len(poses)), ranks.__getitem__)]

    def fit_poses(candidates: Iterable[Floats]) -> Alignment:
        starts = (select_poses(wide_image, wide, poses, _START_COUNT) for poses in candidates)
        poses = map_in_threads(partial(_refine_pose, wide_image, wide, steps=8), chain(*starts))
        poses = select_best(poses, 1 + len(poses) // 6)
        poses = map_in_threads(partial(_refine_pose, medium_image, medium, steps=10), poses)
        pose = _refine_pose(fine_image, fine, select_best(poses, 1)[0], steps=8)
        return Alignment(coarse=coarse, flat=flat, pose=pose, similarity=score_pose(pose))

    upright = fit_poses([build_upright_poses(wide_image)])
    if is_upright_only or (upright.shows_brain and upright.is_certain):
        return upright
    rotated = fit_poses(generate_unusual_poses(wide_image))
    # Many starts raise the best score at random, so overriding the header requires a margin.
    min_score = max(1.3 * upright.similarity.score, 2 * _CLEAR_SIMILARITY)
    return rotated if rotated.shows_brain and rotated.similarity.score > min_score else upright


@cache
def get_levels() -> tuple[SamplingLevel, SamplingLevel, SamplingLevel]:
    """Return the sampling levels, from coarse to fine."""
    return (
        build_level(blur_mm=5, step=5, margin_mm=4),
        build_level(blur_mm=3, step=3, margin_mm=2),
        build_level(blur_mm=1.5, step=2, margin_mm=0),
    )


def _has_brain_shape(pose: Floats) -> bool:
    longest, _, shortest = np.linalg.svd(pose[:, :3], compute_uv=False)
    return bool(longest < 1.2 and shortest > 0.55 and longest < 1.4 * shortest)


def _remove_shading(volume: Volume) -> Volume:
    """Divide by the local mean of the tissue, and clip the bright fat."""
    voxels = np.maximum(volume.voxels - max(float(volume.voxels.min()), 0), 0)
    mean = max(float(voxels.mean()), 1e-20)
    # Most voxels below the mean are air, whose noise must not be amplified to tissue level.
    air = float(np.median(voxels[voxels <= np.maximum(mean, voxels.min())][::7]))
    threshold = max(mean / 3, 1.5 * air)
    tissue = np.where(voxels > threshold, voxels, np.nan)
    # A geometric mean, so that skin next to the coil does not darken the brain beneath it.
    local_mean = np.exp(smooth_voxels(np.log(tissue), 20 / volume.spacing))
    flat = np.minimum(voxels / np.fmax(local_mean, 2 * threshold), 1.8)
    return Volume(voxels=flat, affine=volume.affine)


def _blur_volume(volume: Volume, level: SamplingLevel) -> Volume:
    blurred = smooth_voxels(volume.voxels, level.blur_mm / volume.spacing)
    return Volume(voxels=blurred, affine=volume.affine)


def _refine_pose(image: Volume, level: SamplingLevel, pose: Floats, *, steps: int) -> Floats:
    """Raise the correlation of `image` with its tissue fit by up to `steps` Gauss-Newton steps."""
    homogeneous = np.vstack([level.points.T, np.ones(len(level.points))])
    # The rows are the 12 derivatives of the scan by the pose, the scan, and the design's columns.
    terms = np.vstack([np.empty((13, len(level.points))), level.design.T])
    shading_count = level.shading.shape[1]
    for _ in range(steps):
        terms[12], gradients = interpolate_gradients(image, pose, level.points)
        if (is_valid := np.isfinite(terms[12])).mean() < 0.05:
            break
        terms[:12] = (gradients.T[:, None] * homogeneous).reshape(12, -1)
        valid_terms = terms if is_valid.all() else terms.compress(is_valid, axis=1)
        products = valid_terms @ valid_terms.T
        coefficients, unexplained = _regress_first_term(products[12:, 12:])
        # Regressing the fit on the scan and its motion gives the gain and the step together.
        gram = products[: 13 + shading_count, : 13 + shading_count]
        moments = products[: len(gram), 13:] @ coefficients
        _, total = _regress_first_term(gram[12:, 12:])
        gain = 1 - unexplained / (total + 1e-3)
        penalty = _SHAPE_PENALTY * unexplained * np.tile([1, 1, 1, 0], 3)
        gram[:12, :12] += np.diag(penalty)
        moments[:12] += penalty * gain * _compute_shape_correction(pose).ravel()
        solution = np.linalg.solve(gram + 1e-6 * np.eye(len(gram)), moments)
        step = solution[:12].reshape(3, 4) / max(solution[12], 0.05)
        movement = np.abs(step @ homogeneous).max()
        pose = pose + step * min(1, 2 * level.blur_mm / max(movement, 1e-9))
        if movement < 0.1:
            break
    return pose


def _regress_first_term(gram: Floats) -> tuple[Floats, float]:
    """Return the coefficients of the other terms of `gram`, and the residual sum of squares."""
    others, moments = gram[1:, 1:], gram[1:, 0]
    coefficients = solve_normal_equations(others, moments)
    return coefficients, float(gram[0, 0] - coefficients @ (2 * moments - others @ coefficients))


def _compute_shape_correction(pose: Floats) -> Floats:
    """Return the update (3, 4) that would remove all stretch and shear from `pose`."""
    size = np.clip(np.cbrt(abs(np.linalg.det(pose[:, :3]))), 0.65, TYPICAL_SCALE)
    return np.column_stack([size * _extract_rotation(pose) - pose[:, :3], np.zeros(3)])


def _extract_rotation(pose: Floats) -> Floats:
    left, _, right = np.linalg.svd(pose[:, :3])
    rotation: Floats = left @ right
    return rotation
