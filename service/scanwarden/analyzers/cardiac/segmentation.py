"""Finds the heart in a cine, and labels it in every frame."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from scanwarden.analyzers.cardiac.cleaning import clean_labels
from scanwarden.analyzers.cardiac.heart import Heart
from scanwarden.analyzers.cardiac.inference import (
    draft_labels,
    locate_heart,
    resample_views,
    segment_views,
)
from scanwarden.analyzers.cardiac.models import CARDIAC_LOCATOR
from scanwarden.analyzers.cardiac.view import (
    View,
    create_chest_view,
    create_heart_view,
    find_neighbor_slices,
)
from scanwarden.imaging.cine_grid import Cine
from scanwarden.imaging.masks import select_largest_component
from scanwarden.ml.store import StoredModel
from scanwarden.ml.threads import map_in_threads
from scanwarden.schemas.cardiac_labels import (
    CARDIAC_SEGMENTATION,
    LV,
    is_base_first,
    select_left_ventricle,
)
from scanwarden.utils.arrays import Floats, Ints, Labels

# Less than a newborn's LV, including the myocardium.
_MIN_VENTRICLE_ML = 6


class _HeartDetection(NamedTuple):
    view: View
    order: Ints  # the slices from base to apex
    frame: int  # a frame near ED


class _SegmentedFrame(NamedTuple):
    labels: Labels
    levels: Floats
    uncertain_mm2: float
    removed_mm2: float


class _ViewSegmenter:
    """Resamples and segments one view of a cine. `box` is its bounding box in the cine."""

    def __init__(self, cine: Cine, view: View, order: Ints, weights: StoredModel) -> None:
        self._cine, self._order, self._weights = cine, order, weights
        self._mm_per_pixel = view.mm_per_pixel
        self._cine_indices = view.compute_points() / cine.spacing
        low = np.clip(np.ceil(self._cine_indices.min(axis=(0, 1))), 0, None).astype(int)
        high = np.minimum(
            self._cine_indices.max(axis=(0, 1)).astype(int) + 1, cine.pixels.shape[2:]
        )
        self.box, self.corner = (slice(low[0], high[0]), slice(low[1], high[1])), low * cine.spacing
        self._view_indices = view.compute_indices(
            np.moveaxis(np.mgrid[self.box], 0, -1) * cine.spacing
        )

    def resample_frame(self, frame: int) -> Floats:
        return resample_views(self._cine.compute_signal(frame), self._cine_indices)[self._order]

    def draft_frame(self, views: Floats, opposite: Floats) -> Labels:
        images = self._stack_channels(views, opposite)
        return clean_labels(draft_labels(images, self._weights, self._view_indices))

    def segment_frame(self, views: Floats, opposite: Floats) -> _SegmentedFrame:
        images = self._stack_channels(views, opposite)
        labels, levels, uncertainty = segment_views(images, self._weights, self._view_indices)
        kept = clean_labels(labels)
        removed_count = np.count_nonzero(select_left_ventricle(labels) & (kept == 0))
        removed_mm2 = float(removed_count * self._cine.spacing.prod())
        uncertain_mm2 = float(uncertainty.sum()) * self._mm_per_pixel**2
        return _SegmentedFrame(kept, levels, uncertain_mm2, removed_mm2)

    def _stack_channels(self, views: Floats, opposite: Floats) -> Floats:
        return np.stack([views, *views[find_neighbor_slices(self._cine.depths)], opposite], axis=1)


def segment_heart(cine: Cine, networks: Mapping[str, StoredModel]) -> Heart | None:
    """Return the segmentation of every frame of `cine`, or None if no heart is detected."""
    if (detection := _find_heart(cine, networks[CARDIAC_LOCATOR])) is None:
        return None
    weights, order = networks[CARDIAC_SEGMENTATION], detection.order
    frames, half = range(len(cine.pixels)), len(cine.pixels) // 2
    view = _refine_view(cine, detection, weights)
    segmenter = _ViewSegmenter(cine, view, order, weights)
    views = np.stack(map_in_threads(segmenter.resample_frame, frames))
    labels = np.stack(
        map_in_threads(lambda f: segmenter.draft_frame(views[f], views[f - half]), frames)
    )
    ed_es = _find_ed_and_es(np.count_nonzero(labels == LV, axis=(2, 3)) * cine.slice_widths[order])
    refined = map_in_threads(
        lambda pair: segmenter.segment_frame(*views[pair]), [ed_es, ed_es[::-1]]
    )
    labels[ed_es], levels, uncertain, removed = map(np.stack, zip(*refined, strict=True))
    # The base moves towards the apex after ED, so slices above the ED base are never ventricle.
    labels[:, : np.argmax(labels[ed_es[0]].any(axis=(1, 2)))] = 0
    labelled_mm2 = cine.spacing.prod() * max(int(np.count_nonzero(labels[ed_es])), 1)
    return Heart(
        cine=cine,
        order=order,
        box=segmenter.box,
        view=view.translate(-segmenter.corner),
        views=views,
        labels=labels,
        ed=ed_es[0],
        es=ed_es[1],
        levels=levels,
        uncertainty=float(uncertain.sum() / labelled_mm2),
        removed_fraction=float(removed.sum() / labelled_mm2),
    )


def _find_heart(cine: Cine, weights: StoredModel) -> _HeartDetection | None:
    chest = create_chest_view(cine.pixels.shape, cine.spacing)
    points, count = chest.compute_points(), len(cine.pixels)

    def locate_in_frame(frame: int) -> Labels:
        labels = locate_heart(
            resample_views(cine.compute_signal(frame), points / cine.spacing), weights
        )
        return labels * select_largest_component(labels > 0)

    # Whichever phase the cine starts at, one of these frames is near enough to ED.
    frames = (0, count // 2)
    frame_labels = dict(zip(frames, map_in_threads(locate_in_frame, frames), strict=True))
    frame = max(frame_labels, key=lambda frame: np.count_nonzero(frame_labels[frame]))
    labels, spacing = frame_labels[frame], np.full(2, chest.mm_per_pixel)
    if not _has_ventricle(labels, spacing, cine.slice_widths):
        return None
    order = np.arange(len(labels))[:: 1 if is_base_first(labels) else -1]
    return _HeartDetection(create_heart_view(labels, spacing).translate(points[0, 0]), order, frame)


def _refine_view(cine: Cine, detection: _HeartDetection, weights: StoredModel) -> View:
    """Refit the view to a segmentation, as the locator may include the atria or the stomach."""
    segmenter = _ViewSegmenter(cine, detection.view, detection.order, weights)
    frames = detection.frame, detection.frame - len(cine.pixels) // 2
    views, opposite = map(segmenter.resample_frame, frames)
    labels = segmenter.draft_frame(views, opposite)
    if not _has_ventricle(labels, cine.spacing, cine.slice_widths[detection.order]):
        return detection.view
    return create_heart_view(labels, cine.spacing).translate(segmenter.corner)


def _has_ventricle(labels: Labels, spacing: Floats, slice_widths: Floats) -> bool:
    areas_mm2 = np.count_nonzero(select_left_ventricle(labels), axis=(1, 2)) * spacing.prod()
    return bool(areas_mm2 @ slice_widths >= 1000 * _MIN_VENTRICLE_ML)


def _find_ed_and_es(cavity: Floats) -> list[int]:
    """Return the frames with the largest and smallest total of `cavity` (frame, slice)."""
    # Ignore slices that lose their cavity: that step in volume is not contraction.
    is_always_present = cavity.all(axis=0)
    curve = cavity[:, is_always_present if is_always_present.any() else slice(None)].sum(axis=1)
    return [int(curve.argmax()), int(curve.argmin())]
