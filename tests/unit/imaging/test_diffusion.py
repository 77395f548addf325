import math
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom import Dataset

from scanwarden.imaging.diffusion import create_encoding, read_diffusion_encoding
from scanwarden.imaging.diffusion_scheme import build_scheme
from scanwarden.imaging.diffusion_tables import read_diffusion_tables
from scanwarden.imaging.files import read_header
from tests.support.dicom import build_image, save_datasets

VECTOR = (0.6, 0.0, -0.8)
SIEMENS, UIH = (0x0019, "SIEMENS MR HEADER"), (0x0065, "Image Private Header")
PHILIPS, PHILIPS_MR = (0x2001, "Philips Imaging DD 001"), (0x2005, "Philips MR Imaging DD 001")
GE_PARAMETERS, GE_ACQUISITION = (0x0043, "GEMS_PARM_01"), (0x0019, "GEMS_ACQU_01")


def list_ge_elements(stored_b_value, vector, direction_count=0):
    return [
        (*GE_PARAMETERS, 0x39, "IS", [stored_b_value, 8, 0, 0]),
        *((*GE_ACQUISITION, 0xBB + axis, "DS", x) for axis, x in enumerate(vector)),
        (*GE_ACQUISITION, 0xE0, "DS", direction_count),
    ]


def read_saved_encoding(dataset, directory, *, has_vr=True):
    dataset.file_meta.TransferSyntaxUID = "1.2.840.10008.1.2.1" if has_vr else "1.2.840.10008.1.2"
    encoding = read_diffusion_encoding(read_header(*save_datasets([dataset], directory)))
    return encoding and (encoding.b_value, encoding.direction)


@pytest.mark.parametrize("has_vr", [True, False])
@pytest.mark.parametrize(
    ("attributes", "private_elements", "expected"),
    [
        (
            {"Manufacturer": "SIEMENS"},
            [(*SIEMENS, 0x0C, "IS", 995), (*SIEMENS, 0x0E, "FD", list(VECTOR))],
            (995, VECTOR),
        ),
        ({"Manufacturer": "Siemens Healthineers", "SequenceName": "*ep_b800t"}, [], (800, None)),
        ({"Manufacturer": "SIEMENS", "SequenceName": "*epfid2d1_64"}, [], None),
        ({"Manufacturer": "GE MEDICAL"}, list_ge_elements(10**9 + 700, VECTOR), (700, VECTOR)),
        ({"Manufacturer": "GE"}, list_ge_elements(2010, (0.3, 0, -0.4)), (505, VECTOR)),
        ({"Manufacturer": "GE"}, list_ge_elements(1000, (0, 0, 0)), (1000, None)),
        ({"Manufacturer": "GE"}, list_ge_elements(1000, (0, 0, 0), 30), (0, None)),
        ({"Manufacturer": "GE", "ScanningSequence": "SE"}, list_ge_elements(64, VECTOR), None),
        (
            {"Manufacturer": "Philips Medical Systems", "ScanningSequence": "SE"},
            [(*PHILIPS, 0x03, "FL", 800)]
            + [(*PHILIPS_MR, 0xB0 + axis, "FL", x) for axis, x in enumerate(VECTOR)],
            (800, VECTOR),
        ),
        ({"Manufacturer": "Philips"}, [(*PHILIPS, 0x03, "FL", 1.7e38)], None),
        ({"Manufacturer": "CANON_MEC", "ImageComments": "b=1500(0.6,0,-0.8)"}, [], (1500, VECTOR)),
        (
            {"Manufacturer": "UIH"},
            [(*UIH, 0x09, "FD", 929.75), (*UIH, 0x37, "FD", list(VECTOR))],
            (929.75, VECTOR),
        ),
    ],
)
def test_each_vendor_encoding_is_read(attributes, private_elements, expected, has_vr, tmp_path):
    dataset = build_image(**{"ScanningSequence": ["EP", "SE"]} | attributes)
    for group, creator, offset, vr, value in private_elements:
        dataset.private_block(group, creator, create=True).add_new(offset, vr, value)
    assert read_saved_encoding(dataset, tmp_path, has_vr=has_vr) == expected


def test_a_ge_b_value_is_read_without_its_private_creator(tmp_path):
    dataset = build_image(Manufacturer="GE MEDICAL SYSTEMS", ScanningSequence=["EP", "SE"])
    dataset.add_new(0x00431039, "UN", b"500\\8\\0\\0 ")
    assert read_saved_encoding(dataset, tmp_path) == (500, None)


@pytest.mark.parametrize(("directionality", "expected"), [("BMATRIX", VECTOR), ("ISOTROPIC", None)])
def test_a_nested_direction_is_read_unless_isotropic(directionality, expected, tmp_path):
    (item := Dataset()).DiffusionGradientOrientation = list(VECTOR)
    dataset = build_image(
        DiffusionBValue=1000,
        DiffusionDirectionality=directionality,
        DiffusionGradientDirectionSequence=[item],
    )
    assert read_saved_encoding(dataset, tmp_path) == (1000, expected)


@given(st.floats(0, 1e4), st.lists(st.floats(), max_size=4))
def test_a_direction_is_a_unit_vector_or_absent(b_value, vector):
    direction = create_encoding(b_value, vector).direction
    assert direction is None or math.hypot(*direction) == pytest.approx(1, abs=1e-4)


def test_b_values_form_shells_and_repeated_directions_count_once():
    rows = [(5, VECTOR), (995, VECTOR), (1005, (0.601, 0, -0.8)), (1000, (0, 1, 0))]
    rows += [(1000, ()), (2000, VECTOR), (50, ())]
    scheme = build_scheme([None, *(create_encoding(*row) for row in rows)])
    assert scheme.shells.tolist() == [0, 0, 1000, 1000, 1000, 1000, 2000, 50]
    assert np.flatnonzero(scheme.is_isotropic).tolist() == [5]
    assert scheme.direction_count == 3


def read_tables(directory, b_values, vectors):
    for name, content in (("a_dwi.bval", b_values), ("a_dwi.bvec", vectors)):
        (directory / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_diffusion_tables(directory / "a_dwi.nii.gz", 2)


@pytest.mark.parametrize(
    ("b_values", "vectors"),
    [
        ("0 1000\n", "0 0.6\n0 0\n0 -0.8\n"),
        ("0\n1000\n\n", "NaN NaN NaN\n0.6 0 -0.8"),
        ("\ufeff0,1000\r\n", "\ufeff0,0.6\r\n0,0\r\n0,-0.8\r\n"),
        ("0, 1e3", "0;0,6\n0;0\n0;-0,8"),
        ("0\t1000".encode("utf-16"), '# x y z\n"0"\t"0,6"\n"0"\t"0"\n"0"\t"-0,8"'),
    ],
)
def test_tables_are_read_in_each_layout(b_values, vectors, tmp_path):
    scheme, problems = read_tables(tmp_path, b_values, vectors)
    assert (scheme.b_values.tolist(), problems) == ([0, 1000], [])
    assert scheme.directions.tolist() == [[0, 0, 0], list(VECTOR)]


@pytest.mark.parametrize(
    ("b_values", "message"),
    [
        ("0 1000 1000", "3 b-values and 2 directions, and the file has 2 volumes"),
        ("", "it is empty"),
        ("0 high", "other than numbers"),
        ("0 -1000", "outside 0 to"),
        ("0 1\n0 1", "2 rows of 2 numbers"),
        (struct.pack("<2d", 0, 1000), ".bval file was ignored"),
        pytest.param("0 " * 600_000, "up to 1 MB", id="oversized"),
    ],
)
def test_an_invalid_table_is_named_and_not_used(b_values, message, tmp_path):
    scheme, (problem,) = read_tables(tmp_path, b_values, "0 1\n0 0\n0 0")
    assert scheme is None
    assert message in problem
