import pytest

from scanwarden.analyzers.brain.traits import read_traits
from scanwarden.imaging.header import Header
from tests.support.dicom import build_image


def read_image_traits(path="", **attributes):
    return read_traits(Header(build_image(**attributes)), path)


@pytest.mark.parametrize(
    ("age", "is_child"),
    [("015Y", True), ("018M", True), ("016Y", False), ("000D", False), ("", False)],
)
def test_a_child_is_detected_from_the_age(age, is_child):
    assert read_image_traits(PatientAge=age).child == is_child


@pytest.mark.parametrize(
    ("path", "is_post_contrast"),
    [
        ("sub-1_ce-gad_T1w.nii", True),
        ("case_t1ce.nii.gz", True),
        ("BraTS-GLI-00001-000-t1c.nii.gz", True),
        ("x_ce-y/sub-1_T1w.nii", False),
        ("sub-ce_ses-post_T1w.nii", False),
        ("sub-1_ce-none_T1w.nii", False),
    ],
)
def test_contrast_agent_is_detected_from_the_file_name(path, is_post_contrast):
    assert read_image_traits(path).post_contrast == is_post_contrast


@pytest.mark.parametrize(
    "description",
    ["AX T1 +C", "t1_mprage_post", "T1 C+", "3D T1 GADO", "t1_sag_KM", "T1 w/ contrast", "T1GD"],
)
def test_contrast_agent_is_detected_from_the_description(description):
    assert read_image_traits(SeriesDescription=description).post_contrast


@pytest.mark.parametrize(
    "description",
    ["T1 pre-contrast", "T1 w/o Gd", "T1 ohne KM", "t1_space_cor", "T1 post-op", "T1 -C", "T1+COR"],
)
def test_a_description_of_an_unenhanced_scan_is_not_mistaken(description):
    assert not read_image_traits(SeriesDescription=description).post_contrast


@pytest.mark.parametrize(
    ("attributes", "is_post_contrast"),
    [
        ({"ContrastBolusAgent": "Dotarem"}, True),
        ({"ContrastBolusIngredient": "GADOLINIUM"}, True),
        ({"ContrastBolusAgent": "NONE"}, False),
        ({"ContrastBolusAgent": "N/A"}, False),
    ],
)
def test_contrast_agent_is_detected_from_its_attributes(attributes, is_post_contrast):
    assert read_image_traits(**attributes).post_contrast == is_post_contrast
