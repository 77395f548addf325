"""Rigid-body motion between volumes."""

import numpy as np
import pytest

from scanwarden.analysis.rigid_motion import compute_framewise_displacement, estimate_motion
from tests.support.bold import build_object, move_volume

SPACING, MM_PER_UNIT = np.array([3.0, 3.5, 4.0]), np.repeat([1, 50], 3)


@pytest.mark.parametrize("seed", range(4))
def test_a_pose_is_recovered_despite_gain_and_a_dropout(seed):
    rng, reference = np.random.default_rng(seed), build_object((16, 40, 44))
    pose = rng.normal(0, 0.5, 6) / MM_PER_UNIT
    moved = rng.uniform(0.3, 3) * move_volume(reference, SPACING, pose)
    moved[rng.integers(16)] *= 0.5
    error = estimate_motion(moved[None], SPACING, reference)[0] - pose
    assert np.abs(error * MM_PER_UNIT).max() < 0.05


@pytest.mark.parametrize("slice_count", [1, 3])
def test_a_thin_slab_is_registered_within_its_plane(slice_count):
    reference, pose = build_object((slice_count, 40, 40)), np.array([1, -2, 0, 0, 0, 0.03])
    motion = estimate_motion(move_volume(reference, SPACING, pose)[None], SPACING, reference)
    np.testing.assert_allclose(motion[0] * MM_PER_UNIT, pose * MM_PER_UNIT, atol=0.05)


def test_a_blank_or_unrelated_volume_has_no_pose():
    reference = build_object()
    noise = np.random.default_rng(0).uniform(0, 1000, reference.shape)
    motion = estimate_motion(np.array([0 * reference, noise, reference]), SPACING, reference)
    assert np.isnan(motion[:2]).all()
    np.testing.assert_allclose(motion[2], 0, atol=1e-3)


def test_displacement_counts_a_rotation_as_an_arc_of_50_mm():
    motion = np.array([np.zeros(6), [0.1, -0.2, 0, 0.01, 0, -0.002]])
    assert compute_framewise_displacement(motion) == pytest.approx([0.9])
