"""Runs the cardiac networks on a cine."""

from dataclasses import replace
from functools import cache

import numpy as np
import scipy

from scanwarden.analyzers.cardiac.view import HEART_PIXELS
from scanwarden.ml.inference import Network, has_gpu, run_network
from scanwarden.ml.store import StoredModel
from scanwarden.schemas.cardiac_labels import N_LABELS
from scanwarden.utils.arrays import Floats, Labels

_CPU_BATCH_SIZE = 4
_DRAFT_PREFIX = "draft."
_VIEW = (HEART_PIXELS, HEART_PIXELS)
_LOCATOR = Network(f"{__package__}.unets:LocatorNetwork", (("n", 1, "x", "y"),))
_SEGMENTATION = Network(f"{__package__}.unets:SegmentationNetwork", (("n", 4, *_VIEW),))
_DRAFT = Network(f"{__package__}.unets:DraftNetwork", _SEGMENTATION.input_shapes)
_FLOW = Network(f"{__package__}.unets:FlowNetwork", (("n", 2, *_VIEW),))
_VIEW_RESAMPLER = Network(f"{__package__}.sampling:ViewResampler", (("n", "x", "y"), ("u", "v", 2)))
_LOGIT_RESAMPLER = Network(
    f"{__package__}.sampling:LogitResampler", (("n", N_LABELS, *_VIEW), ("x", "y", 2))
)
NETWORKS = (_LOCATOR, _SEGMENTATION, _DRAFT, _FLOW, _VIEW_RESAMPLER, _LOGIT_RESAMPLER)


def resample_views(images: Floats, indices: Floats) -> Floats:
    """Resample `images` (n, x, y) at `indices` (u, v, 2) bicubically, as in training."""
    return run_network(_VIEW_RESAMPLER, None, images, indices)[0]


def locate_heart(chest_views: Floats, weights: StoredModel) -> Labels:
    """Return the locator network's labels for `chest_views` (n, u, v)."""
    (logits,) = run_network(_LOCATOR, weights, chest_views[:, None])
    return _select_labels(logits[:, 1:] - logits[:, :1])


def draft_labels(views: Floats, weights: StoredModel, indices: Floats) -> Labels:
    """Return the draft network's labels at `indices` (x, y, 2) for `views` (n, 4, u, v).

    If `weights` have no draft network, the segmentation network gives them.
    """
    main, draft = _split_weights(weights)
    network = (_DRAFT, draft) if draft.arrays else (_SEGMENTATION, main)
    return _resample_labels(_run_in_batches(*network, views)[0], indices)


def segment_views(
    views: Floats, weights: StoredModel, indices: Floats
) -> tuple[Labels, Floats, Floats]:
    """Return the labels at `indices` (x, y, 2), levels and uncertainty for `views` (n, 4, u, v).

    The prediction is averaged with that for the mirrored views. The uncertainty (n,) is the
    expected number of misclassified view pixels.
    """
    main, _ = _split_weights(weights)
    logits, levels = _run_in_batches(_SEGMENTATION, main, views)
    mirrored_logits, mirrored_levels = _run_in_batches(_SEGMENTATION, main, views[..., ::-1])
    logits, levels = (logits + mirrored_logits[..., ::-1]) / 2, (levels + mirrored_levels) / 2
    confidence = scipy.special.softmax(logits[:, :, ::2, ::2], axis=1).max(axis=1)
    return _resample_labels(logits, indices), levels, 4 * (1 - confidence).sum(axis=(1, 2))


def predict_flow(ed: Floats, other: Floats, weights: StoredModel) -> Floats:
    """Return the flow (n, 2, u, v) in pixels from the views `ed` to `other`, both (n, u, v)."""
    return run_network(_FLOW, weights, np.stack([ed, other], axis=1))[0]


@cache
def _split_weights(weights: StoredModel) -> tuple[StoredModel, StoredModel]:
    """Return the weights of the segmentation network, and those of the draft network."""
    arrays = weights.arrays
    main = {k: a for k, a in arrays.items() if not k.startswith(_DRAFT_PREFIX)}
    draft = {k.removeprefix(_DRAFT_PREFIX): a for k, a in arrays.items() if k not in main}
    return replace(weights, arrays=main), replace(weights, arrays=draft)


def _run_in_batches(network: Network, weights: StoredModel, views: Floats) -> list[Floats]:
    """Use small batches on a CPU, which fit its cache and reuse allocated memory."""
    batches = np.array_split(views, 1 if has_gpu() else -(-len(views) // _CPU_BATCH_SIZE))
    outputs = (run_network(network, weights, batch) for batch in batches)
    return [np.concatenate(parts) for parts in zip(*outputs, strict=True)]


def _resample_labels(logits: Floats, indices: Floats) -> Labels:
    return _select_labels(run_network(_LOGIT_RESAMPLER, None, logits, indices)[0])


def _select_labels(log_odds: Floats) -> Labels:
    """Return the likeliest labels, from `log_odds` (n, label - 1, x, y) against the background."""
    # argmax across so short an axis is slow.
    best = log_odds.max(axis=1)
    labels = np.zeros(best.shape, np.uint8)
    for label in range(1, N_LABELS):
        np.putmask(labels, (log_odds[:, label - 1] == best) & (best > 0), label)
    return labels
