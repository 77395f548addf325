import numpy as np
import pytest
from scipy import ndimage

from scanwarden.imaging.noise import estimate_noise_level
from scanwarden.imaging.volume import Volume

INNER_INDICES = np.argwhere(np.ones((40, 40, 40))) + 4


def build_2_mm_volume(voxels):
    return Volume(voxels=voxels.astype(np.float32), affine=np.diag([2.0, 2, 2, 1]))


@pytest.mark.parametrize("sigma", [2, 20])
def test_noise_is_measured_under_a_smooth_anatomy(sigma):
    rng = np.random.default_rng(0)
    voxels = 900 * ndimage.gaussian_filter(rng.normal(size=(48, 48, 48)), 3)
    noisy = build_2_mm_volume(voxels + rng.normal(0, sigma, voxels.shape))
    assert estimate_noise_level(noisy, INNER_INDICES, np.ones(len(INNER_INDICES))) == pytest.approx(
        sigma, rel=0.05
    )
