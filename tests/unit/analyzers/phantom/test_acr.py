"""The ACR tests on a synthetic phantom with known geometry."""

import nibabel
import numpy as np
import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from scanwarden.analysis.acr.localizer import find_localizer
from scanwarden.analysis.acr.recognition import find_acr_series
from scanwarden.analyzers.phantom import geometry, slice_profile
from scanwarden.analyzers.phantom.acr_tests import run_localizer_test, run_series_tests
from scanwarden.analyzers.phantom.figure import encode_figure
from scanwarden.analyzers.phantom.limits import get_acr_ranges, judge_values
from scanwarden.analyzers.phantom.resolution import UNRESOLVED
from scanwarden.demo.acr_phantom import PIXEL_MM, AcrPhantom, generate_acr_localizer
from scanwarden.pipeline.study import build_study_report
from scanwarden.schemas.report import Status
from scanwarden.workers.report_files import write_report_files
from tests.support.acr import build_acr_images, generate_slices
from tests.support.dicom import (
    analyze_paths,
    analyze_scan,
    build_synthetic_head,
    discover_scans,
    save_datasets,
)

SPACING, DEPTHS = np.full(2, PIXEL_MM), 10 * np.arange(11.0)
DIMENSIONS = {"large": (190, 148), "medium": (165, 134)}


@pytest.fixture(scope="module")
def slices():
    return generate_slices(snr=100)


def list_raised_findings(result):
    return {f.code: f.severity for f in result.findings if f.severity != "info"}


def judge_slices(images):
    series = find_acr_series(images, SPACING, DEPTHS)
    ranges = get_acr_ranges(series.size, 1.5, 5, is_t1=True)
    return judge_values(run_series_tests(series).values, ranges, {})


@hypothesis_settings(max_examples=4)
@given(st.sampled_from(list(DIMENSIONS)), st.integers(0, 2**32), st.booleans())
def test_lengths_are_right_in_any_pose(size, seed, is_reversed):
    rng = np.random.default_rng(seed)
    scale, thickness, bars = rng.uniform(0.97, 1.03, 3), rng.uniform(4, 6), rng.uniform(-8, 8, 2)
    options = {"size": size, "scale": scale, "offset_mm": rng.uniform(-10, 10, 2)}
    options |= {"rotation_degrees": rng.uniform(0, 360), "bubble_mm": rng.uniform(0, 10)}
    images = generate_slices(thickness_mm=thickness, bar_differences_mm=bars, **options)
    series = find_acr_series(images[::-1, :, ::-1] if is_reversed else images, SPACING, DEPTHS)
    localizer = find_localizer(generate_acr_localizer(AcrPhantom(**options), rng), SPACING)
    actual = [
        *geometry.measure_diameters(series, 1),
        *run_localizer_test(localizer).values.values(),
        *slice_profile.measure_thickness(series).values.values(),
        *slice_profile.measure_position(series, 1).values.values(),
        *slice_profile.measure_position(series, 11).values.values(),
    ]
    diameter, length = DIMENSIONS[size]
    assert (series.size.name, localizer.size.name) == (size, size)
    assert actual == pytest.approx(
        [*scale * (diameter, diameter, length), thickness, *bars], abs=0.5
    )


def test_faults_just_within_their_limits_pass():
    images = generate_slices(
        scale=(192.6 / 190, 187.4 / 190, 1),
        thickness_mm=5.55,
        bar_differences_mm=(4.7, -4.7),
        shading=0.26,
        ghosting_percent=2.95,
        spoke_counts=(0, 10, 10, 10),
        snr=2000,
    )
    assert judge_slices(images).findings == []


@pytest.mark.parametrize(
    ("fault", "test", "severity"),
    [
        ({"scale": (193.4 / 190, 1, 1)}, "geometry", "fail"),
        ({"scale": (1, 162.6 / 165, 1), "size": "medium"}, "geometry", "fail"),
        ({"thickness_mm": 5.85}, "slice_thickness", "review"),
        ({"thickness_mm": 3.85}, "slice_thickness", "fail"),
        ({"bar_differences_mm": (5.3, 0)}, "slice_position", "review"),
        ({"bar_differences_mm": (0, -7.3)}, "slice_position", "fail"),
        ({"shading": 0.3}, "uniformity", "review"),
        ({"ghosting_percent": 3.6}, "ghosting", "fail"),
        ({"blur_mm": 0.85}, "resolution", "fail"),
        ({"spoke_counts": (3, 7, 9, 10)}, "low_contrast", "fail"),
    ],
)
def test_a_fault_just_past_its_limit_is_named(fault, test, severity):
    result = judge_slices(generate_slices(**fault))
    assert list_raised_findings(result) == {f"phantom.{test}": severity}


def test_a_short_localizer_fails(tmp_path):
    phantom = AcrPhantom(scale=(1, 1, 144.6 / 148))
    images = generate_acr_localizer(phantom, np.random.default_rng(0))
    (report,) = analyze_paths(*save_datasets(build_acr_images(images), tmp_path))
    length = report.measurements["acr_length"]
    assert (report.analyzer, length.low, length.high) == ("phantom", 145, 151)
    assert list_raised_findings(report) == {"phantom.geometry": "fail"}


def test_missing_slices_are_not_a_pass(slices, tmp_path):
    (report,) = analyze_paths(*save_datasets(build_acr_images(slices[:7]), tmp_path))
    assert list_raised_findings(report) == {"phantom.not_measured": "review"}
    assert "slice 11" in report.measurements["acr_slice_position_last"].reason
    assert report.measurements["phantom_uniformity"].value > 99


def test_a_gap_leaves_the_other_slices_measurable(slices, tmp_path):
    images = build_acr_images(slices)
    (report,) = analyze_paths(*save_datasets(images[:6] + images[7:], tmp_path))
    assert list_raised_findings(report).keys() == {"series.incomplete", "phantom.not_measured"}
    assert "slice 7" in report.measurements["phantom_uniformity"].reason
    assert report.measurements["acr_slice_position_last"].value is not None


def test_slices_are_numbered_without_the_first_ones(slices):
    series = find_acr_series(slices[:4:-1, :, ::-1], SPACING, DEPTHS[:6])
    assert {number: item.index for number, item in series.slices.items()} == {
        number: 11 - number for number in range(6, 12)
    }


def test_a_blurred_and_masked_series_gives_reasons_and_a_figure():
    images = generate_slices(blur_mm=1.1, snr=200)
    outcome = run_series_tests(find_acr_series(images * (images > 60), SPACING, DEPTHS))
    assert outcome.values["acr_resolution"] == UNRESOLVED
    assert outcome.values["phantom_ghosting"] == "the background is zeroed"
    assert encode_figure(outcome.panels).startswith(b"\x89PNG")


def test_a_volume_file_with_a_dead_coil_fails(slices, tmp_path):
    voxels = (slices * np.interp(np.arange(256), (100, 156), (1, 0.3))).T
    affine = np.diag([-PIXEL_MM, -PIXEL_MM, 10, 1])
    nibabel.save(nibabel.Nifti1Image(voxels, affine), tmp_path / "weekly.nii")
    (report,) = analyze_paths(tmp_path)
    assert (report.route, report.analyzer) == ("none", "phantom")
    assert list_raised_findings(report)["phantom.uniformity"] == "fail"
    assert report.measurements["phantom_uniformity"].value == pytest.approx(46, abs=1)


def test_other_objects_are_not_recognized(slices):
    head = np.pad(build_synthetic_head().voxels.T[20:75:5], ((0, 0), (9, 9), (9, 9)))
    bottle = np.pad(np.ones((1, 152, 195)), ((0, 0), (50, 50), (30, 30)))
    for images, spacing in ((head, np.full(2, 2.0)), (slices[5:7], SPACING), (bottle, SPACING)):
        assert find_acr_series(images, spacing, DEPTHS[: len(images)]) is None
        assert find_localizer(images, spacing) is None


def test_two_repeats_in_one_series_are_subtracted(slices, tmp_path):
    # Texture that both repeats share would count as noise in a single image.
    texture = np.random.default_rng(2).normal(1, 0.02, slices.shape)
    for number, images in enumerate((slices, generate_slices(1, snr=100)), start=1):
        save_datasets(build_acr_images(images * texture, AcquisitionNumber=number), tmp_path)
    (report,) = analyze_paths(tmp_path)
    assert report.measurements["phantom_snr"].value == pytest.approx(100, rel=0.03)


def test_two_series_of_a_study_are_subtracted(slices, tmp_path, models, settings):
    repeat = 0.8 * generate_slices(1, snr=100)
    for number, (images, echo_ms) in enumerate([(slices, 20), (repeat, 30), (repeat, 20)]):
        attributes = {"SeriesInstanceUID": f"1.5.{number}", "SeriesNumber": number}
        save_datasets(build_acr_images(images, EchoTime=echo_ms, **attributes), tmp_path / "in")
    reports = [
        write_report_files(analyze_scan(scan, models, settings), scan, tmp_path)
        for scan in sorted(discover_scans(tmp_path / "in"), key=lambda scan: scan.series_number)
    ]
    paired, unpaired = (build_study_report(x, [], Status.FINAL) for x in (reports, reports[:2]))
    assert paired.measurements["phantom_snr"].value == pytest.approx(100, rel=0.03)
    assert "phantom_snr" not in unpaired.measurements
