import pytest

from scanwarden.analysis.acr.sizes import LARGE, MEDIUM
from scanwarden.analyzers.phantom.limits import get_acr_ranges, judge_values
from scanwarden.errors import SettingsError
from scanwarden.pipeline.settings import load_settings


def judge_with_site_limits(values, acr_ranges, **limits):
    return judge_values(
        values, acr_ranges, load_settings(None, {"phantom": limits}).limits["phantom"]
    )


@pytest.mark.parametrize(
    ("size", "field_t", "is_t1", "expected"),
    [
        (LARGE, 0.55, True, (87.5, 7)),
        (LARGE, 1.494, True, (87.5, 30)),
        (LARGE, 2.89, False, (82, 37)),
        (MEDIUM, 1.5, False, (90, 25)),
        (MEDIUM, 3, True, (85, 37)),
        (MEDIUM, None, True, (85, 7)),
    ],
)
def test_limits_depend_on_the_phantom_and_the_field(size, field_t, is_t1, expected):
    ranges = get_acr_ranges(size, field_t, 5, is_t1=is_t1)
    assert (ranges["phantom_uniformity"].low, ranges["acr_low_contrast_spokes"].low) == expected


def test_a_site_can_tighten_a_limit_but_not_loosen_it():
    result = judge_with_site_limits(
        {"acr_diameter_max": 191.8, "phantom_ghosting": 3.5},
        get_acr_ranges(LARGE, 1.5, 5, is_t1=True),
        tolerance_acr_diameter=1.5,
        max_phantom_ghosting=10,
    )
    ghosting, geometry = result.findings
    assert (ghosting.severity, geometry.severity) == ("fail", "review")
    assert "191.8 mm; this site's limit is 188.5 to 191.5 mm" in geometry.message
    assert result.measurements["phantom_ghosting"].high == 3


def test_another_phantom_has_only_the_limits_that_a_site_sets():
    values = {"phantom_snr": 80, "phantom_uniformity": 46, "phantom_ghosting": "there is no air"}
    assert judge_with_site_limits(values, {}).findings == []
    result = judge_with_site_limits(values, {}, min_phantom_snr=100, max_phantom_ghosting=2)
    assert [finding.code for finding in result.findings] == ["phantom.snr", "phantom.not_measured"]


def test_a_negative_limit_is_rejected():
    with pytest.raises(SettingsError, match="tolerance_acr_length"):
        load_settings(None, {"phantom": {"tolerance_acr_length": -1}})
