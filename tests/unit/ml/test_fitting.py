import numpy as np
import pytest

from scanwarden.ml.fitting import (
    PopulationPrior,
    assign_folds,
    choose_axis,
    find_inlier_rows,
    fit_population,
)
from scanwarden.ml.population import TailPrior


def test_outliers_are_excluded_and_all_inliers_are_kept():
    features = np.random.default_rng(0).normal(0, 0.2, (100, 2))
    features[:10, 0] += 1.5
    assert list(find_inlier_rows(features, 0.2)) == [False] * 10 + [True] * 90


def test_folds_are_sites_when_there_are_several_and_never_split_a_subject():
    subjects = [f"s{n // 2}" for n in range(60)]
    folds, by_site, _ = assign_folds(subjects, ["a"] * 30 + ["b"] * 30)
    assert (by_site, list(folds)) == (True, [0] * 30 + [1] * 30)
    folds, by_site, _ = assign_folds(subjects, ["a"] * 56 + ["b"] * 4)
    assert (by_site, len(set(folds)), list(folds[::2])) == (False, 10, list(folds[1::2]))


def test_folds_do_not_depend_on_the_cohort_directory():
    first_paths, second_paths = (
        [f"{directory}/{n}.nii" for n in range(20)] for directory in ("a", "b")
    )
    assert (
        assign_folds(first_paths, [None] * 20).scan_folds
        == assign_folds(second_paths, [None] * 20).scan_folds
    ).all()


def test_only_a_skewed_positive_feature_is_log_transformed():
    z = np.random.default_rng(0).normal(size=2000)
    axes = [choose_axis("x", values) for values in (1e-5 * np.exp(z), 50 + 8 * z, np.exp(z) - 1)]
    assert [axis.log_floor is not None for axis in axes] == [True, False, False]
    assert axes[0].inverse_transform(axes[0].transform(np.array(2e-5))) == pytest.approx(2e-5)


def test_a_prior_stabilizes_the_p_values_of_a_small_cohort():
    rng, prior = (
        np.random.default_rng(0),
        PopulationPrior(np.eye(2), 60, TailPrior(scale=1, rows=30)),
    )

    def measure_log_p_spread(prior):
        fits = [
            fit_population(rng.normal(size=(30, 2)), np.arange(30) % 10, prior=prior)
            for _ in range(30)
        ]
        return np.std(
            [np.log(fit.compute_p_value(fit.score_excess(np.array([3.5, 0])))) for fit in fits]
        )

    assert measure_log_p_spread(prior) < 0.6 * measure_log_p_spread(None)
