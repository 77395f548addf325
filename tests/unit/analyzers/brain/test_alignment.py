import numpy as np
import pytest
from nibabel.affines import apply_affine
from scipy.spatial.transform import Rotation

from scanwarden.analysis.mni_template import CENTER_MM, load_mni_template
from scanwarden.analyzers.brain.alignment import align_template
from scanwarden.imaging.volume import Volume
from tests.support.dicom import build_synthetic_head


@pytest.mark.parametrize("seed", range(6))
def test_alignment_recovers_a_known_pose(seed):
    rng, head = np.random.default_rng(seed), build_synthetic_head()
    transform = np.eye(4)
    rotation = Rotation.from_euler("xyz", rng.uniform(-1, 1, 3) * [30, 12, 12], degrees=True)
    transform[:3, :3] = rotation.as_matrix() * rng.uniform(0.85, 1, 3)
    transform[:3, 3] = rng.uniform(-280, 280, 3)
    alignment = align_template(Volume(voxels=head.voxels, affine=transform @ head.affine))
    points = load_mni_template().points
    actual = points @ alignment.pose[:, :3].T + alignment.pose[:, 3]
    assert alignment.shows_brain
    assert np.linalg.norm(actual - apply_affine(transform, points + CENTER_MM), axis=1).mean() < 1
