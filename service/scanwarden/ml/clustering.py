"""Selects a mixture as in Zheng et al. (2019): by BIC, then by its small clusters."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from scanwarden.ml.em import CovarianceType, MixtureFit, MixtureFitter, count_parameters
from scanwarden.ml.fitting import estimate_robust_spread
from scanwarden.ml.growth import grow_mixture
from scanwarden.utils.arrays import Bools, Floats, Ints

SMALL_FRACTION = 0.02
MAX_COMPONENTS = 12
# In standardized units. With a lower floor, any few coplanar rows would form a cluster.
VARIANCE_FLOOR = 0.01
_ROWS_PER_COMPONENT = 10
_NEAR_BEST_FRACTION = 0.1
# A missed outlier costs more than an extra row: a small cluster may hold less extreme rows too.
_MISSED_OUTLIER_COST = 5
# Clipped to this, a misplaced decimal point stays an outlier but cannot dominate sums of squares.
_MAX_Z = 100


@dataclass(frozen=True, kw_only=True, eq=False)
class Clustering:
    """The selected mixture's cluster labels, and the BIC of every candidate."""

    kind: CovarianceType
    n_components: int
    labels: Ints  # each row's cluster, numbered from 0 by descending size
    bics: dict[CovarianceType, list[float]]  # for 1, 2, ... components
    near_best: list[int]  # the component counts whose BIC is close to the lowest

    @property
    def sizes(self) -> Ints:
        """The number of rows in each cluster."""
        return np.bincount(self.labels)

    @property
    def is_small(self) -> Bools:
        """For each cluster, whether it has at most `SMALL_FRACTION` of the rows."""
        return _find_small_clusters(self.labels)


class RobustScaler(NamedTuple):
    """Standardizes each column by its median and a robust standard deviation."""

    centres: Floats
    spreads: Floats

    @classmethod
    def fit(cls, rows: Floats) -> RobustScaler:
        """Return the scaler for `rows` (n, d), ignoring NaN."""
        return cls(
            np.nanmedian(rows, axis=0), np.array([estimate_robust_spread(x) for x in rows.T])
        )

    def transform(self, rows: Floats) -> Floats:
        """Return the clipped z-scores of `rows` (n, d)."""
        z_scores: Floats = np.clip((rows - self.centres) / self.spreads, -_MAX_Z, _MAX_Z)
        return z_scores

    def inverse_transform(self, z_scores: Floats) -> Floats:
        """Return `z_scores` (n, d) in the original units."""
        return z_scores * self.spreads + self.centres


def fit_candidate_mixtures(fitter: MixtureFitter) -> dict[CovarianceType, list[MixtureFit]]:
    """Return the fits with 1, 2, ... components for each covariance type."""
    max_components = min(len(fitter.rows) // _ROWS_PER_COMPONENT, MAX_COMPONENTS)
    return {kind: list(grow_mixture(fitter, kind, max_components)) for kind in CovarianceType}


def cluster_rows(z_scores: Floats, is_outlier: Bools) -> Clustering:
    """Cluster `z_scores` (n, d) so that the small clusters best match `is_outlier` (n,)."""
    fitter = MixtureFitter(z_scores, VARIANCE_FLOOR)
    fits = fit_candidate_mixtures(fitter)
    bics = {kind: [fit.bic for fit in fits[kind]] for kind in fits}
    kind = min(bics, key=lambda kind: min(bics[kind]))
    near_best = _find_near_best_counts(kind, bics[kind], *z_scores.shape)
    labels = {count: fitter.predict_labels(fits[kind][count - 1]) for count in near_best}
    best_count = int(np.argmin(bics[kind])) + 1

    def compute_cost(count: int) -> tuple[int, int, float]:
        is_small = _find_small_clusters(labels[count])
        in_small = is_small[labels[count]]
        # One row may be an outlier by chance, so exceeding BIC's count is penalized as one miss.
        missed, added = (
            np.sum(is_outlier & ~in_small) + (count > best_count),
            np.sum(~is_outlier & in_small),
        )
        return (
            int(_MISSED_OUTLIER_COST * missed + added),
            int(is_small.sum()),
            bics[kind][count - 1],
        )

    count = min(near_best, key=compute_cost)
    rank = np.argsort(np.argsort(-np.bincount(labels[count]), kind="stable"))
    return Clustering(
        kind=kind, n_components=count, labels=rank[labels[count]], bics=bics, near_best=near_best
    )


def _find_near_best_counts(kind: CovarianceType, bics: list[float], n: int, d: int) -> list[int]:
    """Return the counts whose BIC is within 10% of the total gain or one component's penalty."""
    penalty = (count_parameters(kind, 2, d) - count_parameters(kind, 1, d)) * math.log(n)
    limit = min(bics) + max(_NEAR_BEST_FRACTION * (bics[0] - min(bics)), penalty)
    return [count for count, bic in enumerate(bics, start=1) if bic <= limit]


def _find_small_clusters(labels: Ints) -> Bools:
    is_small: Bools = np.bincount(labels) <= SMALL_FRACTION * len(labels)
    return is_small
