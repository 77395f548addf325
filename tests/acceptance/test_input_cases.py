"""Each case of make_cases.py gives its stated result, and the listener groups files alike."""

import json
from collections import defaultdict
from pathlib import Path

import pytest

from tests.support.service import RunningService, run_cli, run_storescu

pytestmark = pytest.mark.timeout(900)  # the first test screens every case
# The cases whose one report has the measurements of a control.
CONTROLS = {
    "head_without_preamble_or_extension": "control_siemens_head",
    "dicomdir_export": "control_siemens_head",
    "head_monochrome1": "control_siemens_head",
    "cine_slice_repeated_in_series": "control_ge_cine",
    "nifti_complex": "control_nifti_head",
}
# The repeated cine slice has another heart rate.
TIMING_NAMES = ("phase_ms", "rr_spread")
DICOM_CASES = (
    *("control_siemens_head", "control_philips_head", "control_ge_cine", "control_siemens_cine"),
    *("head_series_uid_per_image", "head_without_geometry", "head_constant_sop_uid", "mp2rage"),
    *("head_two_reconstructions_in_series", "head_real_inversion_recovery", "head_monochrome1"),
    *("head_rescale_missing_in_some_images", "cine_slice_repeated_in_series", "cine_derived"),
    *("cine_rest_and_stress", "cine_stack_replanned", "cine_without_trigger_time"),
)
FILE_CASES = (
    *("head_without_preamble_or_extension", "archived_heads", "dicomdir_export"),
    *("control_nifti_head", "nifti_sform_contradicts_pixdim", "nifti_mp2rage_background"),
    *("bids_derivatives", "bids_sidecar_contrast", "nifti_complex", "nifti_dangling_symlink"),
    *("nifti_cine_reoriented", "nifti_cine_unit_voxel_size"),
)


@pytest.fixture(scope="module")
def screened(build_case, tmp_path_factory):
    """The reports of `screen`, by case."""
    paths = {name: build_case(name) for name in (*DICOM_CASES, *FILE_CASES)}
    root = paths["dicomdir_export"].parent
    paths["dicomdir_export"] /= "DICOMDIR"
    output_directory = tmp_path_factory.mktemp("out")
    arguments = ("--as", "cardiac-sax", "--out", output_directory, "--json")
    result = run_cli("screen", *paths.values(), *arguments, timeout=800)
    reports = defaultdict(list)
    for report in map(json.loads, result.stdout.splitlines()):
        reports[Path(report["source"]["paths"][0]).relative_to(root).parts[0]].append(report)
    assert reports.keys() == paths.keys(), result.stderr
    return reports


def get_values(report):
    return {name: item["value"] for name, item in report["measurements"].items()}


def list_raised_codes(report):
    return sorted(item["code"] for item in report["findings"] if item["severity"] != "info")


def index_by_file_name(reports):
    return {Path(report["source"]["paths"][0]).name: report for report in reports}


def list_routes(reports):
    return [report["route"] for report in reports]


def test_the_controls_are_measured(screened):
    for name, reports in screened.items():
        if name.startswith("control_"):
            expected = ("cardiac-sax", "cardiac") if "cine" in name else ("brain-t1", "brain")
            assert [(report["route"], report["analyzer"]) for report in reports] == [expected]


@pytest.mark.parametrize(("name", "control"), CONTROLS.items())
def test_the_measurements_are_the_controls(name, control, screened):
    (report,), (expected,) = screened[name], screened[control]
    values, expected_values = (
        {k: v for k, v in get_values(item).items() if v is not None and k not in TIMING_NAMES}
        for item in (report, expected)
    )
    assert values == pytest.approx(expected_values, rel=0.01)
    assert list_raised_codes(report) == list_raised_codes(expected)


def test_each_archive_is_analyzed(screened):
    reports, (control,) = screened["archived_heads"], screened["control_philips_head"]
    assert list(map(get_values, reports)) == [get_values(control)] * 3
    assert any("/archived_heads/study.zip/" in report["source"]["paths"][0] for report in reports)


@pytest.mark.parametrize(
    "name",
    [
        "head_series_uid_per_image",
        "head_without_geometry",
        "head_rescale_missing_in_some_images",
        "cine_without_trigger_time",
    ],
)
def test_damaged_headers_are_reported(name, screened):
    (report,) = screened[name]
    assert "input.inconsistent" in list_raised_codes(report)


@pytest.mark.parametrize(
    ("name", "control"),
    [
        ("head_constant_sop_uid", "control_siemens_head"),
        ("head_real_inversion_recovery", "control_philips_head"),
        ("cine_derived", "control_ge_cine"),
    ],
)
def test_a_relabeled_series_keeps_its_route_and_images(name, control, screened):
    (report,), (expected,) = screened[name], screened[control]
    assert (report["route"], report["analyzer"]) == (expected["route"], expected["analyzer"])
    assert report["source"]["instances"] == expected["source"]["instances"]


def test_mp2rage_is_an_acquisition(screened):
    reports = {report["source"]["description"][11:]: report for report in screened["mp2rage"]}
    assert (reports["UNI"]["route"], list_raised_codes(reports["INV1"])) == ("brain-t1", [])
    (volume_report,) = screened["nifti_mp2rage_background"]
    assert (volume_report["route"], list_raised_codes(volume_report)) == ("brain-t1", [])


def test_two_reconstructions_are_two_reports(screened):
    reports = screened["head_two_reconstructions_in_series"]
    assert [(r["route"], r["source"]["instances"]) for r in reports] == [("brain-t1", 192)] * 2


@pytest.mark.parametrize("name", ["cine_rest_and_stress", "cine_stack_replanned"])
def test_two_cine_stacks_are_two_reports(name, screened):
    expected = get_values(screened["control_ge_cine"][0])["lv_edv"]
    assert [report["source"]["instances"] for report in screened[name]] == [240, 240]
    assert [get_values(report)["lv_edv"] for report in screened[name]] == [expected] * 2


def test_a_contradictory_sform_is_reported(screened):
    reports = screened["nifti_sform_contradicts_pixdim"]
    assert ["input.inconsistent" in list_raised_codes(report) for report in reports] == [True] * 3


def test_bids_derivatives_and_sidecars_are_understood(screened):
    assert sorted(list_routes(screened["bids_derivatives"])) == ["brain-t1", "none"]
    (report,) = screened["bids_sidecar_contrast"]
    assert "brain.needs_reference" in [finding["code"] for finding in report["findings"]]
    assert (report["scanner"]["vendor"], report["scanner"]["field_t"]) == ("Philips", 3)
    assert report["protocol"]["parameters"]["tr_ms"] == 9.6


def test_a_cine_file_is_read_in_any_axis_order(screened):
    values, expected = (
        get_values(screened[name][0]) for name in ("nifti_cine_reoriented", "control_ge_cine")
    )
    for name in ("lv_edv", "lv_esv", "rv_edv", "rv_esv"):
        assert values[name] == pytest.approx(expected[name], rel=0.02)


def test_a_lost_voxel_size_is_reported(screened):
    reports = index_by_file_name(screened["nifti_cine_unit_voxel_size"])
    assert reports.pop("control.nii.gz")["verdict"] == "pass"
    assert ["input.inconsistent" in list_raised_codes(r) for r in reports.values()] == [True] * 2


def test_a_dangling_link_is_named(screened):
    (report,) = screened["nifti_dangling_symlink"]
    message = report["findings"][0]["message"]
    assert ("link" in message, "truncated" in message) == (True, False)


def test_the_listener_gives_the_results_of_screen(screened, build_case, dcmtk, tmp_path):
    def summarize_report(report):
        counts = report["source"]["instances"], len(report["source"]["series_uids"])
        parts = (report["route"], report["verdict"], counts, list_raised_codes(report))
        return json.dumps([report["study_uid"], *parts, get_values(report)])

    # The service and `screen` differ in how they group files, and share the analysis.
    names = [
        *("head_series_uid_per_image", "head_constant_sop_uid", "head_without_geometry"),
        *("head_two_reconstructions_in_series", "cine_slice_repeated_in_series"),
        "cine_stack_replanned",
    ]
    files = [sorted(build_case(name).rglob("*.dcm")) for name in names]
    # Each case must be whole before it is analyzed, or it would be analyzed several times.
    pauses = {"assembly__pause_seconds": 2, "assembly__settle_seconds": 2}
    service = RunningService(tmp_path, {"workers__count": 2, **pauses})
    try:
        for paths in files:
            run_storescu(dcmtk, service.port, paths)
        received = service.wait_for_final_reports(sum(map(len, files)), timeout_seconds=600)
    finally:
        service.kill()
    expected = [report for name in names for report in screened[name]]
    assert sorted(map(summarize_report, received)) == sorted(map(summarize_report, expected))
