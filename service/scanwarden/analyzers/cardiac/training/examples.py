"""Batches of training examples for the cardiac networks, generated on the training device."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from scanwarden.analyzers.cardiac.sampling import interpolate_images
from scanwarden.analyzers.cardiac.training.acdc import LabelledHeart
from scanwarden.analyzers.cardiac.training.augmentation import (
    augment_intensities,
    draw_deformations,
    draw_grids,
    draw_uniform,
)
from scanwarden.analyzers.cardiac.view import (
    CHEST_PIXELS,
    HEART_PIXELS,
    View,
    create_chest_view,
    find_neighbor_slices,
)
from scanwarden.ml.networks import copy_to_device
from scanwarden.ml.training_loop import BatchGenerator
from scanwarden.schemas.cardiac_labels import MYOCARDIUM, STRUCTURES, select_left_ventricle
from scanwarden.utils.arrays import Floats

# Beyond this distance from the base or apex, a slice does not show how far away it is.
MAX_LEVEL_MM = 40
_CONTEXT_DROPOUT = 0.15
_BASAL_MM = 25
# Each slice is stored on a finer grid that is this many times as wide as its view.
_MARGIN_FACTOR, _STORED_PIXELS = 1.6, 256


class _SliceStore:
    """The slices of `hearts` around their `views`. Index 2 i is slice i at ED, 2 i + 1 at ES."""

    def __init__(
        self, hearts: Sequence[LabelledHeart], views: Sequence[View], basal_weight: float
    ) -> None:
        images, labels = zip(*map(_resample_heart, hearts, views, strict=True), strict=True)
        self._images, self._labels = torch.cat(images), torch.cat(labels)
        # Each heart is drawn equally often. Most volume errors arise in the basal slices.
        weights = [np.where(_compute_depths(h) < _BASAL_MM, basal_weight, 1) for h in hearts]
        probabilities = np.concatenate([part / part.sum() for part in weights]) / len(hearts)
        self._thresholds = copy_to_device(probabilities.cumsum()[:-1])

    def draw_indices(self, count: int, es_fraction: float) -> Tensor:
        """Return `count` random indices, of which about `es_fraction` are at ES."""
        slices = torch.searchsorted(self._thresholds, draw_uniform(count).flatten())
        return 2 * slices + (draw_uniform(count).flatten() < es_fraction)

    def sample_images(self, indices: Tensor, points: Tensor) -> Tensor:
        """Return the slices `indices` (n, channels) at `points` (n, 2, u, v)."""
        return _sample_points(self._images[indices].float(), points, "bicubic")

    def sample_labels(self, indices: Tensor, points: Tensor) -> Tensor:
        """Return the soft labels (n, label, u, v) of the slices `indices` (n,) at `points`."""
        fractions = _sample_points(self._labels[indices].float(), points, "bilinear") / 255
        return torch.cat([1 - fractions.sum(dim=1, keepdim=True), fractions], dim=1)


class LocatorExamples(BatchGenerator):
    """Chest views in any orientation."""

    def __init__(self, hearts: Sequence[LabelledHeart]) -> None:
        views = [create_chest_view(h.images.shape, h.spacing, CHEST_PIXELS) for h in hearts]
        self._store = _SliceStore(hearts, views, basal_weight=1.7)

    def generate_batch(self, batch_size: int) -> tuple[Tensor, ...]:
        """Return views (n, 1, u, v) and their soft labels (n, label, u, v)."""
        indices = self._store.draw_indices(batch_size, es_fraction=0.5)
        points = draw_grids(batch_size, CHEST_PIXELS, max_angle=np.pi, shift=0.07)
        images = self._store.sample_images(indices[:, None], points)
        return augment_intensities(images), self._store.sample_labels(indices, points)


class SegmentationExamples(BatchGenerator):
    """Heart views with their neighboring slices and opposite phase."""

    def __init__(self, hearts: Sequence[LabelledHeart]) -> None:
        self._store = _SliceStore(hearts, [heart.view for heart in hearts], basal_weight=1.7)
        steps = [find_neighbor_slices(_compute_depths(h)) - range(len(h.images[0])) for h in hearts]
        self._neighbor_offsets = 2 * copy_to_device(np.hstack(steps).T).long()
        self._levels = copy_to_device(np.vstack([_compute_levels(heart) for heart in hearts]))

    def generate_batch(self, batch_size: int) -> tuple[Tensor, ...]:
        """Return views (n, 4, u, v), their soft labels (n, label, u, v) and levels (n, 2)."""
        indices = self._store.draw_indices(batch_size, es_fraction=0.55)
        points = draw_grids(batch_size, HEART_PIXELS, max_angle=0.45, shift=0.035)
        opposite_offsets = 1 - 2 * (indices[:, None] % 2)
        offsets = torch.cat([self._neighbor_offsets[indices // 2], opposite_offsets], dim=1)
        # Drop context at random: a stack may end anywhere, and a frame may resemble its opposite.
        offsets *= draw_uniform(batch_size, channels=3).flatten(1) > _CONTEXT_DROPOUT
        channels = indices[:, None] + torch.nn.functional.pad(offsets, (1, 0))
        images = self._store.sample_images(channels, points)
        labels = self._store.sample_labels(indices, points)
        images = augment_intensities(images, labels[:, MYOCARDIUM, None])
        return images, labels, self._levels[indices // 2]


class FlowExamples(BatchGenerator):
    """ED paired with ES or, for smaller motion, with a deformed ED."""

    def __init__(self, hearts: Sequence[LabelledHeart]) -> None:
        self._store = _SliceStore(hearts, [heart.view for heart in hearts], basal_weight=0.5)

    def generate_batch(self, batch_size: int) -> tuple[Tensor, ...]:
        """Return pairs (n, 2, u, v), and the soft labels (n, label, u, v) of each frame."""
        indices = self._store.draw_indices(batch_size, es_fraction=0.85)
        points = draw_grids(batch_size, HEART_PIXELS, max_angle=0.45, shift=0.035)
        is_ed = (indices % 2 == 0)[:, None, None, None]
        deformed = points + is_ed * 0.7 * draw_deformations(batch_size, HEART_PIXELS)
        frames = (indices - indices % 2, points), (indices, deformed)
        pairs = torch.cat([self._store.sample_images(i[:, None], p) for i, p in frames], dim=1)
        return augment_intensities(pairs), *(self._store.sample_labels(i, p) for i, p in frames)


def _resample_heart(heart: LabelledHeart, view: View) -> tuple[Tensor, Tensor]:
    """Return float16 images (n, u, v) and uint8 label fractions (n, 3, u, v) around `view`."""
    stored = replace(view, side_mm=_MARGIN_FACTOR * view.side_mm, pixels=_STORED_PIXELS)
    indices = stored.compute_points() / heart.spacing
    images = copy_to_device(heart.images.swapaxes(0, 1)).flatten(0, 1)
    masks = np.stack([heart.labels.swapaxes(0, 1) == label for label in STRUCTURES], axis=2)
    fractions = interpolate_images(copy_to_device(masks.astype(np.float32)).flatten(0, 2), indices)
    return (
        interpolate_images(images / images.max().clamp(min=1e-9), indices, "bicubic").half(),
        torch.unflatten((255 * fractions).round().byte(), 0, (-1, len(STRUCTURES))),
    )


def _sample_points(slices: Tensor, points: Tensor, mode: str) -> Tensor:
    grid = (2 / _MARGIN_FACTOR * points).flip(1).permute(0, 2, 3, 1)
    return grid_sample(slices, grid, mode, padding_mode="reflection", align_corners=False)


def _compute_depths(heart: LabelledHeart) -> Floats:
    depths: Floats = np.arange(heart.images.shape[1], dtype=float) * heart.slice_mm
    return depths


def _compute_levels(heart: LabelledHeart) -> Floats:
    """Return each slice's distances (slice, 2) in mm from the LV's base and apex at ED."""
    depths = _compute_depths(heart)
    base, apex = depths[select_left_ventricle(heart.labels[0]).any(axis=(1, 2))][[0, -1]]
    return np.stack([depths - base, apex - depths], axis=1)
