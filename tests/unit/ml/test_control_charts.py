import numpy as np
import pytest
from scipy import stats

from scanwarden.ml.control_charts import ControlChart, find_change_point

ALPHA = 0.002


def detect_shifts(values, seed=0, alpha=ALPHA):
    chart = ControlChart.fit(np.random.default_rng(seed).normal(size=20), 0.01)
    return [chart.detect_shift(values[:end], alpha) for end in range(1, len(values) + 1)]


def test_a_stationary_series_is_flagged_below_the_stated_rate():
    stationary = (np.random.default_rng([1, seed]).normal(size=60) for seed in range(200))
    rate = np.mean(
        [list(map(bool, detect_shifts(x, seed, 0.02))) for seed, x in enumerate(stationary)]
    )
    assert 0.002 < rate < 0.02


def test_a_run_is_tested_as_by_a_two_sample_t_test():
    baseline, run = np.random.default_rng(0).normal(size=20), np.array([2.2, 2.0, 2.4])
    p = stats.ttest_ind(baseline, run).pvalue
    chart = ControlChart.fit(baseline, 0.01)
    assert chart.detect_shift(run, 15.1 * p) == (1, 3)
    assert chart.detect_shift(run, 14.9 * p) is None


def test_a_step_is_flagged_with_its_length_until_it_ends_and_a_single_outlier_is_not():
    noise = np.random.default_rng(1).normal(size=70)
    shifts = detect_shifts(noise - 3 * (np.arange(70) // 15 == 2))
    assert not any(shifts[:30])
    assert shifts[44] == pytest.approx((-1, 15), abs=1)
    assert not any(shifts[50:])
    assert not any(detect_shifts(np.where(np.arange(70) == 30, 1e6, noise)))


def test_a_slow_drift_is_flagged():
    assert all(
        detect_shifts(np.random.default_rng(1).normal(size=100) + np.linspace(0, 3, 100))[-20:]
    )


def test_a_change_point_is_found_despite_an_outlier_and_seldom_in_a_stationary_series():
    values = np.random.default_rng(0).normal(size=30) + 4 * (np.arange(30) >= 8)
    values[20] = -1e6
    assert find_change_point(values, 0.01, ALPHA) == (1, 22)
    stationary = np.random.default_rng(1).normal(size=(1000, 30))
    assert 0 < np.mean([bool(find_change_point(x, 0.01, 0.05)) for x in stationary]) < 0.05
