"""How soon a drop in SNR is caught, and how seldom a steady scanner raises an alarm.

    python -m benchmarks.drift [--split train]

The scans are real heads of one scanner. The drop is SIMULATED, and their orders are RESAMPLED.
`--split train` uses the training subjects alone, and is the form to use while changing the method.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.corpus import is_healthy_t1, list_brain_scans
from scanwarden.analysis.site import History
from scanwarden.analyzers.brain.alignment import align_template
from scanwarden.analyzers.brain.head import FoundBrain, Traits, strip_brain
from scanwarden.analyzers.brain.models import BRAIN_MASK, BRAIN_MOTION
from scanwarden.analyzers.brain.quality.measures import measure_quality
from scanwarden.analyzers.brain.signature.slices import extract_head_midline
from scanwarden.analyzers.brain.signature.texture import compute_texture
from scanwarden.checks.definitions import SIGNATURE_DISTANCE
from scanwarden.checks.drift import detect_drift
from scanwarden.imaging.nifti import load_nifti
from scanwarden.pipeline.models import get_worker_models
from scanwarden.pipeline.registry import CATALOG
from scanwarden.pipeline.settings import load_settings
from scanwarden.schemas.baseline import BaselineObservation
from scanwarden.training.monitoring_baselines import fit_scanner_baseline
from scanwarden.workers.pool import WorkerPool, get_worker_count

SETTINGS = load_settings()
SNR_DROP, MAX_DELAY_SCANS, DRAW_COUNT = 0.2, 10, 300


def measure_observation(found):
    """Return the baseline observation of the brain `found`, and its median signal level."""
    networks = get_worker_models(None).by_analyzer["brain"].networks
    brain = strip_brain(found, networks[BRAIN_MASK])
    values = measure_quality(brain, networks[BRAIN_MOTION], is_t1=True)
    trend_values = {
        k: v for k, v in values.items() if k in CATALOG.trends and not isinstance(v, str)
    }
    texture = tuple(compute_texture(extract_head_midline(found)))
    observation = BaselineObservation(
        acquired="2025-01-01", parameters={}, values=trend_values, texture=texture
    )
    return observation, float(np.median(brain.tissues.shading))


def observe_clean_and_noisy(row):
    """Observe a scan as it is, and with Rician noise that lowers its SNR by SNR_DROP."""
    volume = load_nifti(Path(row["path"]))
    traits = Traits(post_contrast=False, child=False)
    found = FoundBrain(volume=volume, alignment=align_template(volume), traits=traits)
    clean, white_matter_signal = measure_observation(found)
    noise_sigma = (
        clean.values["noise"] / 100 * white_matter_signal * np.sqrt((1 - SNR_DROP) ** -2 - 1)
    )
    real, imaginary = np.random.default_rng(0).normal(0, noise_sigma, (2, *volume.voxels.shape))
    voxels = np.hypot(volume.voxels + real, imaginary) * (volume.voxels > 0)
    noisy = replace(volume, voxels=voxels.astype(np.float32))
    return clean, measure_observation(
        FoundBrain(volume=noisy, alignment=align_template(noisy), traits=traits)
    )[0]


def list_drifts(enrollment, fitted, observations):
    """Yield, after each of `observations`, the names of the measurements that have drifted."""
    history = []
    for observation in observations:
        distance = {
            SIGNATURE_DISTANCE.name: enrollment.texture_model.compute_distance(
                np.array(observation.texture)
            )
        }
        history.append(observation.model_copy(update={"values": observation.values | distance}))
        p = SETTINGS.analysis.drift_p
        drifts = detect_drift(
            enrollment.charts, History(in_baseline=fitted, since=history), p, CATALOG
        )
        yield [drift.measurement for drift in drifts]


def print_row(name, pairs, size):
    """In each draw the baseline, the steady scans and the noisy ones are of different people."""
    clean_flags, onset_count, delays, attributed_count = [], 0, [], 0
    for seed in range(DRAW_COUNT):
        rng = np.random.default_rng(seed)
        order = [pairs[i] for i in rng.permutation(len(pairs))]
        fitted, remaining = [clean for clean, _ in order[:size]], order[size:]
        enrollment = fit_scanner_baseline(fitted)
        flags = list(map(bool, list_drifts(enrollment, fitted, [clean for clean, _ in remaining])))
        clean_flags += flags
        onset_count += np.sum(np.diff([0, *flags]) == 1)
        start = rng.integers(len(remaining) - MAX_DELAY_SCANS + 1)
        scans = [
            pair[int(n >= start)] for n, pair in enumerate(remaining[: start + MAX_DELAY_SCANS])
        ]
        after = list(list_drifts(enrollment, fitted, scans))[start:]
        delays.append(next((n for n, drifted in enumerate(after, 1) if drifted), np.inf))
        attributed_count += any({"noise", "snr"} & set(drifted) for drifted in after)
    detection_rate = np.mean(np.isfinite(delays))
    print(
        f"| {name} ({len(pairs)}) | {size} | {detection_rate:.1%} | "
        f"{attributed_count / DRAW_COUNT:.1%} | {np.median(delays):g} | "
        f"{sum(clean_flags)} of {len(clean_flags)} | {onset_count} |",
        flush=True,
    )


def print_table(rows, pairs):
    print("| Scanner | Baseline | Caught within 10 | As noise or SNR | Median scans ", end="")
    print("| Steady scans flagged | Runs of them |")
    groups = {
        "IXI-HH, stripped": ("IXI-HH", "True"),
        "IXI-HH, whole heads": ("IXI-HH", "False"),
    }
    for name, expected in groups.items():
        pairs_by_subject = {
            row["subject"]: pair
            for row, pair in zip(rows, pairs, strict=True)
            if (row["site"], row["skull_stripped"]) == expected
        }
        for size in (SETTINGS.baselines.min_scanner_scans, 40):
            if len(pairs_by_subject) >= size + MAX_DELAY_SCANS:
                print_row(name, list(pairs_by_subject.values()), size)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--split", choices=["train", "all"], default="all")
    split = parser.parse_args().split
    rows = [r for r in filter(is_healthy_t1, list_brain_scans()) if split in ("all", r["split"])]
    with WorkerPool(get_worker_count(SETTINGS), 600) as pool:
        print_table(rows, list(pool.map(observe_clean_and_noisy, rows)))


if __name__ == "__main__":
    main()
