import pytest
from pydicom import Dataset

from scanwarden.analyzers.cardiac.normal_ranges import find_normal_ranges
from scanwarden.imaging.body import Body
from scanwarden.imaging.header import Header


@pytest.mark.parametrize(
    ("sex", "age", "expected_range", "phrase"),
    [
        ("F", "029Y", (60, 102), "women, aged 18 to 29"),
        ("M", "050Y", (54, 109), "for men, aged 50 to 59"),
        ("M", "091Y", (48, 102), "70 or more"),
        ("F", "000Y", (46, 102), "any adult age"),
        ("O", "045Y", (54, 112), "sex unknown"),
        ("F", "017Y", None, "under the age of 18"),
    ],
)
def test_the_range_follows_the_sex_and_age_in_the_header(sex, age, expected_range, phrase):
    dataset = Dataset()
    dataset.PatientSex, dataset.PatientAge = sex, age
    ranges = find_normal_ranges(Body(height_cm=170).fill_missing(Body.from_header(Header(dataset))))
    assert ranges.by_name.get("lv_edv_index") == expected_range
    assert phrase in ranges.description


def test_plain_volumes_have_a_range_only_with_a_body_size():
    known = find_normal_ranges(Body(height_cm=180, weight_kg=80, sex="M", age_years=55))
    assert (known.get_limits()["min_lv_edv"], known.get_limits()["max_lv_mass"]) == (108, 132)
    unknown = find_normal_ranges(Body(sex="M"))
    assert "min_lv_edv" not in unknown.get_limits()
    assert "Body size is unknown" in unknown.description
