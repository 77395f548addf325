"""Detection and false alarms of the drift test, by onset and order of arrival. All SIMULATED.

    python -m benchmarks.drift_simulation [--split development]

A scan has three independent charted measurements, and the baseline is the first 20 scans to arrive.
The splits differ in their seeds. Use `--split development` while changing the method.
"""

import argparse
from dataclasses import replace
from datetime import date, timedelta
from itertools import product

import numpy as np
from scipy import stats

from scanwarden.analysis.site import History
from scanwarden.checks.drift import detect_drift
from scanwarden.pipeline.registry import CATALOG
from scanwarden.pipeline.settings import load_settings
from scanwarden.schemas.baseline import BaselineObservation
from scanwarden.training.monitoring_baselines import fit_scanner_baseline

SETTINGS = load_settings()
BASELINE_SIZE = SETTINGS.baselines.min_scanner_scans
NAMES = ("image_snr", "image_noise", "image_sharpness")
# So wide that the smallest reported shift suppresses no false alarm.
LOG_SPREAD = 0.2
STEADY_COUNT, DRIFT_COUNT, SCAN_COUNT = 5000, 100, 40
SEEDS = {"development": 0, "held-out": 1}
ORDERS = {
    "in order": lambda rng, count: np.arange(count),
    "newest first": lambda rng, count: np.arange(count)[::-1],
    "shuffled": lambda rng, count: rng.permutation(count),
}


def build_history(scores, order):
    """Return the charts and the history for the z-`scores` (n_scans, 3), arriving in `order`."""
    observations = [
        BaselineObservation.model_construct(
            acquired=str(date(2025, 1, 1) + timedelta(int(index))),
            parameters={},
            values=dict(zip(NAMES, np.exp(LOG_SPREAD * scores[index]).tolist(), strict=True)),
        )
        for index in order
    ]
    history = History(in_baseline=observations[:BASELINE_SIZE], since=observations[BASELINE_SIZE:])
    return fit_scanner_baseline(history.in_baseline).charts, history


def list_drifts(charts, history):
    return detect_drift(charts, history, SETTINGS.analysis.drift_p, CATALOG)


def format_proportion(count, total):
    """Format `count` of `total` with its Clopper-Pearson interval, precisely enough for 0.1%."""
    low, high = stats.binomtest(int(count), total).proportion_ci()
    digits = 2 if total > DRIFT_COUNT else 0
    return f"{count / total:.{digits}%} ({low:.{digits}%} to {high:.{digits}%})"


def print_false_alarms(rng):
    """Each steady scanner is tested once, after 21 to 100 scans, so the tests are independent."""
    print("| Steady scanner | Flagged |")
    for name, order, freedom, is_outdated in (
        ("Gaussian", "in order", 1000, False),
        ("Heavy tails (t, 5 degrees of freedom)", "in order", 5, False),
        ("Gaussian", "shuffled", 1000, False),
        ("Gaussian, after an accepted drift", "in order", 1000, True),
    ):
        alarm_count = 0
        for count in rng.integers(BASELINE_SIZE + 1, 101, STEADY_COUNT):
            scores = rng.standard_t(freedom, (count, len(NAMES)))
            charts, history = build_history(scores, ORDERS[order](rng, count))
            alarm_count += bool(
                list_drifts(charts, replace(history, is_baseline_outdated=is_outdated))
            )
        print(f"| {name}, {order} | {format_proportion(alarm_count, STEADY_COUNT)} |", flush=True)


def print_detection(rng):
    print(f"| Arrival | First shifted scan | Shift | Found after {SCAN_COUNT} scans ", end="")
    print("| Start within 2 scans | By the baseline's chart alone |")
    cases = [("in order", onset) for onset in (6, 11, 16, 31)]
    for (order, onset), shift in product([*cases, ("newest first", 16), ("shuffled", 16)], (2, 3)):
        counts = np.zeros(3, int)
        for _ in range(DRIFT_COUNT):
            scores = rng.normal(size=(SCAN_COUNT, len(NAMES)))
            scores[onset - 1 :, 0] -= shift
            charts, history = build_history(scores, ORDERS[order](rng, SCAN_COUNT))
            runs, chart_runs = (
                [
                    len(d.run)
                    for d in list_drifts(charts, h)
                    if d.current < d.baseline and d.measurement == NAMES[0]
                ]
                for h in (history, History(since=history.since))
            )
            is_exact = any(abs(SCAN_COUNT - run + 1 - onset) <= 2 for run in runs)
            counts += (bool(runs), is_exact, bool(chart_runs))
        cells = " | ".join(format_proportion(count, DRIFT_COUNT) for count in counts)
        print(f"| {order} | {onset} | {shift} SD | {cells} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--split", choices=SEEDS, default="held-out")
    rng = np.random.default_rng(SEEDS[parser.parse_args().split])
    print_detection(rng)
    print_false_alarms(rng)


if __name__ == "__main__":
    main()
