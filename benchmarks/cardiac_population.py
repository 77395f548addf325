"""The outlier score and the pattern, cross-validated on all 100 ACDC patients.

    python -m benchmarks.cardiac_population FOLDER [--split tune]

No patient is segmented by a network that trained on them. The test patients get the shipped one.
The other 80 are cut into four folds, and each gets a network that is trained briefly on the other
three, and kept in FOLDER. `--split tune` uses those 80 alone.
"""

import argparse
import csv
from pathlib import Path

import numpy as np

from benchmarks import intervals
from benchmarks.cardiac_accuracy import (
    SETTINGS,
    detect_simulated_faults,
    get_finding_topics,
    measure_expert_labels,
)
from benchmarks.corpus import list_cardiac_patients
from scanwarden.analyzers.cardiac.models import load_cardiac_models
from scanwarden.analyzers.cardiac.pattern import NORMAL_GROUP
from scanwarden.analyzers.cardiac.reference import CardiacReference
from scanwarden.analyzers.cardiac.training.population import (
    fit_heart_marginals,
    fit_pattern_classifier,
)
from scanwarden.inputs.acdc import read_patient
from scanwarden.ml.model_store import ModelStore
from scanwarden.pipeline.models import get_worker_models
from scanwarden.schemas.cardiac_labels import CARDIAC_SEGMENTATION
from scanwarden.workers.pool import WorkerPool, get_worker_count
from tests.support import hearts
from tests.support.service import run_cli

N_FOLDS, STEPS = 4, 1000
NO_BSA = dict.fromkeys(("bsa", "rv_edv_index", "lv_esv_index"), "left out")


def assign_networks(directory):
    """Return each patient with a models directory not trained on them, training it if absent."""
    others = [row for row in list_cardiac_patients() if row["split"] != "test"]
    for number, row in enumerate(others):
        row["models"] = directory / str(number % N_FOLDS)
    for models in dict.fromkeys(row["models"] for row in others):
        if not (models / CARDIAC_SEGMENTATION).exists():
            models.mkdir(parents=True, exist_ok=True)
            with (table := models / "train.csv").open("w") as file:
                paths = [[row["path"]] for row in others if row["models"] != models]
                csv.writer(file).writerows([["path"], *paths])
            options = ("--out", models, f"--steps={STEPS}")
            run_cli("train", CARDIAC_SEGMENTATION, table, *options, timeout=None).check_returncode()
    return others + [
        row | {"models": None} for row in list_cardiac_patients() if row["split"] == "test"
    ]


def measure_patient(row):
    models, patient = get_worker_models(row["models"]), read_patient(Path(row["path"]))
    result = hearts.analyze_cine(patient.load(), models, SETTINGS, patient.body)
    measured = result.artifacts["figure"].content.measured
    return row | {
        "group": patient.group,
        "values": measured and measured.values,
        "true_shape": measure_expert_labels(patient)[1],
        "topics": get_finding_topics(result),
        "detections": detect_simulated_faults(patient.load(), models),
    }


def predict_leave_one_out(cohort, groups, missing_values):
    """Yield each heart's group and comparison, from models fitted on all the other hearts."""
    for index, heart in enumerate(cohort):
        others = [i for i in range(len(cohort)) if i != index]
        classifier = fit_pattern_classifier(
            [cohort[i] for i in others], [groups[i] for i in others]
        )
        normals = [cohort[i] for i in others if groups[i] == NORMAL_GROUP]
        marginals = fit_heart_marginals(normals, np.arange(len(normals)) % 10)
        reference = CardiacReference(marginals=marginals, has_children=False)
        yield (
            classifier.predict_group(heart | missing_values),
            reference.compare(heart | missing_values),
        )


def print_row(name, groups, results):
    accuracy = intervals.format_fraction(
        predicted == group for group, (predicted, _) in zip(groups, results, strict=True)
    )
    classes = [
        [
            result
            for group, (_, result) in zip(groups, results, strict=True)
            if (group == NORMAL_GROUP) == is_normal
        ]
        for is_normal in (True, False)
    ]
    auroc = intervals.format_auroc([[result.score for result in members] for members in classes])
    normal, abnormal = (
        intervals.format_fraction(r.rarity.is_outlier(SETTINGS.analysis.outlier_p) for r in members)
        for members in classes
    )
    print(f"| {name} | {accuracy} | {auroc} | {normal} | {abnormal} |", flush=True)


def print_population(rows):
    print("| Features | Pattern right | Outlier AUROC | Normal flagged | Others flagged |")
    groups, cohort = ([row[key] for row in rows] for key in ("group", "values"))
    from_masks = [row["values"] | row["true_shape"] for row in rows]
    for name, features, missing_values in (
        ("From our segmentation", cohort, {}),
        ("The same without BSA", cohort, NO_BSA),
        ("Shape from the true masks", from_masks, {}),
    ):
        print_row(name, groups, list(predict_leave_one_out(features, groups, missing_values)))
    if tested := [row for row in rows if row["split"] == "test"]:
        models = load_cardiac_models(ModelStore())
        results = [
            (models.pattern.content.predict_group(v), models.reference.content.compare(v))
            for v in (row["values"] for row in tested)
        ]
        print_row("Test patients, all models as shipped", [r["group"] for r in tested], results)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", metavar="folder", type=Path)
    parser.add_argument("--split", default="test")
    options = parser.parse_args()
    rows = [r for r in assign_networks(options.directory) if r["models"] or options.split == "test"]
    with WorkerPool(get_worker_count(SETTINGS), 600) as pool:
        rows = list(pool.map(measure_patient, rows))
    for topic in sorted({"coverage", "segmentation"}.union(*(row["topics"] for row in rows))):
        flagged = intervals.format_fraction(topic in row["topics"] for row in rows)
        print(f"| As acquired: {topic} | {flagged} |")
    for name in rows[0]["detections"]:
        flagged = intervals.format_fraction(row["detections"][name] for row in rows)
        print(f"| Flagged with {name} | {flagged} |")
    print_population([row for row in rows if row["values"]])


if __name__ == "__main__":
    main()
