from numpy.testing import assert_array_equal

from scanwarden.analysis.mni_template import VOXEL_MM, load_mni_template
from scanwarden.imaging.resampling import compute_signed_distance


def test_the_stored_depth_is_that_of_the_mask():
    template = load_mni_template()
    assert_array_equal(template.depth, compute_signed_distance(template.mask, VOXEL_MM))
