"""A header's result must equal that of pydicom's reader, whichever file was read before it."""

import copy

import numpy as np
import pytest
from pydicom import Dataset, uid

from scanwarden.imaging import files
from scanwarden.imaging.incremental_parsing import parse_prefix
from scanwarden.imaging.reading import read_instance
from tests.support.dicom import MPRAGE, build_axial_series, build_enhanced_object
from tests.support.records import encode_file

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(params=[uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
def image(request):
    (dataset,) = build_axial_series(
        [0], **MPRAGE, SpecificCharacterSet="ISO_IR 100", PatientName=b"M\xfcller", TriggerTime=5
    )
    dataset.SOPInstanceUID = "1.2.3.1.0"
    dataset.file_meta.TransferSyntaxUID = request.param
    dataset.private_block(0x0043, "GEMS_PARM_01", create=True).add_new(0x2F, "SS", 1)
    (code := Dataset()).CodeValue = "113040"
    dataset.DerivationCodeSequence = [code]
    dataset["DerivationCodeSequence"].is_undefined_length = True
    return dataset


@pytest.fixture
def read_and_compare(tmp_path, monkeypatch):
    def read_content(content):
        (path := tmp_path / "image.dcm").write_bytes(content)
        instance = read_instance(str(path))
        with monkeypatch.context() as patch:
            patch.setattr(files, "parse_prefix", lambda _: None)
            assert instance == read_instance(str(path))
        return instance

    return read_content


def test_unchanged_elements_are_shared_with_the_previous_image(image):
    first = parse_prefix(encode_file(image)).top_level.header.elements.by_tag
    image.ImagePositionPatient = [0, 0, 123.5]
    second = parse_prefix(encode_file(image)).top_level.header.elements.by_tag
    assert [tag for tag in first if first[tag] is not second[tag]] == [0x00200032]


@pytest.mark.parametrize(
    "edit",
    [
        lambda x: setattr(x, "EchoTime", 4.25),
        lambda x: setattr(x, "ReceiveCoilName", "Head"),
        lambda x: delattr(x, "FlipAngle"),
        lambda x: delattr(x, "ImagePositionPatient"),
        lambda x: setattr(x, "SpecificCharacterSet", "ISO_IR 144"),
        lambda x: setattr(x[0x00430010], "value", "ANOTHER CREATOR"),
        lambda x: setattr(x[0x0043102F], "value", 2),
        lambda x: setattr(x.DerivationCodeSequence[0], "CodeValue", "113041"),
        lambda x: setattr(x.file_meta, "SendingApplicationEntityTitle", "MR2"),
    ],
)
def test_a_changed_added_or_removed_element_changes_the_instance(image, edit, read_and_compare):
    edit(edited := copy.deepcopy(image))
    sequence = [encode_file(item) for item in (image, image, edited, edited, image)]
    first, _, changed, _, last = map(read_and_compare, sequence)
    assert first == last != changed


def test_functional_groups_override_a_cached_result(image, read_and_compare):
    images = build_axial_series([0, 1], **MPRAGE)
    images[1].EchoTime = 7
    enhanced = build_enhanced_object(images)
    enhanced.EchoTime = 99
    read_and_compare(encode_file(image))
    frames = read_and_compare(encode_file(enhanced)).frames
    assert [(frame.layout.echo_time, frame.position[2]) for frame in frames] == [(3, 0), (7, 1)]


def test_corrupt_bytes_give_the_result_of_the_complete_parser(image, read_and_compare):
    content, rng = encode_file(image), np.random.default_rng(0)
    expected = read_and_compare(content)
    for _ in range(60):
        corrupt = bytearray(content)
        corrupt[rng.integers(128, len(content) - 128)] = rng.choice([0, 255, rng.integers(256)])
        read_and_compare(corrupt)
        assert read_and_compare(content) == expected
