import os
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from pydicom import dcmread, uid

from scanwarden.imaging.completeness import find_grid
from scanwarden.imaging.conversion import convert_volume, decode_frames, decode_image
from scanwarden.imaging.header import Header
from scanwarden.imaging.reading import read_acquisition_time, read_instance, read_patient
from scanwarden.imaging.volume import Volume
from tests.support.dicom import (
    MPRAGE,
    analyze_paths,
    build_axial_series,
    build_enhanced_object,
    build_image,
    discover_scans,
    encode_nested_sequences,
    encode_private_block,
    insert_private_bytes,
    save_datasets,
    slice_volume,
)


@pytest.fixture(scope="module", params=["classic", "enhanced", "rle", "deflated"])
def sample_path(request, tmp_path_factory):
    images = build_axial_series([0, 1, 2], **MPRAGE)
    for index, item in enumerate(images):
        item.SOPInstanceUID = f"1.2.3.1.{index}"
    dataset = build_enhanced_object(images) if request.param == "enhanced" else images[0]
    if request.param == "rle":
        dataset.compress(uid.RLELossless)
    if request.param == "deflated":
        dataset.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    dataset.SOPInstanceUID = "1.2.3.1.0"
    return save_datasets([dataset], tmp_path_factory.mktemp("sample"))[0]


def test_a_file_truncated_at_any_length_is_damaged(sample_path):
    content, truncated_path = sample_path.read_bytes(), sample_path.with_name("cut.dcm")
    assert read_instance(str(sample_path)).damage is None
    # The last four bytes of compressed data are only the length field of its end marker.
    for length in range(0, len(content) - 4, 3):
        truncated_path.write_bytes(content[:length])
        assert read_instance(str(truncated_path)).damage, length


@hypothesis_settings(max_examples=25)
@given(
    changes=st.lists(st.tuples(st.floats(0, 0.999), st.integers(0, 255)), min_size=1, max_size=6)
)
def test_any_corruption_ends_in_a_report(sample_path, changes):
    content, corrupt = bytearray(sample_path.read_bytes()), sample_path.with_name("corrupt.dcm")
    for relative_offset, byte in changes:
        content[132 + int(relative_offset * (len(content) - 132))] = byte
    corrupt.write_bytes(content)
    reports = analyze_paths(corrupt)
    assert {path for report in reports for path in report.source.paths} == {str(corrupt)}


def test_every_syntax_decodes_to_the_same_pixels(corpus, tmp_path):
    reference = dcmread(next((corpus / "dicom" / "siemens_ts-explicit-le_1").iterdir()))
    expected = reference.pixel_array
    reference.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    reference.DataSetTrailingPadding = bytes(10)
    paths = [*corpus.glob("dicom/siemens_ts-*/*"), *save_datasets([reference], tmp_path)]
    assert len(paths) == 8
    for path in paths:
        (stack,) = discover_scans(path)
        (pixels,) = decode_frames(path, stack.members[0].pixels, stack.slices[0].images)
        np.testing.assert_array_equal(pixels, expected, str(path))


def test_a_path_that_is_not_utf_8_is_reported_and_affects_no_other_scan(tmp_path):
    save_datasets([build_image()], tmp_path / os.fsdecode(b"M\xfcller"))
    save_datasets([build_image()], tmp_path / "sound")
    valid_report, error_report = analyze_paths(tmp_path)
    assert (valid_report.verdict, error_report.verdict, "not UTF-8" in error_report.headline) == (
        "skipped",
        "error",
        True,
    )
    assert "ller" in error_report.model_dump_json()


def test_a_file_without_a_meta_header_is_read(tmp_path):
    for index, item in enumerate(build_axial_series([0, 1, 2], **MPRAGE)):
        del item.file_meta
        item.save_as(tmp_path / f"{index}.dcm", implicit_vr=True, little_endian=True)
    (stack,) = discover_scans(tmp_path)
    volume, undecodable = convert_volume(stack, find_grid(stack))
    assert (volume.voxels.shape, undecodable) == ((8, 8, 3), [])


def test_one_frame_of_a_large_object_is_decoded_without_reading_the_rest(tmp_path):
    images = [
        build_image(np.full((512, 512), n), ImagePositionPatient=[0, 0, n]) for n in range(64)
    ]
    (large := build_enhanced_object(images)).DataSetTrailingPadding = bytes(10)
    (stack,) = discover_scans(*save_datasets([large], tmp_path))
    tracemalloc.start()
    pixels = decode_image(stack, stack.slices[63].images[0])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (set(pixels.flat), peak < len(large.PixelData) / 4) == ({63}, True)


def test_a_field_in_gauss_is_read_as_tesla(tmp_path):
    (path,) = save_datasets(
        [build_image(Manufacturer="GE MEDICAL SYSTEMS", MagneticFieldStrength=15000)], tmp_path
    )
    equipment = read_instance(str(path)).equipment
    assert (equipment.vendor, equipment.field_t) == ("GE", 1.5)


@given(
    axes=st.permutations([0, 1, 2]),
    signs=st.tuples(*[st.sampled_from([-1, 1])] * 3),
    spacing=st.tuples(*[st.sampled_from([0.5, 1.2, 3.0])] * 3),
    is_enhanced=st.booleans(),
)
def test_each_voxel_keeps_its_position_and_scale(
    tmp_path_factory, axes, signs, spacing, is_enhanced
):
    affine = np.eye(4)
    affine[:3] = np.column_stack([np.eye(3)[:, axes] * signs * spacing, [10, -20, 30]])
    voxels = np.arange(60, dtype=np.float32).reshape(5, 4, 3)
    images = slice_volume(Volume(voxels=voxels, affine=affine), RepetitionTime=None, EchoTime=None)
    for slope, item in enumerate(images, 1):
        item.RescaleSlope = slope
    directory = tmp_path_factory.mktemp("volume")
    (stack,) = discover_scans(
        *save_datasets([build_enhanced_object(images)] if is_enhanced else images, directory)
    )
    volume, _ = convert_volume(stack, find_grid(stack))
    for index in np.ndindex(voxels.shape):
        voxel_index = np.linalg.solve(volume.affine, affine @ [*index, 1])[:3]
        assert voxel_index == pytest.approx(voxel_index.round(), abs=1e-3)
        assert volume.voxels[tuple(voxel_index.round().astype(int))] == voxels[index] * (
            index[2] + 1
        )


@pytest.mark.parametrize(("depth", "verdict"), [(100, "skipped"), (100_000, "error")])
def test_nesting_past_the_limit_is_named(depth, verdict, tmp_path):
    insert_private_bytes(*save_datasets([build_image()], tmp_path), encode_nested_sequences(depth))
    (report,) = analyze_paths(tmp_path)
    assert (report.verdict, "nested too deeply" in report.headline) == (verdict, verdict == "error")


def test_a_large_private_block_is_not_read(tmp_path):
    (path,), size = save_datasets([build_image()], tmp_path), 1 << 26
    insert_private_bytes(path, encode_private_block(size))
    tracemalloc.start()
    instance = read_instance(str(path))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (instance.damage, len(instance.frames), peak < size / 10) == (None, 1, True)


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"SeriesDate": "20250701", "SeriesTime": "143000.5"}, "2025-07-01 143000"),
        ({"StudyDate": "00010101", "AcquisitionDate": "20190203"}, "2019-02-03 "),
        ({"AcquisitionDateTime": "20190203101112.5"}, "2019-02-03 101112"),
        ({"StudyDate": "00010101", "SeriesDate": "00010101"}, ""),
    ],
)
def test_the_acquisition_time_comes_from_the_header_or_is_empty(attributes, expected):
    assert read_acquisition_time(Header(build_image(**attributes))) == expected


def test_a_chinese_name_loses_its_escape_sequence():
    assert read_patient(Header(build_image(PatientName="Zhang=\x1b$)A张"))).name == "Zhang=张"
