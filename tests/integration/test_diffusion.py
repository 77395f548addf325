"""The diffusion analyzer on real series, and on the shared cases that are made from them."""

from functools import cache

import numpy as np
import pytest

from scanwarden.imaging.diffusion_scheme import build_scheme
from tests.support.dicom import analyze_paths, discover_scans, get_finding_codes


@pytest.fixture(scope="module")
def analyze_case(build_case):
    @cache
    def analyze(name):
        (report,) = analyze_paths(build_case(name))
        return report

    return analyze


@pytest.mark.parametrize(
    "name",
    [
        *("canon_dti-classic", "ge_dti-classic-noanatomy", "philips_dti-classic-multiband"),
        *("philips_dti-classic-trace", "siemens_dti-enhanced-phantom", "siemens_dti-mosaic"),
    ],
)
def test_encodings_equal_the_published_tables(name, corpus):
    (stack,) = discover_scans(directory := corpus / "clinical" / "diffusion" / name)
    scheme = build_scheme(image.diffusion for image in stack.slices[0].images)
    scheme = scheme.select(~scheme.is_isotropic)
    assert scheme.b_values == pytest.approx(np.loadtxt(f"{directory}.bval"), abs=0.001)
    # The axes differ, and the angles between directions do not.
    actual = scheme.directions[scheme.is_directional]
    expected = np.loadtxt(f"{directory}.bvec").T[scheme.is_directional]
    assert actual @ actual.T == pytest.approx(expected @ expected.T, abs=0.005)


@pytest.mark.parametrize(
    "name",
    [
        *("control_philips_diffusion", "diffusion_isotropic_volume", "diffusion_private_b_values"),
        *("control_nifti_diffusion", "nifti_diffusion_transposed_tables"),
    ],
)
def test_each_form_of_one_series_passes_with_the_same_values(name, analyze_case):
    report, control = analyze_case(name), analyze_case("control_nifti_diffusion")
    assert (report.analyzer, report.verdict) == ("diffusion", "pass")
    assert "series.duplicates" not in get_finding_codes(report)
    parameters = report.protocol.parameters
    assert [parameters[key] for key in ("slices", "b_values", "directions")] == [20, (0, 930), 16]
    for key in ("fd_mean", "adc", "dwi_snr"):
        assert report.measurements[key].value == pytest.approx(
            control.measurements[key].value, 0.01
        )


@pytest.mark.parametrize(
    ("name", "code", "text"),
    [
        (
            "diffusion_slice_dropout",
            "quality.dropout",
            "9 of 340 images: volume 5 (slices 7, 9, 11)",
        ),
        ("nifti_diffusion_short_bvec", "input.inconsistent", "17 b-values and 16 directions"),
    ],
)
def test_a_faulty_case_has_only_its_finding(name, code, text, analyze_case):
    (finding,) = analyze_case(name).faults
    assert (finding.code, text in finding.message) == (code, True)


def test_a_water_phantom_at_the_noise_floor_has_no_fault_and_no_adc(corpus):
    (report,) = analyze_paths(corpus / "clinical" / "diffusion" / "siemens_dti-enhanced-phantom")
    assert (report.faults, report.measurements["adc"].value) == ([], None)
    assert report.protocol.parameters["phase_polarity"] == "AP"


def test_the_numbers_that_philips_reserves_are_no_missing_volumes(corpus):
    (report,) = analyze_paths(corpus / "clinical" / "diffusion" / "philips_dti-classic-trace")
    assert (report.analyzer, report.faults) == ("diffusion", [])
