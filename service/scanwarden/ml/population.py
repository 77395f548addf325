"""A calibrated Gaussian mixture, which maps features (..., n_features) to scores and p-values."""

import math
from bisect import bisect_left
from dataclasses import dataclass
from decimal import ROUND_CEILING, Context
from typing import Self

import numpy as np
import scipy
from pydantic import Field, model_validator

from scanwarden.schemas.records import Record, create_added_field
from scanwarden.utils.arrays import Floats

MIN_SUBJECTS = 10
# The size of the tail: the highest scores, which are modeled as generalized Pareto.
_TAIL_FRACTION, _MAX_TAIL = 0.2, 100


class Component(Record):
    """One weighted Gaussian of a mixture."""

    weight: float = Field(gt=0)
    mean: tuple[float, ...]
    covariance: tuple[tuple[float, ...], ...]

    @model_validator(mode="after")
    def _validate_covariance(self) -> Self:
        size = len(self.mean)
        if np.shape(self.covariance) != (size, size) or np.linalg.eigvalsh(self.covariance)[0] <= 0:
            raise ValueError("its covariance does not fit its mean, or is not positive definite")
        return self

    def compute_squared_distance(self, features: Floats) -> Floats:
        """Return the squared Mahalanobis distance of `features` from the mean."""
        offsets = features - np.array(self.mean)
        distances: Floats = ((offsets @ np.linalg.inv(self.covariance)) * offsets).sum(axis=-1)
        return distances

    def compute_log_density(self, features: Floats) -> Floats:
        """Return the log of the weight times the density at `features`."""
        log_determinant = float(np.linalg.slogdet(2 * math.pi * np.array(self.covariance))[1])
        distances = self.compute_squared_distance(features)
        return math.log(self.weight) - (distances + log_determinant) / 2


class Mixture(Record):
    """A Gaussian mixture."""

    components: tuple[Component, ...] = Field(min_length=1)

    def score(self, features: Floats) -> Floats:
        """Return the negative log density at `features`. Higher is more abnormal."""
        log_densities = [c.compute_log_density(features) for c in self.components]
        return -np.asarray(np.logaddexp.reduce(log_densities))

    def find_nearest_component(self, features: Floats) -> Component:
        """Return the most probable component for one row of `features`."""
        return max(self.components, key=lambda c: float(c.compute_log_density(features)))

    def score_excess(self, features: Floats) -> Floats:
        """Return a one-sided `score`, for `features` in which only high values are abnormal."""
        # Clip low values to a component's mean, so that they cannot raise the score.
        clipped_scores = [self.score(np.maximum(features, c.mean)) for c in self.components]
        scores: Floats = np.min(clipped_scores, axis=0)
        return scores


class TailPrior(Record):
    """A prior on the tail's mean excess, `scale`. `rows` is the equivalent sample size."""

    scale: float = Field(gt=0)
    rows: int = Field(ge=0)
    # The generalized Pareto shape. If None, the tail is exponential and its scale taken as exact.
    shape: float | None = create_added_field()


class Population(Mixture):
    """A mixture with the held-out scores that calibrate its p-values."""

    # Ascending. Each is from a mixture that was fitted without that scan's site or subject.
    held_out_scores: tuple[float, ...] = Field(min_length=5)
    prior_tail: TailPrior = TailPrior(scale=1, rows=0)

    def replace_tail_shape(self, shape: float) -> Self:
        """Return a copy whose tail is generalized Pareto, with `shape` in [0, 1)."""
        prior = self.prior_tail.model_copy(update={"shape": shape})
        return self.model_copy(update={"prior_tail": prior})

    def assess_rarity(self, score: float) -> Rarity:
        """Return how rare `score` is among normal scans."""
        return Rarity(population=self, score=score)

    def compute_p_value(self, score: float) -> float:
        """Return the extrapolated fraction of normal scans that score at least `score`."""
        threshold, scale, shape = self._fit_tail()
        scores = self.held_out_scores
        count_below = bisect_left(scores, min(score, threshold))
        fraction_above = (1 + len(scores) - count_below) / (1 + len(scores))
        excess = max(score - threshold, 0) / scale
        return fraction_above / float(scipy.special.inv_boxcox(excess, shape))

    def compute_score_limit(self, alpha: float) -> float:
        """Return the score that an estimated fraction `alpha` of normal scans exceed."""
        threshold, scale, shape = self._fit_tail()
        if (tail_fraction := self.compute_p_value(threshold)) >= alpha:
            return threshold + scale * float(scipy.special.boxcox(tail_fraction / alpha, shape))
        scores = self.held_out_scores
        return next(x for x in reversed(scores) if self.compute_p_value(x) >= alpha)

    def _fit_tail(self) -> tuple[float, float, float]:
        """Return the score at which the tail starts, its scale, and its shape (0: exponential)."""
        scores = self.held_out_scores
        n_tail = min(math.ceil(_TAIL_FRACTION * len(scores)), _MAX_TAIL)
        threshold = scores[-n_tail - 1]
        excess, prior = sum(scores[-n_tail:]) - n_tail * threshold, self.prior_tail
        # The scale is 1 for a 2D Gaussian, which bounds the estimate from a small sample.
        mean_excess = max((excess + prior.rows * prior.scale) / (n_tail + prior.rows), 1.0)
        if prior.shape is None:
            return threshold, mean_excess, 0.0
        # An exponential tail, averaged over the posterior of a scale that is estimated from m
        # rows, is a Pareto tail of shape 1 / m. To first order, the two shapes add.
        shape = prior.shape + 1 / (n_tail + prior.rows)
        return threshold, mean_excess * (1 - prior.shape), shape


@dataclass(frozen=True, kw_only=True)
class Rarity:
    """How rare a score is. The extrapolated tail decides the alarm, and is never stated."""

    population: Population
    score: float

    @property
    def calibration_size(self) -> int:
        """The number of held-out scores."""
        return len(self.population.held_out_scores)

    @property
    def is_beyond_calibration(self) -> bool:
        """Whether the score exceeds every held-out score."""
        return self.score > self.population.held_out_scores[-1]

    @property
    def min_p(self) -> float:
        """The least p-value that n held-out scores support, 1 / (n + 1)."""
        # Rounded up, so that no later rounding takes it below the bound.
        return float(Context(prec=2, rounding=ROUND_CEILING).divide(1, self.calibration_size + 1))

    @property
    def p(self) -> float:
        """The p-value to state, which is at least `min_p`."""
        return max(self.population.compute_p_value(self.score), self.min_p)

    def is_outlier(self, alpha: float) -> bool:
        """Return whether to raise an alarm, at an estimated false alarm rate of `alpha`."""
        return self.population.compute_p_value(self.score) < alpha

    def get_limits(self, alpha: float, prefix: str = "outlier") -> dict[str, float]:
        """Return the limits of the measurements `prefix`_score and, if it can reach it, _p."""
        limits = {f"max_{prefix}_score": self.population.compute_score_limit(alpha)}
        return limits | ({f"min_{prefix}_p": alpha} if self.min_p < alpha else {})
