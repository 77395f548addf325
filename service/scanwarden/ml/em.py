"""Expectation-maximization for Gaussian mixtures with k components, on n rows of d features.

A Gaussian's log density is linear in a row's sufficient statistics (1, x_i, x_i x_j), and its fit
needs only their weighted sums. They are computed once, so each step is one matrix product.
"""

import math
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from scanwarden.utils.arrays import Floats, Ints

_TOLERANCE = 2e-4  # of the mean log density
# Below this, exp gives subnormal numbers, which are slow.
_MIN_EXPONENT = -100


class CovarianceType(StrEnum):
    """The covariance type, named as in scikit-learn."""

    TIED = "tied"
    DIAG = "diag"
    FULL = "full"


@dataclass(frozen=True, kw_only=True, eq=False)
class MixtureFit:
    """The parameters and goodness of fit of a mixture."""

    kind: CovarianceType
    weights: Floats  # (k,)
    means: Floats  # (k, d)
    covariances: Floats  # (k, d, d) for every covariance type
    log_likelihood: float
    bic: float


class MixtureFitter:
    """Fits mixtures to fixed rows, which should be centered for numerical precision."""

    def __init__(self, rows: Floats, variance_floor: float) -> None:
        """`rows` is (n, d). `variance_floor` is added to every variance to prevent collapse."""
        self.rows, self._variance_floor = rows, variance_floor
        self._pairs = np.triu_indices(rows.shape[1])
        columns = np.ascontiguousarray(rows.T, dtype=float)
        products = (columns[i] * columns[i:] for i in range(len(columns)))
        self._statistics = np.vstack([np.ones(len(rows)), columns, *products])

    def refine(self, kind: CovarianceType, memberships: Floats, max_steps: int) -> MixtureFit:
        """Run EM from the initial `memberships` (k, n) until convergence or `max_steps`."""
        n, d = self.rows.shape
        previous = -math.inf
        for _ in range(max_steps):
            weights, means, covariances = self._maximize_likelihood(kind, memberships)
            joint = self.compute_log_joint(weights, means, covariances)
            memberships, log_densities = normalize_log_joint(joint)
            total = float(log_densities.sum())
            if abs(total - previous) < _TOLERANCE * n:
                break
            previous = total
        return MixtureFit(
            kind=kind,
            weights=weights,
            means=means,
            covariances=covariances,
            log_likelihood=total,
            bic=-2 * total + count_parameters(kind, len(weights), d) * math.log(n),
        )

    def compute_posterior(self, fit: MixtureFit) -> tuple[Floats, Floats]:
        """Return the memberships (k, n) and log densities (n,) of the rows under `fit`."""
        return normalize_log_joint(self.compute_log_joint(fit.weights, fit.means, fit.covariances))

    def predict_labels(self, fit: MixtureFit) -> Ints:
        """Return each row's most probable component (n,) under `fit`."""
        joint = self.compute_log_joint(fit.weights, fit.means, fit.covariances)
        labels: Ints = joint.argmax(axis=0)
        return labels

    def compute_log_joint(self, weights: Floats, means: Floats, covariances: Floats) -> Floats:
        """Return the log of each component's weight times its density at each row, (k, n)."""
        precisions = np.linalg.inv(covariances)
        linear = np.einsum("kij,kj->ki", precisions, means)
        log_determinants = np.linalg.slogdet(2 * math.pi * covariances)[1]
        constant = np.log(weights) - (log_determinants + (linear * means).sum(axis=1)) / 2
        i, j = self._pairs
        quadratic = precisions[:, i, j] * np.where(i == j, -0.5, -1)
        joint: Floats = np.column_stack([constant, linear, quadratic]) @ self._statistics
        return joint

    def _maximize_likelihood(
        self, kind: CovarianceType, memberships: Floats
    ) -> tuple[Floats, Floats, Floats]:
        d, (i, j) = self.rows.shape[1], self._pairs
        sums = memberships @ self._statistics.T
        sizes = sums[:, 0] + 1e-12
        moments = sums / sizes[:, None]
        weights, means = sizes / sizes.sum(), moments[:, 1 : 1 + d]
        covariances = np.empty((len(sums), d, d))
        upper_triangle = moments[:, 1 + d :] - means[:, i] * means[:, j]
        covariances[:, i, j] = covariances[:, j, i] = upper_triangle
        if kind is CovarianceType.TIED:
            covariances[:] = np.tensordot(weights, covariances, 1)
        elif kind is CovarianceType.DIAG:
            covariances *= np.eye(d)
        return weights, means, covariances + self._variance_floor * np.eye(d)


def normalize_log_joint(joint: Floats) -> tuple[Floats, Floats]:
    """Return the softmax (k, n) and the log-sum-exp (n,) of each column of `joint` (k, n)."""
    maxima = joint.max(axis=0)
    fractions = np.exp(np.maximum(joint - maxima, _MIN_EXPONENT))
    totals = fractions.sum(axis=0)
    fractions /= totals
    return fractions, maxima + np.log(totals)


def count_parameters(kind: CovarianceType, k: int, d: int) -> int:
    """Return the number of free parameters of `k` Gaussians in `d` dimensions."""
    triangle = d * (d + 1) // 2
    counts = {
        CovarianceType.TIED: triangle,
        CovarianceType.DIAG: k * d,
        CovarianceType.FULL: k * triangle,
    }
    return k - 1 + k * d + counts[kind]
