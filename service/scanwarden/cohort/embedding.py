"""Embeds the rows and the cluster centers in two dimensions."""

from typing import NamedTuple

import numpy as np
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE

from scanwarden.cohort.population import CohortModel
from scanwarden.utils.arrays import Floats, Ints

# More rows add no detail to a figure, and t-SNE's run time is superlinear.
MAX_EMBEDDED = 4000
_ITERATIONS, _PERPLEXITY, _ANGLE = 500, 30, 0.8


class Embedding(NamedTuple):
    """The coordinates of the embedded `rows` and of the cluster centers."""

    rows: Ints
    points: Floats  # (n_rows, 2)
    centers: Floats  # (n_clusters, 2)
    axis_names: tuple[str, str]


def embed_with_pca(model: CohortModel) -> Embedding:
    """Project every row onto the first two principal components."""
    pca = PCA(2, svd_solver="full").fit(model.standardized)
    first, second = pca.explained_variance_ratio_
    return Embedding(
        np.arange(len(model.standardized)),
        pca.transform(model.standardized),
        pca.transform(_compute_centers(model)),
        (f"Component 1 ({first:.0%} of the variance)", f"Component 2 ({second:.0%})"),
    )


def embed_with_tsne(model: CohortModel) -> Embedding:
    """Embed the small clusters and a random sample of the rest, up to `MAX_EMBEDDED` rows."""
    shuffled = np.random.default_rng(0).permutation(len(model.standardized))
    is_large = ~model.clustering.is_small[model.clustering.labels[shuffled]]
    rows = shuffled[np.argsort(is_large, kind="stable")][:MAX_EMBEDDED]
    tsne = TSNE(
        perplexity=min(_PERPLEXITY, len(rows) / 4),
        max_iter=_ITERATIONS,
        angle=_ANGLE,
        random_state=0,
    )
    points = tsne.fit_transform(np.vstack([model.standardized[rows], _compute_centers(model)]))
    return Embedding(rows, points[: len(rows)], points[len(rows) :], ("t-SNE 1", "t-SNE 2"))


def _compute_centers(model: CohortModel) -> Floats:
    labels = model.clustering.labels
    return np.array(
        [model.standardized[labels == label].mean(axis=0) for label in np.unique(labels)]
    )
