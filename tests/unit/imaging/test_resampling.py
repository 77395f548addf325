import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nibabel.affines import apply_affine
from scipy import ndimage

from scanwarden.imaging.resampling import downsample_volume, smooth_voxels, upsample_voxels
from scanwarden.imaging.volume import Volume

rngs = st.integers(0, 2**32 - 1).map(np.random.default_rng)


@given(rngs, st.tuples(*[st.floats(0.4, 5)] * 3))
def test_coarsening_keeps_the_mean_and_the_centre(rng, spacing):
    fine = Volume(voxels=rng.random(rng.integers(6, 20, 3)), affine=np.diag([*spacing, 1]))
    coarse = downsample_volume(fine, 2)
    centers = [apply_affine(v.affine, (np.array(v.voxels.shape) - 1) / 2) for v in (fine, coarse)]
    assert coarse.voxels.mean() == pytest.approx(fine.voxels.mean(), rel=1e-5)
    np.testing.assert_allclose(*centers)


def test_smoothing_matches_scipy_away_from_the_edges():
    voxels, inner = np.random.default_rng(0).random((24, 25, 26)), np.s_[8:-8, 8:-8, 8:-8]
    expected = ndimage.gaussian_filter(voxels, (1, 2, 1.5))
    np.testing.assert_allclose(
        smooth_voxels(voxels, np.array([1, 2, 1.5]))[inner], expected[inner], atol=1e-4
    )


@given(rngs)
def test_enlarging_keeps_a_ramp(rng):
    factors, shape = rng.integers(1, 4, 3), rng.integers(2, 9, 3)
    slope = rng.normal(size=3)
    coarse = np.tensordot(slope * factors, np.indices(shape // factors + 2), 1)
    expected = np.tensordot(slope, np.indices(shape), 1)
    np.testing.assert_allclose(upsample_voxels(coarse, factors, shape), expected, atol=1e-5)
