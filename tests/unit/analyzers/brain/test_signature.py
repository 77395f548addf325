import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scanwarden.analyzers.brain.signature.slices import Midline, extract_midline
from scanwarden.analyzers.brain.signature.texture import TEXTURE_FEATURE_COUNT, compute_texture
from scanwarden.imaging.volume import Volume
from tests.support.dicom import build_synthetic_head


@given(st.permutations([0, 1, 2]), st.tuples(*[st.sampled_from([1, -1])] * 3), st.floats(0.01, 100))
def test_the_texture_does_not_depend_on_storage_order_or_scale(order, signs, scale):
    head = build_synthetic_head()
    reorientation = np.eye(4)
    reorientation[:3, :3] = np.eye(3)[:, order] * signs
    voxels = head.voxels.transpose(order)[tuple(slice(None, None, sign) for sign in signs)]
    reorientation[:3, 3] = np.eye(3)[:, order] @ (
        (np.array(voxels.shape) - 1) * (np.array(signs) < 0)
    )
    stored = Volume(voxels=voxels * np.float32(scale), affine=head.affine @ reorientation)
    center = (head.affine @ [40, 40, 40, 1])[:3]
    first, second = (compute_texture(extract_midline(volume, center)) for volume in (head, stored))
    assert first.shape == (TEXTURE_FEATURE_COUNT,)
    assert second == pytest.approx(first, abs=2e-3)


@given(st.integers(1, 9), st.integers(1, 9), st.sampled_from([0, 1, 1e30]))
def test_a_slice_without_a_head_has_a_finite_texture(rows, columns, value):
    assert np.isfinite(
        compute_texture(Midline(np.full((1, rows, columns), value, "f4"), (1, 1)))
    ).all()
