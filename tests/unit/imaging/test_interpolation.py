import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from nibabel.affines import apply_affine
from scipy import ndimage

from scanwarden.imaging.interpolation import (
    interpolate_gradients,
    interpolate_volume,
    resample_volume,
    sample_nearest_voxels,
)
from scanwarden.imaging.volume import Volume

rngs = st.integers(0, 2**32 - 1).map(np.random.default_rng)


def draw_affine(rng, spread):
    affine = np.eye(4)
    affine[:3] += rng.uniform(-spread, spread, (3, 4))
    return affine


def draw_volume(rng):
    """Its axes may have one voxel, any order in memory, and a negative stride."""
    voxels = rng.random(rng.integers(1, 7, 3), np.float32).transpose(rng.permutation(3))
    return Volume(voxels=voxels[:: rng.choice([-1, 1])], affine=draw_affine(rng, 0.2))


@given(rngs)
def test_sampling_equals_scipy_inside_the_volume_and_is_nan_outside(rng):
    volume, pose, points = draw_volume(rng), draw_affine(rng, 0.3), rng.uniform(-2, 7, (300, 3))
    indices = apply_affine(np.linalg.solve(volume.affine, pose), points)
    is_clear = (np.abs(indices % 1 - 0.5) > 1e-4).all(axis=1)  # rounding decides the others
    is_outside = ((indices < -0.5) | (indices > np.array(volume.voxels.shape) - 0.5)).any(axis=1)
    for order, sample in enumerate((sample_nearest_voxels, interpolate_volume)):
        expected = ndimage.map_coordinates(volume.voxels, indices.T, order=order, mode="nearest")
        expected[is_outside] = np.nan
        actual = sample(volume, pose[:3], points)
        np.testing.assert_allclose(actual[is_clear], expected[is_clear], atol=1e-5)


@given(rngs)
def test_the_gradient_of_a_ramp_is_its_slope_in_world_coordinates(rng):
    affine, slope = draw_affine(rng, 0.2), rng.normal(size=3)
    ramp = apply_affine(affine, np.moveaxis(np.indices((5, 6, 7)), 0, -1)) @ slope
    volume = Volume(voxels=np.asfortranarray(ramp), affine=affine)
    indices = rng.uniform(0, 4, (20, 3))
    values, gradients = interpolate_gradients(volume, affine[:3], indices)
    np.testing.assert_allclose(values, apply_affine(affine, indices) @ slope, atol=1e-4)
    np.testing.assert_allclose(gradients, np.tile(slope, (20, 1)), atol=1e-4)


@given(rngs)
def test_regridding_equals_sampling_each_voxel(rng):
    volume, grid = draw_volume(rng), draw_affine(rng, 0.5)
    expected = interpolate_volume(volume, grid[:3], np.argwhere(np.ones((4, 5, 6))))
    np.testing.assert_allclose(
        resample_volume(volume, grid, (4, 5, 6)).ravel(), expected, atol=1e-5
    )
