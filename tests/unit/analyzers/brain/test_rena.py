import nibabel
import numpy as np
import pytest
from nilearn.regions import ReNA

from scanwarden.analysis.mni_template import load_mni_template
from scanwarden.analyzers.brain.rena import (
    compute_parcel_means,
    compute_reconstruction_error,
    equalize_histogram,
    get_core_mask,
)
from tests.support.dicom import build_synthetic_head


def test_the_reconstruction_error_matches_nilearn():
    scans = np.random.default_rng(0).normal(size=(6, 512))
    mask = nibabel.Nifti1Image(np.ones((8, 8, 8), np.uint8), np.eye(4))
    rena = ReNA(mask, n_clusters=100).fit(scans)
    expected = np.mean((scans - rena.inverse_transform(rena.transform(scans)))[0] ** 2)
    assert compute_reconstruction_error(scans[0], rena.labels_) == pytest.approx(expected)


def test_parcel_means_ignore_what_lies_outside_the_scan():
    means = compute_parcel_means(np.array([1, 3, np.nan, 5, np.nan]), np.array([0, 0, 1, 1, 2]))
    np.testing.assert_array_equal(means, [2, 5, np.nan])


def test_equalization_removes_a_monotonic_map_and_keeps_a_bright_lesion():
    voxels = build_synthetic_head().voxels[load_mni_template().mask]
    assert (
        np.abs(equalize_histogram(voxels**2) - equalize_histogram(voxels))[get_core_mask()].mean()
        < 0.002
    )
    brighter = np.where(voxels == voxels[get_core_mask()].max(), 1.3, 1) * voxels
    assert equalize_histogram(brighter).max() > equalize_histogram(voxels).max() + 0.2
