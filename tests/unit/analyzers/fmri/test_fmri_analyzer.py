"""The fmri analyzer, on small synthetic runs."""

from io import BytesIO

import nibabel
import numpy as np
import pytest
from PIL import Image

from scanwarden.analysis.common_definitions import INCOMPLETE, SPIKE
from scanwarden.analysis.context import ScanContext
from scanwarden.analysis.results import Skipped
from scanwarden.analyzers.fmri.analyzer import FmriAnalyzer
from scanwarden.outputs.slices import encode_slice
from tests.support.bold import add_spike, build_object, move_volume, repeat_with_noise
from tests.support.dicom import (
    build_enhanced_object,
    build_image,
    discover_scans,
    get_finding_codes,
    save_datasets,
)

SPACING, HEAD = np.full(3, 3.0), build_object()
EPI = {"ScanningSequence": "EP", "RepetitionTime": 2000, "EchoTime": 30, "PixelSpacing": [3, 3]}
TIMES = np.arange(30)


@pytest.fixture
def analyze_paths(settings):
    def analyze(*paths):
        (scan,) = discover_scans(*paths)
        match = FmriAnalyzer().match_scan(context := ScanContext(scan, settings))
        is_skipped = isinstance(match, Skipped)
        return match if is_skipped else FmriAnalyzer().analyze_scan(context, match, None)

    return analyze


@pytest.fixture
def analyze_file(analyze_paths, tmp_path):
    def analyze(pixels, name="sub-1_bold.nii"):
        nibabel.save(nibabel.Nifti1Image(pixels.T, np.diag([*SPACING, 1])), tmp_path / name)
        return analyze_paths(tmp_path / name)

    return analyze


@pytest.fixture
def analyze_images(analyze_paths, tmp_path):
    return lambda datasets: analyze_paths(*save_datasets(datasets, tmp_path))


def build_classic_run(numbers, get_attributes=lambda number: {}):
    return [
        build_image(image, ImagePositionPatient=[0, 0, 3 * k], **EPI | get_attributes(number))
        for number, volume in zip(numbers, repeat_with_noise(HEAD[4:6], len(numbers)), strict=True)
        for k, image in enumerate(volume)
    ]


def get_values(result):
    return {name: item.value for name, item in result.measurements.items()}


def test_stationary_noise_gives_the_expected_measures(analyze_file):
    result = analyze_file(repeat_with_noise(HEAD, 30), "unnamed.nii")
    values = get_values(result)
    assert (result.findings, values["dummy_volumes"], "fbirn_snr" in values) == ([], 0, False)
    assert values["fd_mean"] < 0.05
    assert values["tsnr"] == pytest.approx(95, rel=0.1)
    assert values["dvars"] == pytest.approx(1, rel=0.05)
    assert values["dvars_percent"] == pytest.approx(1.5, rel=0.1)


def test_a_spike_and_a_dropout_are_named_with_their_images(analyze_file):
    pixels = repeat_with_noise(HEAD, 20)
    pixels[0] *= 1.3
    pixels[7, 2] = add_spike(pixels[7, 2], 50, np.random.default_rng(0))
    pixels[19, 4:7] *= 0.9
    result = analyze_file(pixels)
    assert get_finding_codes(result) == ["quality.spike", "quality.dropout"]
    assert "striped volume 8 (slice 3)." in result.findings[0].message
    assert "in volume 20 (slices 5-7)." in result.findings[1].message
    figure = result.artifacts["figure"]
    assert Image.open(BytesIO(figure.encode(figure.content))).format == "PNG"


def test_a_run_of_three_volumes_names_only_the_faulty_images(analyze_file):
    pixels = repeat_with_noise(HEAD, 3)
    pixels[0, 2] = add_spike(pixels[0, 2], 50, np.random.default_rng(0))
    pixels[1, 5] *= 0.9
    spike, dropout = analyze_file(pixels).findings
    assert "striped volume 1 (slice 3)." in spike.message
    assert "in volume 2 (slice 6)." in dropout.message


def test_a_lasting_loss_of_signal_is_a_dropout(analyze_file):
    pixels = repeat_with_noise(HEAD, 30)
    pixels[17:] *= 0.5
    assert get_finding_codes(analyze_file(pixels)) == ["quality.dropout"]


def test_one_large_movement_is_motion_alone(analyze_file):
    moved = move_volume(HEAD, SPACING, np.array([1, 0, 2, 0.02, 0, 0]))
    result = analyze_file(repeat_with_noise([HEAD] * 12 + [moved] * 8))
    assert get_finding_codes(result) == ["quality.motion"]
    assert result.findings[0].message.endswith("at volume 13.")
    assert get_values(result)["fd_max"] == pytest.approx(4, abs=0.2)


@pytest.mark.parametrize("sigma", [0, 10])
def test_a_run_without_an_object_has_no_signal(sigma, analyze_file):
    result = analyze_file(repeat_with_noise(0 * HEAD, 6, sigma))
    assert get_finding_codes(result) == ["quality.no_signal"]
    assert get_values(result)["fd_mean"] is None


def test_a_short_run_says_what_it_cannot_measure(analyze_file):
    result = analyze_file(repeat_with_noise(HEAD, 2))
    assert get_values(result)["fd_mean"] < 0.1
    assert "too short" in result.measurements["tsnr"].reason
    assert "too short" in result.checks[SPIKE]


@pytest.mark.parametrize("is_interleaved", [False, True])
@pytest.mark.parametrize("is_5d", [False, True])
def test_tsnr_does_not_mix_the_echoes_of_a_file(is_interleaved, is_5d, analyze_file):
    pixels = repeat_with_noise([[gain * HEAD] * 10 for gain in (1.4, 1, 0.7)])
    pixels = pixels.swapaxes(0, 1) if is_interleaved else pixels
    result = analyze_file(pixels if is_5d else pixels.reshape(-1, *HEAD.shape))
    assert (result.findings, get_values(result)["measured_volumes"]) == ([], 10)
    assert get_values(result)["tsnr"] == pytest.approx(97, rel=0.1)


@pytest.mark.parametrize(
    ("gains", "name"),
    [
        (1 + 0.0 * TIMES, "sub-1_asl.nii"),
        (1 + 0.0 * TIMES, "sub-1_dwi.nii"),
        (1 + 0.005 * (TIMES % 2), "labelled.nii"),
        (1 - 0.2 * np.exp(-(((TIMES - 15) / 3) ** 2)), "bolus.nii"),
        (1 + 0.02 * TIMES, "uptake.nii"),
        (np.where(TIMES % 7, 0.4, 1), "weighted.nii"),
    ],
)
def test_another_kind_of_time_series_is_skipped(gains, name, analyze_file):
    pixels = repeat_with_noise(np.multiply.outer(gains, HEAD))
    assert isinstance(analyze_file(pixels, name), Skipped)


def test_a_cine_file_is_skipped(analyze_file):
    pixels = repeat_with_noise(HEAD, len(TIMES))
    pixels[:, :, 18:24, 18:24] += 300 * np.sin(2 * np.pi * TIMES / 30)[:, None, None, None]
    pixels[:, :, 12:18, 18:24] -= 300 * np.sin(2 * np.pi * TIMES / 30)[:, None, None, None]
    assert isinstance(analyze_file(pixels, "patient_4d.nii"), Skipped)


@pytest.mark.parametrize(
    "attributes",
    [
        {"SeriesDescription": "ep2d_perf"},
        {"ContrastBolusAgent": "Gadovist"},
        {"ScanningSequence": ["EP", "SE"]},
        {"ScanningSequence": "GR"},
    ],
)
def test_a_series_whose_header_states_another_kind_is_skipped(attributes, analyze_images):
    datasets = build_classic_run(range(4), lambda n: {"AcquisitionNumber": n} | attributes)
    assert isinstance(analyze_images(datasets), Skipped)


@pytest.mark.parametrize(
    "get_attributes",
    [
        lambda n: {"AcquisitionNumber": n + 1},
        lambda n: {"TemporalPositionIdentifier": n + 1, "NumberOfTemporalPositions": 8},
        lambda n: {"AcquisitionTime": f"1200{2 * n:02}.25"},
        lambda n: {"InstanceNumber": 2 * n + 1},
    ],
)
def test_a_gap_in_numbers_or_times_is_incomplete(get_attributes, analyze_images):
    (finding,) = analyze_images(build_classic_run([0, 1, 2, 5, 6, 7], get_attributes)).findings
    assert finding.message.startswith("The run lacks 2 of 8 volumes. There is a gap after volume 3")


def test_a_run_that_ends_before_its_stated_count_is_incomplete(analyze_images):
    datasets = build_classic_run(
        range(4), lambda n: {"TemporalPositionIdentifier": n + 1, "NumberOfTemporalPositions": 9}
    )
    (finding,) = analyze_images(datasets).findings
    assert finding.message.startswith("The run lacks 5 of 9 volumes.")


def test_a_run_whose_numbers_start_late_is_incomplete(analyze_images):
    datasets = build_classic_run(
        range(4, 8), lambda n: {"AcquisitionNumber": n, "InstanceNumber": n}
    )
    (finding,) = analyze_images(datasets).findings
    assert finding.message.startswith("The run lacks 3 of 7 volumes.")


@pytest.mark.parametrize("onset", [7, 10])
@pytest.mark.parametrize("gain", [np.where(np.arange(40) < 20, 0.2, 1), 0], ids=["half", "all"])
def test_a_coil_that_fails_during_a_run_is_no_echo_or_dummy_scan(analyze_file, gain, onset):
    volumes = [HEAD] * onset + [HEAD * gain] * (20 - onset)
    assert "quality.dropout" in get_finding_codes(analyze_file(repeat_with_noise(volumes)))


def test_times_rounded_to_seconds_show_no_gap(analyze_images):
    datasets = build_classic_run(
        range(8), lambda n: {"AcquisitionTime": f"1200{int(1.2 * n):02}", "RepetitionTime": 1200}
    )
    result = analyze_images(datasets)
    assert (result.findings, bool(result.checks[INCOMPLETE])) == ([], True)


def test_an_enhanced_run_is_measured(analyze_images):
    images = build_classic_run(range(6))
    dataset = build_enhanced_object(images)
    dataset.EchoPlanarPulseSequence = "YES"
    result = analyze_images([dataset])
    assert (result.findings, get_values(result)["measured_volumes"]) == ([], 6)


def test_a_short_last_volume_is_omitted_and_the_others_can_be_viewed(analyze_images, tmp_path):
    result = analyze_images(build_classic_run(range(6), lambda n: {"AcquisitionNumber": n})[:-1])
    assert (result.findings, get_values(result)["measured_volumes"]) == ([], 5)
    (stack,) = discover_scans(tmp_path)
    assert encode_slice(stack, 0, 0, None) != encode_slice(stack, 0, 1, None)


def test_a_run_over_the_pixel_limit_is_measured_in_part(analyze_images, monkeypatch):
    monkeypatch.setattr("scanwarden.imaging.series.MAX_CINE_PIXELS", 10 * HEAD[4:6].size)
    result = analyze_images(build_classic_run(range(13), lambda n: {"AcquisitionNumber": n}))
    assert (result.findings, get_values(result)["measured_volumes"]) == ([], 10)
    assert result.checks[SPIKE].startswith("its last 3 volumes exceed")


def test_a_phantom_gets_the_stability_measures(analyze_file):
    phantom = build_object((1, 64, 64), has_texture=False)
    values = get_values(analyze_file(repeat_with_noise([phantom * x for x in 1 + TIMES / 2700])))
    assert values["fbirn_drift"] == pytest.approx(1, rel=0.1)
    assert [values["fbirn_snr"], values["fbirn_sfnr"]] == pytest.approx([100, 105], rel=0.1)
