import numpy as np
import pytest

from scanwarden.ml.imputation import impute_missing_values


def test_imputation_gives_conditional_means_and_samples_that_keep_the_covariance():
    x, noise = np.random.default_rng(0).normal(size=(2, 2000))
    rows = np.column_stack([x, 0.8 * x + 0.6 * noise])
    rows[:800, 1] = np.nan
    expected, sampled = impute_missing_values(rows)
    np.testing.assert_allclose(expected[:800, 1], 0.8 * x[:800], atol=0.15)
    assert np.cov(sampled.T) == pytest.approx(np.array([[1, 0.8], [0.8, 1]]), abs=0.08)
    assert (sampled[800:] == rows[800:]).all()
