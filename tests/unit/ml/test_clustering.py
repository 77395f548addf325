import numpy as np
import pytest
from sklearn.mixture import GaussianMixture

from scanwarden.ml.clustering import cluster_rows
from scanwarden.ml.em import CovarianceType, MixtureFitter
from scanwarden.ml.fitting import find_outlier_rows
from scanwarden.ml.growth import grow_mixture


@pytest.mark.parametrize("kind", CovarianceType)
def test_a_fit_matches_scikit_learn(kind):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(600, 3)) @ rng.normal(size=(3, 3)) + rng.choice([-15, 0, 20], (600, 1))
    expected = GaussianMixture(3, covariance_type=str(kind), reg_covar=0.01, random_state=0).fit(
        rows
    )
    *_, actual = grow_mixture(MixtureFitter(rows, 0.01), kind, 3)
    assert actual.bic == pytest.approx(expected.bic(rows), abs=0.5)
    np.testing.assert_allclose(
        np.sort(actual.means, axis=0), np.sort(expected.means_, axis=0), atol=0.02
    )


def test_a_small_cluster_is_found_only_if_there_are_outliers():
    rows = np.random.default_rng(0).normal(size=(1000, 4))
    without_outliers = cluster_rows(rows, find_outlier_rows(0.2 * rows))
    assert (without_outliers.n_components, without_outliers.is_small.any()) == (1, False)
    rows[:5, 0] += 8
    with_outliers = cluster_rows(rows, find_outlier_rows(0.2 * rows))
    assert list(np.flatnonzero(with_outliers.is_small[with_outliers.labels])) == list(range(5))
