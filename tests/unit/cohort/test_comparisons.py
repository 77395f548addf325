import numpy as np
import pytest

from scanwarden.cohort.comparisons import fit_agreement


def test_outlying_reference_values_do_not_bias_the_agreement():
    rng = np.random.default_rng(0)
    measured = rng.normal(7e4, 1e4, 500)
    reference = 0.92 * measured + 1e4 + rng.normal(0, 500, 500)
    reference[:20] *= 5
    reference[20] = np.nan
    result = fit_agreement("x", "x_ref", measured, reference)
    assert (result.slope, result.intercept) == pytest.approx((0.92, 1e4), rel=0.03)
