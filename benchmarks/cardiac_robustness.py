"""Segmentation of synthetically corrupted ACDC patients, and how many wrong EFs are withheld.

python -m benchmarks.cardiac_robustness [--split tune] [--models D]
"""

from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.cardiac_accuracy import (
    SETTINGS,
    compute_structure_dice,
    measure_expert_labels,
    parse_patient_options,
)
from benchmarks.cardiac_corruptions import CORRUPTIONS, SEVERITIES, corrupt_cine
from benchmarks.intervals import format_fraction, format_mean
from scanwarden.analysis.results import Skipped
from scanwarden.inputs.acdc import read_patient
from scanwarden.pipeline.models import get_worker_models
from scanwarden.schemas.cardiac_labels import LV
from scanwarden.workers.pool import WorkerPool, get_worker_count
from tests.support import hearts

LARGE_EF_ERROR = 10


class Outcome(NamedTuple):
    dice: tuple = (0, 0, 0)
    ef_error: float = np.inf  # of the contours, whether or not the EF is reported
    is_plausible: bool = False
    is_reported: bool = False


def evaluate_corruption(directory, severity, row, corruption):
    patient = read_patient(Path(row["path"]))
    cine, (truth, true_values) = patient.load(), measure_expert_labels(patient)
    corrupted = corrupt_cine(cine, corruption, severity)
    result = hearts.analyze_cine(corrupted, get_worker_models(directory), SETTINGS)
    if isinstance(result, Skipped):
        return Outcome()
    labels = hearts.uncrop_labels(result.artifacts["figure"].content.heart)
    esv, edv = sorted(np.count_nonzero(labels == LV, axis=(1, 2, 3)))
    values = hearts.get_measurement_values(result)
    return Outcome(
        dice=tuple(compute_structure_dice(labels, truth).values()),
        ef_error=abs(100 * (1 - esv / max(edv, 1)) - true_values["lv_ef"]),
        is_plausible=values["contour_uncertainty"] is not None,
        is_reported=values["lv_ef"] is not None,
    )


def print_outcomes(name, outcomes):
    dice = np.mean([outcome.dice for outcome in outcomes], axis=0)
    reported_errors = [outcome.ef_error for outcome in outcomes if outcome.is_reported]
    wrong = [outcome for outcome in outcomes if outcome.ef_error > LARGE_EF_ERROR]
    print(f"{name}: Dice {dice.round(3)}; error of a reported EF {format_mean(reported_errors, 1)}")
    print(f"  withheld: {format_fraction(not outcome.is_reported for outcome in outcomes)}")
    if wrong:
        print(
            f"  off by over {LARGE_EF_ERROR} points and withheld: "
            f"{format_fraction(not outcome.is_reported for outcome in wrong)}; "
            f"as implausible: {sum(not outcome.is_plausible for outcome in wrong)}"
        )


def main():
    options, rows = parse_patient_options(__doc__)
    cases = list(zip(*((row, f) for row in rows for f in CORRUPTIONS), strict=True))
    with WorkerPool(get_worker_count(SETTINGS), 600) as pool:
        for name, severity in SEVERITIES.items():
            evaluate = partial(evaluate_corruption, options.models, severity)
            print_outcomes(name, list(pool.map(evaluate, *cases)))


if __name__ == "__main__":
    main()
