"""Drops one feature of each redundant pair."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from scanwarden.ml.mic import compute_mic
from scanwarden.utils.arrays import Floats

MAX_PEARSON, MAX_MIC = 0.8, 0.5
# With fewer rows, independent features exceed MAX_MIC by chance.
MIN_ROWS_FOR_MIC = 50
# MIC has converged at this size, and its run time is almost quadratic.
MAX_ROWS_FOR_MIC = 4000


class FeaturePair(NamedTuple):
    """The dependence between two features."""

    first: str
    second: str
    pearson: float
    mic: float
    is_redundant: bool


class FeatureSelection(NamedTuple):
    """The features that were kept, and the pairs that were tested."""

    kept: list[str]
    pairs: list[FeaturePair]
    dropped: list[FeaturePair]  # `second` was dropped in favor of `first`


def select_features(rows: Floats, names: Sequence[str]) -> FeatureSelection:
    """Select among the columns of `rows` (n, n_names), keeping a redundant pair's first."""
    pearson = np.atleast_2d(np.corrcoef(rows, rowvar=False))
    subsample = rows[np.random.default_rng(0).permutation(len(rows))[:MAX_ROWS_FOR_MIC]]
    pairs = []
    for i, j in combinations(range(len(names)), 2):
        r, information = float(pearson[i, j]), compute_mic(subsample[:, i], subsample[:, j])
        exceeds_mic = information > MAX_MIC and len(rows) >= MIN_ROWS_FOR_MIC
        pairs.append(
            FeaturePair(names[i], names[j], r, information, abs(r) > MAX_PEARSON or exceeds_mic)
        )
    dropped: dict[str, FeaturePair] = {}
    for pair in pairs:
        if pair.is_redundant and pair.first not in dropped:
            dropped.setdefault(pair.second, pair)
    return FeatureSelection(
        [name for name in names if name not in dropped], pairs, [*dropped.values()]
    )
