import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from scanwarden.analysis.formatting import describe_rarity
from scanwarden.ml.fitting import fit_mixture, fit_population
from scanwarden.ml.population import Component, Population, TailPrior

rngs = st.integers(0, 2**32 - 1).map(np.random.default_rng)


@given(rngs, st.integers(1, 4))
def test_the_log_density_matches_scipy(rng, size):
    root, (point, mean) = rng.normal(size=(size, size)), rng.normal(size=(2, size))
    covariance = root @ root.T + 0.1 * np.eye(size)
    expected = stats.multivariate_normal(mean, covariance).logpdf(point)
    component = Component(weight=1, mean=mean.tolist(), covariance=covariance.tolist())
    assert component.compute_log_density(point) == pytest.approx(expected)


def test_p_values_of_new_inliers_are_calibrated():
    rng = np.random.default_rng(1)
    population = fit_population(rng.normal(size=(300, 2)), np.arange(300) % 5)
    scores = np.sort([population.score_excess(row) for row in rng.normal(size=(4000, 2))])
    p_values = np.array([population.compute_p_value(score) for score in scores])
    assert (np.diff(p_values) <= 0).all()
    for alpha in (0.01, 0.1, 0.5):
        assert alpha / 2 < (p_values < alpha).mean() < alpha * 1.5


def test_a_row_in_a_small_cluster_is_still_an_outlier():
    rng = np.random.default_rng(0)
    mixture = fit_mixture(np.vstack([rng.normal(size=(490, 2)), rng.normal(9, 0.1, (10, 2))]))
    assert mixture.score(np.array([9, 9])) > mixture.score(np.array([3, 3]))


def test_only_high_feature_values_raise_the_excess_score():
    mixture = fit_mixture(np.random.default_rng(0).normal(size=(200, 2)))
    low, typical, high = (mixture.score_excess(np.array([x, 0])) for x in (-5, 0, 5))
    assert low == pytest.approx(typical, abs=0.05)
    assert high > typical + 10


def build_population(scores):
    component = Component(weight=1, mean=[0], covariance=[[1]])
    return Population(components=[component], held_out_scores=sorted(scores))


@given(rngs, st.integers(5, 400), st.floats(0, 40), st.sampled_from([0.005, 0.05, 0.5]))
def test_a_stated_rarity_is_bounded_and_the_alarm_follows_the_limits(rng, size, score, alpha):
    rarity = build_population(rng.exponential(size=size)).assess_rarity(score)
    limits = rarity.get_limits(alpha)
    assert 1 / (size + 1) <= rarity.p <= 1
    assert max(map(int, re.findall(r"\d+", describe_rarity(rarity)))) <= size
    assert rarity.is_outlier(alpha) == (score > limits["max_outlier_score"])
    if "min_outlier_p" in limits:
        assert rarity.is_outlier(alpha) == (rarity.p < alpha)


def test_a_small_reference_raises_an_alarm_without_stating_a_small_p():
    rarity = build_population(range(16)).assess_rarity(100)
    assert (rarity.is_outlier(0.005), rarity.p) == (True, 0.059)
    assert describe_rarity(rarity) == "none of the 16 calibration scans differs as much"


@pytest.mark.parametrize("size", [20, 60])
def test_a_tail_shape_calibrates_small_samples_of_pareto_scores(size):
    rng, truth = np.random.default_rng(0), stats.genpareto(0.2)
    prior = {"prior_tail": TailPrior(scale=1.6, rows=30)}
    samples = truth.rvs((300, size), random_state=rng)
    populations = [build_population(scores).model_copy(update=prior) for scores in samples]
    exponential, pareto = (
        truth.sf([population.compute_score_limit(0.005) for population in group]).mean()
        for group in (populations, [p.replace_tail_shape(0.2) for p in populations])
    )
    assert 0.0025 < pareto < 0.0075 < exponential


@given(rngs, st.integers(5, 400), st.floats(0, 0.5), st.floats(1e-4, 0.1))
def test_the_p_value_at_the_limit_of_a_pareto_tail_is_alpha(rng, size, shape, alpha):
    population = build_population(rng.exponential(size=size)).replace_tail_shape(shape)
    assert population.compute_p_value(population.compute_score_limit(alpha)) == pytest.approx(alpha)
