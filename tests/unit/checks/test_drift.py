import pytest

from scanwarden.analysis.site import History
from scanwarden.checks.drift import detect_drift
from scanwarden.checks.scanner_baseline import ScannerBaseline
from scanwarden.pipeline.registry import CATALOG
from scanwarden.schemas.baseline import BaselineObservation
from scanwarden.training.monitoring_baselines import fit_scanner_baseline

ALPHA = 0.002


def build_observations(name, values):
    return [
        BaselineObservation(acquired=f"2025-01-{day:02}", parameters={}, values={name: value})
        for day, value in enumerate(values, 1)
    ]


@pytest.mark.parametrize(
    ("name", "baseline_value", "later_value", "message"),
    [
        ("phantom_snr", 400, 390, None),
        ("phantom_snr", 400, 300, "fallen from its baseline of 400 to 300, over the 5 scans"),
        ("centre_frequency", 127_752_000, 127_752_200, None),
        ("centre_frequency", 127_752_000, 127_753_000, "risen by 1000 Hz (7.8 ppm)"),
    ],
)
def test_a_significant_shift_must_also_exceed_the_minimum_size(
    name, baseline_value, later_value, message, tmp_path
):
    fit_scanner_baseline(build_observations(name, [baseline_value] * 20)).save(tmp_path)
    history = build_observations(name, [baseline_value] * 8 + [later_value] * 5)
    charts = ScannerBaseline.load(tmp_path).charts
    findings = detect_drift(charts, History(since=history), ALPHA, CATALOG)
    assert [message in f.message and "since 2025-01-09" in f.message for f in findings] == [
        True
    ] * bool(message)


@pytest.mark.parametrize("is_same_method", [False, True])
def test_an_acr_series_is_compared_only_with_a_baseline_of_its_method(is_same_method):
    baseline = build_observations("phantom_uniformity", [95] * 20)
    history = build_observations("phantom_uniformity", [91] * 8)
    for observation in [*history, *(baseline if is_same_method else [])]:
        observation.values["acr_diameter_max"] = 190
    charts = fit_scanner_baseline(baseline).charts
    assert bool(detect_drift(charts, History(since=history), ALPHA, CATALOG)) == is_same_method


@pytest.mark.parametrize(
    ("shifted_days", "is_found"), [(range(9, 26), True), (range(9, 18), False)]
)
def test_a_scan_shows_a_drift_that_began_within_the_baseline_unless_repaired(
    shifted_days, is_found
):
    values = [300 if day in shifted_days else 400 for day in range(1, 26)]
    *stored, current = build_observations("phantom_snr", values)
    history = History(in_baseline=stored[:20], since=stored[20:])
    charts = fit_scanner_baseline(history.in_baseline).charts
    messages = [d.message for d in detect_drift(charts, history, ALPHA, CATALOG, current)]
    assert ["400 to 300, over the 17 scans" in text for text in messages] == [True] * is_found
