"""Tests between clusters, and agreement with reference values."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
import scipy
from sklearn.linear_model import HuberRegressor

from scanwarden.cohort.population import CohortModel
from scanwarden.errors import InputError
from scanwarden.utils.arrays import Floats

SIGNIFICANCE_LEVEL = 0.05
_MIN_CLUSTER_SIZE, _MIN_PAIRS = 3, 10


class Difference(NamedTuple):
    """The two-sided p-values of one feature between two large clusters."""

    first_cluster: int
    second_cluster: int
    feature: str
    welch_p: float
    mann_whitney_p: float

    @property
    def significant_count(self) -> int:
        """How many of the two tests have a p-value below `SIGNIFICANCE_LEVEL`."""
        return sum(p < SIGNIFICANCE_LEVEL for p in (self.welch_p, self.mann_whitney_p))


class Agreement(NamedTuple):
    """A regression line: `reference_values` is about `slope` * `measured_values` + `intercept`."""

    measure: str
    reference: str
    measured_values: Floats
    reference_values: Floats
    slope: float
    intercept: float


def compare_clusters(model: CohortModel) -> list[Difference]:
    """Test each feature between each pair of large clusters, which are numbered from 1."""
    labels, results = model.clustering.labels, []
    for pair in combinations(np.flatnonzero(~model.clustering.is_small).tolist(), 2):
        for name in model.selection.kept:
            values = model.cohort.table.numbers[name]
            first, second = (values[(labels == label) & np.isfinite(values)] for label in pair)
            if min(len(first), len(second)) >= _MIN_CLUSTER_SIZE and np.ptp([*first, *second]):
                welch = scipy.stats.ttest_ind(first, second, equal_var=False).pvalue
                mann_whitney = scipy.stats.mannwhitneyu(first, second).pvalue
                results.append(Difference(pair[0] + 1, pair[1] + 1, name, welch, mann_whitney))
    return results


def fit_agreement(measure: str, reference: str, measured: Floats, expected: Floats) -> Agreement:
    """Fit a Huber regression, which is robust to a few wrong `expected` values."""
    paired = np.isfinite(measured + expected)
    measured, expected = measured[paired], expected[paired]
    if len(measured) < _MIN_PAIRS or not np.ptp(measured):
        raise InputError(
            f"Agreement of {measure} with {reference} needs {_MIN_PAIRS} rows with both, in which "
            f"{measure} varies. The table has {len(measured)}."
        )
    # The optimizer stops early on unscaled values.
    x, y = np.median(measured), np.median(expected)
    scale = float(np.mean(np.abs(measured - x)))
    fit = HuberRegressor(alpha=0).fit((measured[:, None] - x) / scale, (expected - y) / scale)
    slope = float(fit.coef_[0])
    intercept = y + fit.intercept_ * scale - slope * x
    return Agreement(measure, reference, measured, expected, slope, intercept)
