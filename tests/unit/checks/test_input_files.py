import subprocess
from io import BytesIO

import numpy as np
import pytest
from PIL import Image
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate

from scanwarden.analysis.common_definitions import INCOMPLETE, NO_SIGNAL, UNREADABLE
from scanwarden.analysis.context import ScanContext
from scanwarden.checks.input_files import check_input
from scanwarden.imaging import conversion, series
from scanwarden.imaging.reading import read_instance
from tests.support.dicom import (
    MPRAGE,
    build_cine_slice,
    build_enhanced_object,
    build_image,
    discover_scans,
    save_datasets,
)

PIXELS = np.random.default_rng(0).integers(0, 1000, (4, 32, 32)).astype(np.uint16)


def build_head(**attributes):
    return [
        build_image(
            pixels,
            **{"ImagePositionPatient": [0, 0, 2 * index], "InstanceNumber": index + 1}
            | MPRAGE
            | {"SliceThickness": 2}
            | attributes,
        )
        for index, pixels in enumerate(PIXELS)
    ]


@pytest.fixture
def build_context(tmp_path, settings):
    return lambda datasets: ScanContext(
        *discover_scans(*save_datasets(datasets, tmp_path)), settings
    )


def list_findings(context):
    return [(f.code, f.severity, f.message) for f in check_input(context).findings]


def assert_one_finding(context, code, text, severity=None):
    ((actual_code, actual_severity, message),) = list_findings(context)
    assert (actual_code, text in message) == (code, True), message
    assert actual_severity == severity if severity else actual_severity != "info"


@pytest.mark.parametrize(
    "attributes",
    [
        {},
        {"SliceThickness": 4},
        {"SliceThickness": 1.5, "SpacingBetweenSlices": 0.5, "MRAcquisitionType": "2D"},
        {"ReconstructionDiameter": 32},
        {"LossyImageCompression": "00", "LossyImageCompressionRatio": 2.5},
        {"DerivationDescription": "Lossless JPEG compression, point transform 0"},
    ],
)
def test_a_valid_stack_has_no_finding_and_names_the_check_that_cannot_run(
    build_context, attributes
):
    result = check_input(build_context(build_head(**attributes)))
    assert result.findings == []
    assert [check for check, reason in result.checks.items() if reason] == [INCOMPLETE]


@pytest.mark.parametrize(
    ("attributes", "text"),
    [
        ({"ImageOrientationPatient": [0] * 6}, "form no volume"),
        ({"ImagePositionPatient": [0, 0, 0]}, "all images in one slice"),
        ({"ImageOrientationPatient": [1, 0, 0, 0, 0.96, 0.28], "SliceThickness": 1.9}, "16 deg"),
        ({"PixelSpacing": [0.001, 0.001]}, "implausible"),
        ({"ReconstructionDiameter": 44}, "ReconstructionDiameter is 44 mm"),
        ({"SliceThickness": 2.6}, "2 mm apart, but SliceThickness is 2.6 mm"),
        ({"SpacingBetweenSlices": 3}, "SpacingBetweenSlices is 3 mm"),
        ({"SOPInstanceUID": "1.2.9"}, "share a SOPInstanceUID"),
        ({"SeriesInstanceUID": ""}, "no common SeriesInstanceUID"),
    ],
)
def test_damaged_geometry_and_uids_are_inconsistent(build_context, attributes, text):
    assert_one_finding(build_context(build_head(**attributes)), "input.inconsistent", text)


def test_one_slice_of_a_3d_acquisition_is_inconsistent(build_context):
    assert_one_finding(build_context(build_head()[:1]), "input.inconsistent", "one slice of a 3D")


def test_a_study_uid_for_each_image_gives_one_inconsistent_stack(build_context):
    images = build_head(MRAcquisitionType="2D")
    for number, item in enumerate(images):
        item.StudyInstanceUID = f"1.9.{number}"
    assert_one_finding(build_context(images), "input.inconsistent", "no common StudyInstanceUID")


def test_single_image_studies_at_one_position_are_not_joined(tmp_path):
    images = [build_image(StudyInstanceUID=f"1.9.{n}", InstanceNumber=n) for n in range(3)]
    assert len(discover_scans(*save_datasets(images, tmp_path))) == 3


@pytest.mark.parametrize(
    ("varied_keywords", "is_collapsed"),
    [
        (["SliceLocation", "AcquisitionNumber"], True),
        (["InstanceNumber"], True),
        (["AcquisitionNumber"], False),
        (["InversionTime"], False),
    ],
)
def test_2d_slices_with_one_position_are_not_a_time_series(
    build_context, varied_keywords, is_collapsed
):
    images = [
        build_image(
            PIXELS[0] + number,
            ImagePositionPatient=[1, 2, 3],
            **{"AcquisitionNumber": 1} | dict.fromkeys(varied_keywords, number),
        )
        for number in range(1, 7)
    ]
    findings = list_findings(build_context(images))
    assert ["in one slice" in message for *_, message in findings] == [True] * is_collapsed


@pytest.mark.parametrize("acquisition_count", [2, 5])
def test_cine_slices_with_one_position_are_not_repeats(build_context, acquisition_count):
    images = []
    for number in range(acquisition_count):
        images += build_cine_slice(1, range(6), AcquisitionTime=f"100{number}00")
    for number, item in enumerate(images):
        item.set_pixel_data(PIXELS[0] + number, "MONOCHROME2", 16)
    codes = [code for code, *_ in list_findings(build_context(images))]
    assert codes == ["input.inconsistent"] * (acquisition_count == 5)


def test_two_versions_with_equal_headers_are_inconsistent(build_context):
    others = build_head()
    for item in others:
        item.set_pixel_data(item.pixel_array // 2, "MONOCHROME2", 16)
    assert_one_finding(build_context(build_head() + others), "input.inconsistent", "two versions")


def test_a_zero_slope_counts_as_missing(build_context):
    images = build_head(RescaleSlope=2, RescaleIntercept=0)
    images[1].RescaleSlope = 0
    assert_one_finding(build_context(images), "input.inconsistent", "missing in 1 of 4")


def test_more_pixel_data_than_the_header_describes_is_unreadable(build_context):
    images = build_head(MRAcquisitionType="2D")
    images[3].PixelData *= 2
    assert_one_finding(build_context(images), "input.unreadable", "4,096 bytes")


def test_more_functional_groups_than_frames_is_unreadable(build_context):
    dataset = build_enhanced_object(build_head())
    dataset.set_pixel_data(PIXELS[:2], "MONOCHROME2", 16)
    assert_one_finding(build_context([dataset]), "input.unreadable", "NumberOfFrames is 2")


def test_a_corrupt_volume_file_that_no_analyzer_opens_is_unreadable(tmp_path, settings):
    (tmp_path / "head_mask.nii").write_bytes(b"not a volume" * 100)
    context = ScanContext(*discover_scans(tmp_path), settings)
    assert_one_finding(context, "input.unreadable", "not of the format in its name")


def test_a_presumed_copy_with_other_pixels_is_inconsistent(build_context):
    other = build_head()[0]
    other.compress(uid.RLELossless, PIXELS[1])
    assert_one_finding(build_context([*build_head(), other]), "input.inconsistent", "other pixels")


@pytest.mark.parametrize("attributes", [{"CardiacNumberOfImages": 6}, {"ScanOptions": "CG"}])
def test_a_cine_without_trigger_times_is_inconsistent(build_context, attributes):
    images = build_cine_slice(1, range(6), **attributes)
    for number, item in enumerate(images, 1):
        item.set_pixel_data(PIXELS[0] + number, "MONOCHROME2", 16)
        item.InstanceNumber, item.TriggerTime = number, None
    assert_one_finding(build_context(images), "input.inconsistent", "lacks TriggerTime")


@pytest.mark.parametrize(
    ("first_number", "severity", "text"),
    [(1, "fail", "spans 4 of the 10"), (7, "fail", "stops short"), (13, "info", "excerpt")],
)
@pytest.mark.parametrize(
    "element",
    [
        (0x2001, "Philips Imaging DD 001", 0x18, "SL", 10),
        (0x0021, "GEMS_RELA_01", 0x4F, "SS", 10),
        (0x0029, "SIEMENS CSA HEADER", 0x20, "OB", b"sSliceArray.lSize\t = \t10\n"),
    ],
)
def test_a_stack_is_compared_with_its_stated_slice_count(
    build_context, element, first_number, severity, text
):
    images = build_head(MRAcquisitionType="2D")
    for number, item in enumerate(images, first_number):
        item.private_block(*element[:2], create=True).add_new(*element[2:])
        item.InstanceNumber = number
    context = build_context(images)
    assert_one_finding(context, "series.incomplete", text, severity)
    assert (context.find_intact_volume() is None) == (severity == "fail")


def test_a_time_series_is_compared_with_its_stated_count(build_context):
    images = [
        item
        for number in (1, 2)
        for item in build_head(NumberOfTemporalPositions=5, TemporalPositionIdentifier=number)
    ]
    assert_one_finding(build_context(images), "series.incomplete", "2 of the 5 time points")


def build_code_item(value):
    (item := Dataset()).CodeValue = value
    return item


@pytest.mark.parametrize(
    "attributes",
    [
        {"LossyImageCompression": "01"},
        {"LossyImageCompressionRatio": 3},
        {"LossyImageCompressionMethod": "ISO_15444_1"},
        {"DerivationDescription": "Lossy compression with JPEG extended sequential 12 bit"},
        {"DerivationCodeSequence": [build_code_item("113040")]},
    ],
)
def test_earlier_lossy_compression_of_any_image_is_found(build_context, attributes):
    images = build_head()
    images[2].update(attributes)
    assert_one_finding(build_context(images), "input.lossy", "1 of 4 files")


@pytest.mark.parametrize("is_lossy", [False, True])
def test_the_jpeg_2000_codestream_decides_on_loss(build_context, is_lossy):
    images, codestream = build_head(), BytesIO()
    Image.fromarray(PIXELS[3]).save(codestream, "JPEG2000", no_jp2=True, irreversible=is_lossy)
    images[3].file_meta.TransferSyntaxUID = uid.JPEG2000
    images[3].PixelData = encapsulate([codestream.getvalue()])
    assert [code for code, *_ in list_findings(build_context(images))] == ["input.lossy"] * is_lossy


@pytest.mark.parametrize(
    ("command", "is_lossy"),
    [
        (["dcmcjpls", "+en"], True),
        (["dcmcjpls", "+el"], False),
        (["dcmcjpeg", "+el", "+pt", "2"], True),
        (["dcmcjpeg", "+el"], False),
        (["dcmcjpeg", "+ee"], True),
    ],
)
def test_the_jpeg_codestream_decides_on_loss(command, is_lossy, dcmtk, tmp_path):
    (path,) = save_datasets(build_head()[:1], tmp_path)
    subprocess.run([dcmtk / command[0], *command[1:], path, tmp_path / "encoded"], check=True)
    evidence = read_instance(str(tmp_path / "encoded")).pixels.lossy_evidence
    assert (evidence or "").startswith("the encoding is lossy") == is_lossy


def test_every_image_of_a_series_that_no_analyzer_reads_is_decoded(build_context):
    images = build_head(ImageType=["DERIVED", "PRIMARY", "ADC"])
    images[3].file_meta.TransferSyntaxUID = uid.JPEG2000Lossless
    images[3].PixelData = encapsulate([bytes(100)])
    assert_one_finding(build_context(images), "input.unreadable", "JPEG 2000")


def test_a_file_that_has_vanished_is_reported_without_its_path(build_context, tmp_path):
    context = build_context(build_head())
    (tmp_path / "00002.dcm").unlink()
    assert_one_finding(context, "input.unreadable", "opened (No such file or directory).")


def test_an_empty_file_and_a_dangling_link_are_named(tmp_path):
    (tmp_path / "empty").touch()
    (tmp_path / "link").symlink_to("absent")
    causes = [read_instance(name, tmp_path).damage for name in ("empty", "link")]
    assert causes == ["it is empty", "it is a symbolic link whose target is missing"]


def test_the_volume_and_the_series_share_one_decoding(build_context, tmp_path):
    context = build_context(build_head())
    volume = context.require_volume()
    (tmp_path / "00002.dcm").unlink()
    assert np.shares_memory(volume.voxels, context.require_series().pixels)
    assert list_findings(context) == []


def test_a_series_over_the_voxel_limit_is_not_checked_and_not_an_error(build_context, monkeypatch):
    monkeypatch.setattr(series, "MAX_CINE_PIXELS", 2000)
    monkeypatch.setattr(conversion, "MAX_VERIFIED_PIXELS", 2000)
    context = build_context(build_head())
    assert context.require_series() is None
    result = check_input(context)
    assert (result.findings, "too large" in result.checks[NO_SIGNAL]) == ([], True)
    assert "too large" in result.checks[UNREADABLE]


@pytest.mark.parametrize("top", [65535, 4095, 1500])
def test_monochrome1_is_inverted(build_context, top):
    images, expected = build_head(PhotometricInterpretation="MONOCHROME1"), PIXELS.copy()
    expected[:, 0, 0] = 0
    for item, pixels in zip(images, expected, strict=True):
        item.set_pixel_data(top - pixels, "MONOCHROME1", 16)
    np.testing.assert_array_equal(build_context(images).require_volume().voxels.T, expected)
