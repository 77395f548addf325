import gzip
import sys
from pathlib import Path

import nibabel
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nibabel.affines import from_matvec, voxel_sizes
from nibabel.testing import data_path

from scanwarden.errors import InputError
from scanwarden.imaging.nifti import (
    get_bids_suffix,
    is_companion_file,
    is_nifti,
    list_inconsistencies,
    load_cine,
    load_nifti,
    load_volumes,
)
from scanwarden.imaging.series import load_series
from scanwarden.imaging.volume_geometry import read_geometry

VOXELS = np.random.default_rng(0).integers(1, 999, (40, 36, 8)).astype(np.float32)
AFFINE = from_matvec(np.diag([1.5, 2, 6]), [-30, -20, 10])
IDENTITY = np.eye(4)


def build_image(sform=AFFINE, qform=AFFINE, pixdim=None, unit="mm", voxels=VOXELS):
    image = nibabel.Nifti1Image(voxels, None)
    image.set_qform(qform, code=0 if qform is None else 1)
    image.header.set_sform(sform, code=1)
    if pixdim is not None:
        image.header["pixdim"][1:4] = pixdim
    image.header.set_xyzt_units(unit)
    return nibabel.Nifti1Image.from_bytes(image.header.binaryblock + bytes(4) + voxels.tobytes())


def scale_affine(*factors):
    return AFFINE @ np.diag([*factors, 1])


@pytest.mark.parametrize(
    ("image_class", "extension"),
    [
        (nibabel.Nifti1Image, ".nii.bz2"),
        (nibabel.Nifti2Image, ".nii.gz"),
        (nibabel.Nifti1Pair, ".hdr"),
        (nibabel.Nifti2Pair, ".hdr.gz"),
        (nibabel.Spm2AnalyzeImage, ".hdr"),
        (nibabel.MGHImage, ".mgz"),
    ],
)
def test_every_format_gives_the_same_volume(image_class, extension, tmp_path):
    image_class(VOXELS, AFFINE).to_filename(path := tmp_path / f"sub-1.2_T1w{extension}")
    volume = load_nifti(path)
    assert (volume.voxels == VOXELS).all()
    assert volume.affine == pytest.approx(AFFINE)
    assert (get_bids_suffix(path), list_inconsistencies(path)) == ("t1w", [])
    for file in tmp_path.iterdir():
        assert (is_nifti(file), is_companion_file(file)) == (file == path, file != path)


@pytest.mark.parametrize(
    ("name", "volume_count"),
    [("phantom_EPI_asc_CLEAR_2_1.PAR", 3), ("example4d+orig.HEAD", 3), ("minc1_4d.mnc", 2)],
)
def test_read_only_formats_have_their_volumes_first(name, volume_count):
    path = Path(data_path, name)
    voxels, _ = load_volumes(path)
    assert len(voxels) == volume_count
    assert voxels.mean() == pytest.approx(nibabel.load(path).get_fdata().mean(), rel=1e-4)


def test_an_analyze_volume_without_orientation_is_inconsistent(tmp_path):
    nibabel.AnalyzeImage(VOXELS, AFFINE).to_filename(path := tmp_path / "a.hdr")
    assert load_nifti(path).spacing == pytest.approx([1.5, 2, 6])
    assert "left and right" in list_inconsistencies(path)[0]


@pytest.mark.parametrize(
    ("fields", "expected_sizes", "phrase"),
    [
        ({}, (1.5, 2, 6), ""),
        ({"sform": IDENTITY, "qform": None, "pixdim": (1.5, 2, 6)}, (1.5, 2, 6), ""),
        ({"qform": None, "pixdim": (1, 1, 1)}, (1.5, 2, 6), ""),
        ({"sform": scale_affine(1, 1, 0.8)}, (1.5, 2, 6), "the pixdim was used"),
        ({"qform": None, "pixdim": (1.5, 2, 5)}, (1.5, 2, 6), "the sform was used"),
        ({"sform": scale_affine(-1, 1, 1)}, (1.5, 2, 6), "left and right"),
        ({"sform": AFFINE[[1, 2, 0, 3]]}, (1.5, 2, 6), "90 degrees"),
        ({"sform": scale_affine(1, 1, 0)}, (1.5, 2, 6), "singular"),
        ({"unit": "meter"}, (1.5, 2, 6), "read as millimetres"),
        ({"sform": scale_affine(*[1e3] * 3), "qform": None, "unit": "micron"}, (1.5, 2, 6), ""),
        ({"sform": scale_affine(*[0.1] * 3), "qform": None}, (0.15, 0.2, 0.6), "field of view"),
        ({"sform": IDENTITY, "qform": IDENTITY}, (1, 1, 1), "seems to be lost"),
    ],
)
def test_the_trusted_geometry_is_used_and_a_conflict_named(fields, expected_sizes, phrase):
    geometry = read_geometry(build_image(**fields))
    assert voxel_sizes(geometry.affine) == pytest.approx(expected_sizes)
    assert [phrase in text for text in geometry.inconsistencies] == ([True] if phrase else [])


@given(st.tuples(*[st.floats(0.2, 5)] * 3), st.sampled_from(["sform", "qform"]))
def test_a_rescaled_form_never_changes_the_voxel_size_in_silence(factors, form):
    geometry = read_geometry(build_image(**{form: scale_affine(*factors)}))
    is_unchanged = np.allclose(voxel_sizes(geometry.affine), [1.5, 2, 6], rtol=0.011)
    assert is_unchanged or geometry.inconsistencies


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1), (0, 2, 1)])
def test_slices_are_found_on_any_axis(order, tmp_path):
    frames = np.stack([VOXELS, 2 * VOXELS], axis=-1)
    image = nibabel.Nifti1Image(frames.transpose(*order, 3), AFFINE[:, [*order, 3]])
    image.to_filename(path := tmp_path / "a.nii")
    (voxels, affine), cine = load_volumes(path), load_cine(path)
    assert (voxels == frames.T).all()
    assert (affine == AFFINE).all()
    assert (cine.pixels == frames.transpose(3, 2, 0, 1)).all()
    assert (*cine.spacing, cine.depths[1], cine.stored_slice_axis) == (1.5, 2, 6, order.index(2))


@pytest.mark.parametrize("order", [(2, 0, 1), (0, 2, 1)])
def test_a_reoriented_isotropic_volume_keeps_its_slices(order, tmp_path):
    voxels = np.arange(8 * 8 * 6, dtype=np.float32).reshape(8, 8, 6)
    image = nibabel.Nifti1Image(voxels.transpose(order), np.eye(4)[:, [*order, 3]])
    image.to_filename(path := tmp_path / "a.nii")
    np.testing.assert_array_equal(load_volumes(path)[0][0], voxels.T)


def test_complex_voxels_give_their_magnitude_and_colours_an_error(tmp_path):
    path = tmp_path / "a.nii.gz"
    nibabel.Nifti1Image((VOXELS * np.exp(2j)).astype(np.complex64), AFFINE).to_filename(path)
    assert np.allclose(load_nifti(path).voxels, VOXELS)
    rgb = np.zeros((4, 4, 4), [(channel, "u1") for channel in "RGB"])
    nibabel.Nifti1Image(rgb, AFFINE).to_filename(path)
    with pytest.raises(InputError, match="RGB"):
        load_nifti(path)


ENCODED = nibabel.Nifti1Image(VOXELS, AFFINE).to_bytes()
STORED = gzip.compress(ENCODED, compresslevel=0)
DAMAGED_FILES = {
    "is empty": ("a.nii", b""),
    "Git LFS": ("a.nii.gz", b"version https://git-lfs.github.com/spec/v1\n"),
    "git-annex": ("a.nii.gz", b"/annex/objects/MD5E-s1--0.nii.gz\n"),
    "it is truncated": ("a.nii", ENCODED[:-9]),
    "its data end": ("a.nii.gz", STORED[:9000]),
    "corrupt": ("a.nii.gz", STORED[:9000] + b"\xff" + STORED[9001:]),
    "not gzip-compressed": ("a.nii.gz", ENCODED),
    "not of the format": ("a.nii", b"text" * 200),
    "img file with its voxels is missing": ("a.hdr", ENCODED[:348]),
}


@pytest.mark.parametrize("cause", DAMAGED_FILES)
def test_an_error_names_its_cause_and_not_the_path(cause, tmp_path):
    name, content = DAMAGED_FILES[cause]
    (path := tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=cause) as error:
        load_nifti(path)
    assert (name in str(error.value), list_inconsistencies(path)) == (False, [])


def test_a_dangling_link_is_not_called_truncated(tmp_path):
    (path := tmp_path / "a.nii.gz").symlink_to("absent.nii.gz")
    with pytest.raises(InputError, match="target is missing"):
        load_nifti(path)


def test_a_missing_optional_package_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(InputError, match="h5py"):
        load_nifti(Path(data_path, "small.mnc"))


def test_a_run_over_the_pixel_limit_gives_its_first_volumes(tmp_path, monkeypatch):
    voxels = np.random.default_rng(0).integers(0, 99, (4, 4, 3, 15)).astype(np.int16)
    path = tmp_path / "sub-01_bold.nii.gz"
    nibabel.Nifti1Image(voxels, np.diag([3, 3, 4, 1])).to_filename(path)
    monkeypatch.setattr("scanwarden.imaging.series.MAX_CINE_PIXELS", 12 * 48)
    series = load_series(path)
    assert series.omitted_volume_count == 3
    assert np.array_equal(series.pixels, voxels.T[:12])
