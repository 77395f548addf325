import numpy as np
import pytest
from nibabel.affines import from_matvec

from scanwarden.analyzers.brain.peaks import find_peaks, get_region_name
from scanwarden.imaging.volume import Volume


def test_peaks_are_separated_and_sorted_by_magnitude():
    voxels = np.zeros((40, 40, 40))
    voxels[5, 5, 5], voxels[6, 5, 5], voxels[30, 5, 5], voxels[5, 30, 5] = 8, 7.9, -9, 2
    peaks = find_peaks(Volume(voxels=voxels, affine=from_matvec(4 * np.eye(3), [-80, 0, 0])))
    assert [(peak.height, peak.mni[0]) for peak in peaks] == [(-9, 40), (8, -60)]


@pytest.mark.parametrize(
    ("mni", "expected_region"),
    [
        ((-38, 30, 30), "left frontal region"),
        ((14, 20, -18), "right frontal region"),
        ((40, -50, 45), "right parietal region"),
        ((-56, -20, -12), "left temporal region"),
        ((26, -20, -16), "right temporal region"),
        ((12, -90, 4), "right occipital region"),
        ((-28, -62, -38), "left cerebellar region"),
        ((-12, -18, 8), "left deep region"),
        ((0, -28, -32), "brainstem"),
        ((2, 40, 20), "midline frontal region"),
    ],
)
def test_mni_coordinates_map_to_region_names(mni, expected_region):
    assert get_region_name(*mni) == expected_region
