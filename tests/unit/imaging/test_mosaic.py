"""Tiled images, and the series that `convert_series` builds."""

import numpy as np
import pytest
from pydicom import Dataset

from scanwarden.analysis.context import ScanContext
from scanwarden.imaging.header import Header
from scanwarden.imaging.mosaic import Tiling, compute_tile_affine, find_tiling
from scanwarden.imaging.siemens_csa import read_csa
from tests.support.bold import build_object, tile_volume
from tests.support.dicom import build_axial_series, build_image, discover_scans, save_datasets

MOSAIC = ["ORIGINAL", "PRIMARY", "M", "MOSAIC"]


def load_series(datasets, directory, settings):
    (scan,) = discover_scans(*save_datasets(datasets, directory))
    return ScanContext(scan, settings).require_series()


@pytest.mark.parametrize(
    ("shape", "matrix"),
    [
        ((7, 32, 32), [32, 0, 0, 32]),
        ((9, 24, 32), [32, 0, 0, 18]),  # rectangular, with a reduced phase resolution
        ((11, 32, 24), [0, 32, 24, 0]),
        ((14, 32, 32), [32, 0, 0, 32]),
        ((14, 32, 32), [16, 0, 0, 16]),  # interpolated
    ],
)
def test_a_mosaic_without_private_elements_is_split(shape, matrix, tmp_path, settings):
    volumes = [(gain * build_object(shape)).round() + 1 for gain in (1, 2)]
    datasets = [
        build_image(tile_volume(v), ImageType=MOSAIC, AcquisitionMatrix=matrix, InstanceNumber=i)
        for i, v in enumerate(volumes)
    ]
    series = load_series(datasets, tmp_path, settings)
    np.testing.assert_array_equal(series.pixels, volumes)
    assert series.is_present.all()


def test_a_stated_slice_count_needs_no_pixels():
    dataset = build_image(np.zeros((96, 48)), ImageType=MOSAIC)
    assert find_tiling(Header(dataset)) is None
    dataset.private_block(0x0019, "SIEMENS MR HEADER", create=True).add_new(0x0A, "US", 5)
    assert find_tiling(Header(dataset)) == Tiling(rows=32, columns=16, slice_count=5)


def test_the_affine_of_a_sagittal_mosaic_starts_at_its_first_tile():
    dataset = build_image(
        np.zeros((96, 48)),
        ImageOrientationPatient=[0, 1, 0, 0, 0, -1],
        PixelSpacing=[2, 3],
        SpacingBetweenSlices=4,
    )
    affine = compute_tile_affine(Header(dataset), Tiling(rows=32, columns=16, slice_count=5))
    np.testing.assert_allclose(affine[:3], [[0, 0, -4, 0], [-3, 0, 0, -48], [0, -2, 0, -64]])


def test_a_uih_grid_has_the_positions_of_its_private_sequence(tmp_path, settings):
    dataset = build_image(np.ones((32, 48)), ImageType=["ORIGINAL", "PRIMARY", "M", "VFRAME"])
    items = [Dataset() for _ in range(5)]
    for index, item in enumerate(items):
        item.ImagePositionPatient = [1, 2, -3 * index]
    block = dataset.private_block(0x0065, "Image Private Header", create=True)
    block.add_new(0x50, "DS", 5)
    block.add_new(0x51, "SQ", items)
    series = load_series([dataset], tmp_path, settings)
    assert series.pixels.shape == (1, 5, 16, 16)
    np.testing.assert_allclose(series.affine[:3, 2:].T, [[0, 0, -3], [-1, -2, 0]])


def test_a_missing_slice_keeps_its_index(tmp_path, settings):
    series = load_series(build_axial_series([0, 2, 6, 8]), tmp_path, settings)
    assert series.is_present.tolist() == [[True, True, False, True, True]]
    assert series.spacing[2] == 2


def test_a_malformed_csa_header_is_empty():
    dataset = build_image()
    dataset.private_block(0x0029, "SIEMENS CSA HEADER", create=True).add_new(0x10, "OB", b"SV10")
    assert read_csa(Header(dataset)) == {}
