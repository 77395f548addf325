"""Real ACR phantom series, and edits of one of them."""

from functools import cache

import pytest

from tests.support.dicom import analyze_paths

TOLERANCES = {
    "phantom_uniformity": 2,
    "phantom_ghosting": 0.5,
    "acr_slice_thickness": 0.6,
    "acr_diameter_max": 1.5,
}
analyze_cached = cache(analyze_paths)


@pytest.mark.parametrize(
    "edit",
    ["slices_reversed", "coronal_rotated", "air_bubble", "enhanced_interleaved", "dual_echo"],
)
def test_an_edited_series_is_measured_as_its_control(edit, build_case):
    (control,) = analyze_cached(build_case("control_siemens_acr"))
    reports = analyze_paths(build_case(f"acr_{edit}"))
    assert len(reports) == (2 if edit == "dual_echo" else 1)
    for report in reports:
        assert (report.analyzer, report.verdict) == ("phantom", "pass")
        for name, tolerance in TOLERANCES.items():
            expected = control.measurements[name].value
            assert report.measurements[name].value == pytest.approx(expected, abs=tolerance)


def test_a_medium_phantom_agrees_with_its_manual_measurements(corpus):
    (report,) = analyze_paths(corpus / "clinical/phantom/acr-medium_ge-artist_t1")
    expected = dict(zip(TOLERANCES, (75.58, 0.162, 5.21, 165.93), strict=True))
    for name, tolerance in TOLERANCES.items():
        assert report.measurements[name].value == pytest.approx(expected[name], abs=tolerance)
    assert report.measurements["transmit_gain"].value == 15.9
    assert [f.code for f in report.findings] == ["phantom.uniformity", "anatomy.mismatch"]


def test_a_siemens_localizer_gives_the_length_and_the_reference_voltage(corpus):
    (report,) = analyze_paths(corpus / "clinical/phantom/acr-large_siemens-solafit_localizer")
    values = [report.measurements[name].value for name in ("acr_length", "transmit_voltage")]
    assert (report.verdict, values) == ("pass", pytest.approx([148, 285.2], abs=0.5))
