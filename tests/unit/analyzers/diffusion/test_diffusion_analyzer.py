from io import BytesIO

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from scanwarden.analysis.context import ScanContext
from scanwarden.analysis.results import Skipped
from scanwarden.analyzers.diffusion.analyzer import DiffusionAnalyzer
from scanwarden.imaging.trace_chart import MARK_COLOR
from tests.support.dicom import analyze_paths, discover_scans, save_datasets
from tests.support.diffusion import (
    PIXEL_MM,
    build_diffusion_images,
    create_scheme,
    save_diffusion_file,
    simulate_volumes,
)

B_VALUES, VECTORS = create_scheme()
SMALL_SHAPE = (4, 32, 32)


@pytest.fixture
def analyze_file(tmp_path, settings):
    def analyze(volumes, b_values=B_VALUES, vectors=VECTORS):
        (scan,) = discover_scans(save_diffusion_file(tmp_path, volumes, b_values, vectors))
        context, analyzer = ScanContext(scan, settings), DiffusionAnalyzer()
        return analyzer.analyze_scan(context, analyzer.match_scan(context), None)

    return analyze


def list_codes(result):
    return [finding.code for finding in result.findings if finding.severity != "info"]


def get_values(result):
    return {name: item.value for name, item in result.measurements.items()}


def test_a_clean_series_has_its_simulated_values(analyze_file):
    result = analyze_file(simulate_volumes(B_VALUES, adc=1.1))
    values = get_values(result)
    assert not result.findings
    assert values["adc"] == pytest.approx(1.1, abs=0.02)
    assert (values["fd_mean"] < 0.1, values["dwi_dropout_images"]) == (True, 0)
    assert values["dwi_neighbour_correlation"] > 0.95


def test_the_snr_follows_the_noise(analyze_file):
    result = analyze_file(simulate_volumes(B_VALUES, noise=80))
    assert get_values(result)["dwi_snr"] == pytest.approx(1000 / 80, rel=0.2)


@pytest.mark.parametrize(
    ("slices", "text"),
    [([3], "(slice 4)"), ([0, 2, 4, 6, 8], "(slices 1, 3, 5, 7, 9)"), (range(10), "(slices 1-10)")],
)
def test_dropouts_are_named_and_drawn_without_biasing_the_adc(slices, text, analyze_file):
    volumes = simulate_volumes(B_VALUES)
    volumes[2, list(slices)] *= 0.6
    result = analyze_file(volumes)
    assert list_codes(result) == ["quality.dropout"]
    assert f"of 70 images: volume 3 {text}." in result.findings[0].message
    assert get_values(result)["adc"] == pytest.approx(0.8, abs=0.02)
    figure = result.artifacts["figure"]
    pixels = np.array(Image.open(BytesIO(figure.encode(figure.content))))
    assert (pixels == MARK_COLOR).all(axis=2).sum() > 2000 * len(slices)


def test_a_gradual_loss_across_slices_is_no_dropout(analyze_file):
    volumes = simulate_volumes(B_VALUES)
    volumes[2, :5] *= np.linspace(0.78, 1, 5)[:, None, None]
    assert not analyze_file(volumes).findings


@pytest.mark.parametrize("b_values", [[0, 1000], [1000]])
def test_a_trace_series_is_checked_for_dropout_and_not_for_motion(b_values, analyze_file):
    volumes = simulate_volumes(b_values)
    assert not analyze_file(volumes, b_values, None).findings
    volumes[-1, 4] *= 0.7
    result = analyze_file(volumes, b_values, None)
    assert f"volume {len(b_values)} (slice 5)" in result.findings[0].message
    assert "too few volumes" in result.measurements["fd_mean"].reason
    assert (get_values(result)["adc"] is None) == (len(b_values) == 1)


def test_a_sudden_translation_is_measured_and_located(analyze_file):
    volumes = simulate_volumes(B_VALUES)
    volumes[4:] = [ndimage.shift(x, (0, 6 / PIXEL_MM, 0), mode="nearest") for x in volumes[4:]]
    result = analyze_file(volumes)
    assert list_codes(result) == ["quality.motion"]
    assert "at volume 5" in result.findings[0].message
    assert get_values(result)["dwi_fd_max"] == pytest.approx(6, abs=0.2)
    assert get_values(result)["fd_mean"] == pytest.approx(6 / 5, abs=0.1)


@pytest.mark.parametrize(("first_index", "severity"), [(0, "fail"), (1, "review")])
def test_noise_does_not_pass(first_index, severity, analyze_file):
    volumes = simulate_volumes(B_VALUES)
    # Parallel imaging amplifies the noise at the centre, and unwarping leaves a border of zeros.
    envelope = np.pad(1 + np.outer(*[np.hanning(34)] * 2), 3)
    noise = envelope * np.random.default_rng(0).rayleigh(100, volumes.shape)
    volumes[first_index:] = noise[first_index:]
    result = analyze_file(volumes)
    assert [(f.code, f.severity) for f in result.findings] == [("quality.no_signal", severity)]
    assert get_values(result)["adc"] is None


@pytest.mark.parametrize(
    ("index", "text"), [(0, "b = 0 s/mm2 show no object"), (3, "aligned with volume 4")]
)
def test_one_volume_of_bright_noise_is_reported(index, text, analyze_file):
    volumes = simulate_volumes(B_VALUES)
    volumes[index] = np.random.default_rng(0).rayleigh(400, volumes[index].shape)
    (finding,) = analyze_file(volumes).findings
    assert text in finding.message


def test_a_noisy_tensor_series_has_a_low_neighbour_correlation(analyze_file):
    b_values, vectors = create_scheme(12)
    result = analyze_file(simulate_volumes(b_values, noise=220), b_values, vectors)
    assert "quality.decorrelation" in list_codes(result)


def test_b_values_in_the_wrong_order_are_inconsistent(analyze_file):
    result = analyze_file(simulate_volumes(B_VALUES), B_VALUES[::-1], VECTORS[::-1])
    assert "input.inconsistent" in list_codes(result)


def test_without_tables_the_shells_come_from_the_signal(analyze_file):
    volumes = simulate_volumes(B_VALUES)
    volumes[3, 5] *= 0.5
    result = analyze_file(volumes, None, None)
    assert (list_codes(result), get_values(result)["dwi_dropout_images"]) == (
        ["quality.dropout"],
        1,
    )
    assert result.measurements["adc"].reason == "its b-values are unknown"


@pytest.mark.parametrize(
    ("missing", "message"),
    [
        ([9], "lacks 1 of the images"),
        # Each slice lacks another volume, so their numbers of images are equal.
        ([4, 9, 14, 19], "lacks 4 of the images"),
        (range(8, 12), "lacks 1 of 7 volumes"),
        (range(12, 28), "has 2 diffusion directions"),
    ],
)
def test_missing_images_are_reported_once_and_shift_no_volume(missing, message, tmp_path):
    # The signal differs between the directions, so a shifted image would be a dropout.
    b_values = np.array([0, 500, 1500, 500, 1500, 500, 1500])
    images = build_diffusion_images(simulate_volumes(b_values, SMALL_SHAPE), b_values, VECTORS)
    save_datasets([image for i, image in enumerate(images) if i not in missing], tmp_path)
    (report,) = analyze_paths(tmp_path)
    assert (report.analyzer, list_codes(report)) == ("diffusion", ["series.incomplete"])
    assert message in report.headline
    assert report.measurements["adc"].value == pytest.approx(0.8, abs=0.02)


@pytest.mark.parametrize(
    ("b_value", "attributes", "is_match"),
    [
        (1000, {"ImageType": ["DERIVED", "PRIMARY", "DIFFUSION", "TRACEW"]}, True),
        (1000, {"ImageType": ["DERIVED", "PRIMARY", "DIFFUSION", "ADC"]}, False),
        (0, {"SeriesDescription": "dwi_b0_PA"}, True),
        (0, {"ProtocolName": "rest"}, False),
    ],
)
def test_acquisitions_match_and_maps_do_not(b_value, attributes, is_match, tmp_path, settings):
    volumes = simulate_volumes([b_value], SMALL_SHAPE)
    save_datasets(build_diffusion_images(volumes, [b_value], VECTORS, **attributes), tmp_path)
    match = DiffusionAnalyzer().match_scan(ScanContext(*discover_scans(tmp_path), settings))
    assert isinstance(match, Skipped) != is_match


@pytest.mark.parametrize(
    ("stride", "codes"), [(7, []), (8, []), (10, ["series.incomplete"]), (14, [])]
)
def test_unused_numbers_between_slices_are_missing_volumes(tmp_path, stride, codes):
    images = build_diffusion_images(simulate_volumes(B_VALUES, SMALL_SHAPE), B_VALUES, VECTORS)
    for index, image in enumerate(images):
        volume_index, slice_index = divmod(index, SMALL_SHAPE[0])
        image.InstanceNumber = stride * slice_index + volume_index + 1
    (report,) = analyze_paths(*save_datasets(images, tmp_path))
    assert list_codes(report) == codes


def test_an_oversized_series_gives_the_limit_as_its_reason(tmp_path, monkeypatch):
    monkeypatch.setattr("scanwarden.imaging.series.MAX_CINE_PIXELS", 2000)
    images = build_diffusion_images(simulate_volumes(B_VALUES, SMALL_SHAPE), B_VALUES, VECTORS)
    (report,) = analyze_paths(*save_datasets(images, tmp_path))
    assert "too large" in report.measurements["adc"].reason
    assert "too large" in report.route_reason
