"""Imputes the missing values of a table from each row's other values."""

from typing import NamedTuple

import numpy as np

from scanwarden.utils.arrays import Floats

_ITERATION_COUNT = 8
_RIDGE = 1e-3


class Imputation(NamedTuple):
    """Two imputations of one table."""

    expected: Floats  # conditional means, for scoring: a missing value never raises a score
    drawn: Floats  # random draws, for fitting: rows on a regression line would form a cluster


def impute_missing_values(z_scores: Floats) -> Imputation:
    """Impute the NaN values in `z_scores` (n, d), modeling the rows as one Gaussian."""
    is_missing = np.isnan(z_scores)
    expected, drawn = np.nan_to_num(z_scores), np.nan_to_num(z_scores)
    patterns, row_patterns = np.unique(is_missing, axis=0, return_inverse=True)
    groups = np.split(np.argsort(row_patterns, kind="stable"), np.cumsum(np.bincount(row_patterns)))
    rng = np.random.default_rng(0)
    for _ in range(_ITERATION_COUNT):
        mean = drawn.mean(axis=0)
        covariance = np.atleast_2d(np.cov(drawn, rowvar=False)) + _RIDGE * np.eye(len(mean))
        precision = np.linalg.inv(covariance)
        for missing, rows in zip(patterns, groups, strict=False):
            if missing.any():
                residual = np.linalg.inv(precision[np.ix_(missing, missing)])
                offsets = z_scores[np.ix_(rows, ~missing)] - mean[~missing]
                cells, cross_precision = np.ix_(rows, missing), precision[np.ix_(~missing, missing)]
                expected[cells] = mean[missing] - offsets @ cross_precision @ residual
                noise = rng.standard_normal((len(rows), missing.sum()))
                drawn[cells] = expected[cells] + noise @ np.linalg.cholesky(residual).T
    return Imputation(expected, drawn)
