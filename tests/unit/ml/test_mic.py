from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import xlogy
from sklearn.metrics import mutual_info_score

from scanwarden.ml.mic import compute_mic, maximize_mutual_information

rngs = st.integers(0, 2**32).map(np.random.default_rng)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: -3 * x,
        lambda x: (x - 0.5) ** 2,
        lambda x: 10 ** (10 * x),
        lambda x: 128 * (x - 0.6) ** 3 - 12 * (x - 0.6),
        lambda x: np.sin(16 * np.pi * x),
        lambda x: np.floor(4 * x),
    ],
)
def test_mic_of_a_noiseless_function_is_1(function):
    x = (np.arange(1000) + 0.3) / 1000
    assert compute_mic(x, function(x)) == pytest.approx(1, abs=1e-3)


def test_mic_of_independent_data_falls_towards_0():
    rng = np.random.default_rng(0)
    small, large = (compute_mic(*rng.normal(size=(2, n))) for n in (200, 4000))
    assert (large < 0.07, large < small < 0.25) == (True, True)
    assert compute_mic(np.ones(100), rng.normal(size=100)) == pytest.approx(0)


@given(rngs)
def test_mic_is_symmetric_and_unchanged_by_monotone_maps(rng):
    x = rng.normal(size=rng.integers(20, 120))
    y = (x**2 + rng.normal(size=len(x))).round(1)
    assert compute_mic(np.exp(x), y**3) == compute_mic(x, y) == compute_mic(y, x)
    assert compute_mic(-x, y) == pytest.approx(compute_mic(x, y)) == compute_mic(x, -y)


@given(rngs)
def test_the_best_partition_matches_an_exhaustive_search(rng):
    rows, counts = rng.integers(0, 3, 10), np.arange(11)
    actual = maximize_mutual_information(rows, counts, 3, xlogy(counts, counts))
    for columns, information in zip((2, 3), actual, strict=True):
        grids = (np.searchsorted(cuts, range(10)) for cuts in combinations(range(9), columns - 1))
        assert information == pytest.approx(
            max(mutual_info_score(rows, g) for g in grids), abs=1e-9
        )
