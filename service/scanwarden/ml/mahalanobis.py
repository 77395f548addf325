"""Mahalanobis distances for many features, estimated from a few dozen rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from scanwarden.utils.arrays import Floats

# There are fewer rows than features, so the correlations are shrunk towards zero.
_SHRINKAGE = 0.1
_MIN_SPREAD = 0.03
# z-scores are clipped to this, so that a few extreme features cannot dominate.
_MAX_Z = 4
_MAX_HELD_OUT = 50


@dataclass(frozen=True, kw_only=True, eq=False)
class RegularizedGaussian:
    """A Gaussian with a shrunk covariance and a calibrated distance scale."""

    mean: Floats  # (n_features,)
    covariance: Floats
    typical: float = 1  # the median distance of a held-out row

    @classmethod
    def fit(cls, rows: Floats) -> Self:
        """Fit to `rows` (n, n_features), in units in which 0.03 is a negligible difference."""
        return cls._estimate(rows, max(float(np.median(cls.compute_held_out_distances(rows))), 1))

    @classmethod
    def compute_held_out_distances(cls, rows: Floats) -> Floats:
        """Return the unscaled leave-one-out distances of the last 50 `rows` (n, n_features)."""
        indices = range(len(rows))[-_MAX_HELD_OUT:]
        fits = ((cls._estimate(np.delete(rows, i, 0)), rows[i]) for i in indices)
        return np.array([gaussian.compute_distance(row) for gaussian, row in fits])

    @classmethod
    def _estimate(cls, rows: Floats, typical: float = 1) -> Self:
        covariance = np.cov(rows, rowvar=False, bias=True)
        diagonal = np.diag(_SHRINKAGE * np.diag(covariance) + _MIN_SPREAD**2)
        covariance = (1 - _SHRINKAGE) * covariance + diagonal
        return cls(mean=rows.mean(axis=0), covariance=covariance, typical=typical)

    def compute_distance(self, row: Floats) -> float:
        """Return the squared Mahalanobis distance of `row`, as a multiple of `typical`."""
        limit = _MAX_Z * np.sqrt(np.diag(self.covariance))
        offset = np.clip(row - self.mean, -limit, limit)
        return float(offset @ self._precision @ offset / self.typical)

    @cached_property
    def _precision(self) -> Floats:
        return np.linalg.inv(self.covariance)


def compute_pooled_distances(gaussians: Sequence[RegularizedGaussian], row: Floats) -> Floats:
    """Return the squared distance of `row` from each mean, under the pooled covariance.

    With separate covariances, sampling noise would favor one of two identical distributions.
    """
    offsets = row - np.array([gaussian.mean for gaussian in gaussians])
    pooled = np.mean([gaussian.covariance for gaussian in gaussians], axis=0)
    distances: Floats = np.sum(offsets * np.linalg.solve(pooled, offsets.T).T, axis=1)
    return distances


def pack_gaussians(gaussians: Sequence[RegularizedGaussian]) -> dict[str, Floats]:
    """Return the parameters of `gaussians` as stacked arrays, for `save_model`."""
    names = ("mean", "covariance", "typical")
    return {name: np.array([getattr(g, name) for g in gaussians], np.float32) for name in names}


def unpack_gaussians(arrays: Mapping[str, Floats]) -> list[RegularizedGaussian]:
    """Return the Gaussians in `arrays`, as written by `pack_gaussians`."""
    parts = zip(arrays["mean"], arrays["covariance"], arrays["typical"], strict=True)
    return [
        RegularizedGaussian(mean=m, covariance=c.astype(float), typical=float(t))
        for m, c, t in parts
    ]
