"""Real BOLD runs, and the cases that are built from them."""

from io import BytesIO

import pytest
from PIL import Image

from scanwarden.outputs.slices import encode_slice
from tests.support.dicom import analyze_paths, discover_scans, get_finding_codes


def get_values(report, *names):
    return [report.measurements[name].value for name in names]


@pytest.fixture(scope="module")
def control(build_case):
    (report,) = analyze_paths(build_case("control_mosaic_bold"))
    return report


def test_the_control_has_the_injected_motion(control):
    assert (control.analyzer, control.verdict) == ("fmri", "pass")
    assert "35 slices" in control.route_reason
    assert get_values(control, "measured_volumes", "fd_mean") == pytest.approx([40, 0.09], abs=0.03)


@pytest.mark.parametrize("case", ["bold_non_steady_state", "bold_mosaic_without_private_elements"])
def test_a_variant_measures_as_the_control(case, control, build_case):
    (report,) = analyze_paths(build_case(case))
    names = ("measured_volumes", "fd_mean", "tsnr", "dvars")
    assert (report.verdict, get_values(report, *names)) == ("pass", get_values(control, *names))


def test_each_echo_is_measured_alone(control, build_case):
    reports = analyze_paths(build_case("bold_multi_echo"))
    fd_means, tsnrs = zip(*(get_values(r, "fd_mean", "tsnr") for r in reports), strict=True)
    assert fd_means == pytest.approx(3 * get_values(control, "fd_mean"), abs=0.02)
    assert sorted(tsnrs)[1:2] == get_values(control, "tsnr")


def test_a_head_turn_is_motion(corpus):
    (report,) = analyze_paths(corpus / "clinical/fmri/siemens_bold-mosaic-headturn")
    assert "quality.motion" in get_finding_codes(report)


def test_an_interrupted_run_is_incomplete_once(corpus):
    (report,) = analyze_paths(corpus / "dicom/siemens_fmri-enhanced-interrupted_1")
    assert get_finding_codes(report).count("series.incomplete") == 1


def test_the_phantom_has_its_published_stability(corpus):
    (report,) = analyze_paths(corpus / "clinical/fmri/fbirn_phantom.nii.gz")
    values = get_values(report, "fbirn_snr", "fbirn_sfnr", "fbirn_fluctuation", "fbirn_rdc")
    assert (report.verdict, values) == ("pass", pytest.approx([141.3, 137, 0.25, 2.84], rel=0.02))


def test_the_viewer_shows_a_volume_of_a_mosaic_run(corpus):
    (stack,) = discover_scans(corpus / "dicom/siemens_fmri-mosaic_1")
    assert Image.open(BytesIO(encode_slice(stack, 0, 1, None))).size == (640, 640)
