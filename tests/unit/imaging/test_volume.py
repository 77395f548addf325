import numpy as np

from scanwarden.imaging.volume import Volume, crop_empty_slices


def build_sphere(radius_mm, size=64):
    return np.linalg.norm(np.indices([size] * 3) - size / 2 + 0.5, axis=0) * 2 < radius_mm


def build_2_mm_volume(voxels):
    return Volume(voxels=voxels.astype(np.float32), affine=np.diag([2.0, 2, 2, 1]))


def test_only_zero_padding_beyond_a_flat_cut_is_removed():
    volume = build_2_mm_volume(build_sphere(50))
    assert crop_empty_slices(volume).voxels.shape == (64, 64, 64)
    volume.voxels[:, :20] = 0
    cropped = crop_empty_slices(volume)
    assert (cropped.voxels.shape, list(cropped.affine[:3, 3])) == ((64, 44, 64), [0, 40, 0])
