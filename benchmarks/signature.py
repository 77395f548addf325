"""Accuracy of the scanner signature network, and detection of mislabeled scans by enrollment.

    python -m benchmarks.signature

It trains two more networks, each without half of the sites, which takes a few minutes.
"""

import tempfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.corpus import get_corpus_directory, list_all_slices, list_brain_scans
from benchmarks.intervals import format_fraction
from scanwarden.analysis.scanner import find_class_index
from scanwarden.analyzers.brain.models import SIGNATURE
from scanwarden.analyzers.brain.signature.prediction import (
    predict_class_probabilities,
    predict_scanner,
)
from scanwarden.checks.scanner_baseline import find_closer_scanner, is_texture_outlier
from scanwarden.inputs.manifest import ManifestEntry
from scanwarden.inputs.sources import ScanSource, find_entry_scans
from scanwarden.ml.mahalanobis import RegularizedGaussian
from scanwarden.pipeline.models import load_models
from scanwarden.pipeline.settings import load_settings
from scanwarden.training.networks import find_recipe, read_training_scans, run_recipe
from scanwarden.workers.pool import WorkerPool, get_worker_count

SETTINGS, RECIPE = load_settings(), find_recipe(SIGNATURE)
ENROLLED_COUNT, DRAW_COUNT = 20, 10


def build_source(row):
    field = float(row["field_t"])
    return ScanSource(
        entry=ManifestEntry(
            path=Path(row["path"]), site=row["site"], vendor=row["vendor"], field_t=field
        )
    )


def classify_scans(models, scans):
    """Return (n_scans, 3): the true class, the network's class, and the reported class or -1."""
    weights, rows = models.by_analyzer["brain"].networks[SIGNATURE], []
    for scan in scans:
        reported = predict_scanner(
            scan.midline, scan.texture, weights, models.by_analyzer["brain"].known_scanners
        )
        predicted = predict_class_probabilities(scan.midline, scan.texture, weights).argmax()
        rows.append(
            (
                scan.label,
                predicted,
                find_class_index(reported.vendor, reported.field_t) if reported else -1,
            )
        )
    return np.array(rows)


def print_accuracy(name, rows):
    truth, predicted, reported = rows.T
    is_correct = [predicted[truth == label] == label for label in np.unique(truth)]
    rng = np.random.default_rng(0)
    # Drawn from each class's posterior, which a class without errors does not collapse.
    draws = np.mean([rng.beta(r.sum() + 0.5, (~r).sum() + 0.5, 4000) for r in is_correct], axis=0)
    low, high = np.quantile(draws, [0.025, 0.975])
    accuracy = f"{np.mean([r.mean() for r in is_correct]):.1%} ({low:.0%} to {high:.0%})"
    is_wrong = (reported >= 0) & (reported != truth)
    print(
        f"| {name} | {accuracy} | {format_fraction(reported >= 0)} | {format_fraction(is_wrong)} |",
        flush=True,
    )


def train_signature_model(scans):
    with tempfile.TemporaryDirectory() as directory:
        list(run_recipe(RECIPE, scans, [], Path(directory)))
        return load_models(Path(directory))


def classify_held_out(training, held_out):
    models = train_signature_model(training)
    return [classify_scans(models, scans) for scans in held_out]


def print_enrollment(name, textures, alone=False):
    """Test every held-out scan under each scanner's name. `textures` has one array per scanner."""
    false_positive_rates, detection_rates = [], []
    for seed in range(DRAW_COUNT):
        rng = np.random.default_rng(seed)
        shuffled = [rng.permutation(scanner_textures) for scanner_textures in textures]
        gaussians = [
            RegularizedGaussian.fit(scanner_textures[:ENROLLED_COUNT])
            for scanner_textures in shuffled
        ]
        flags = defaultdict(list)
        for claimed, gaussian in enumerate(gaussians):
            others = [] if alone else gaussians[:claimed] + gaussians[claimed + 1 :]
            for source, scanner_textures in enumerate(shuffled):
                flags[source == claimed] += [
                    find_closer_scanner(x, gaussian, others) is not None
                    or is_texture_outlier(x, gaussian)
                    for x in scanner_textures[ENROLLED_COUNT:]
                ]
        false_positive_rates.append(np.mean(flags[True]))
        detection_rates.append(np.mean(flags[False]))
    cells = (
        f"{np.mean(x):.1%} ({min(x):.1%} to {max(x):.1%})"
        for x in (detection_rates, false_positive_rates)
    )
    print(f"| {name} | {len(flags[True])} | {' | '.join(cells)} |", flush=True)


def main():
    rows, shipped = list_all_slices(), load_models(None)
    heads = [
        r for r in list_brain_scans() if r["contrast"] == "T1" and r["skull_stripped"] == "False"
    ]
    heads = [
        r for r in heads if r["field_t"] and find_class_index(r["vendor"], float(r["field_t"]))
    ]
    with WorkerPool(get_worker_count(SETTINGS), 1800) as pool:
        series = find_entry_scans(ManifestEntry(path=get_corpus_directory() / "dicom"), None, pool)
        sources = [*map(build_source, heads), *(s for s in series if "_t1-" in s.path)]
        volumes = list(filter(None, read_training_scans(RECIPE, sources, SETTINGS, pool)))
        scans = list(read_training_scans(RECIPE, list(map(build_source, rows)), SETTINGS, pool))

        def select_scans(**expected):
            return [s for s, r in zip(scans, rows, strict=True) if expected.items() <= r.items()]

        print("| Tested | Balanced accuracy | Offered | Offered and wrong |")
        for dataset in ("ABIDE", "IXI", "OASIS"):
            print_accuracy(
                dataset,
                classify_scans(shipped, select_scans(dataset=dataset, subject_split="test")),
            )
        print_accuracy("Whole heads, as NIfTI", classify_scans(shipped, volumes[: len(heads)]))
        print_accuracy("Whole heads, as DICOM", classify_scans(shipped, volumes[len(heads) :]))
        halves = [select_scans(dataset="ABIDE", split=split) for split in ("train", "test")]
        others = [select_scans(dataset=dataset) for dataset in ("IXI", "OASIS")]
        training = [half + other for half, other in zip(halves, others, strict=True)]
        held_out = list(zip(halves, others, strict=True))[::-1]
        (test_half, oasis), (train_half, ixi) = pool.map(classify_held_out, training, held_out)
    print_accuracy("ABIDE, sites left out", np.concatenate([test_half, train_half]))
    print_accuracy("The same, of the sites not used in development", test_half)
    print_accuracy("IXI and OASIS, left out", np.concatenate([oasis, ixi]))

    def group_textures(scans):
        sites = sorted({scan.scanner for scan in scans})
        return [np.array([s.texture for s in scans if s.scanner == site]) for site in sites]

    print("| Enrolled | Honest scans | Impostors caught | False alarms |")
    print_enrollment("ABIDE's 17 sites", group_textures(select_scans(dataset="ABIDE")))
    print_enrollment("The 8 not used in development", group_textures(halves[1]))
    print_enrollment("The 8, each on its own", group_textures(halves[1]), alone=True)
    print_enrollment("IXI's 3 sites", group_textures(others[0]))
    relabeled = [replace(s, scanner=str(n % 3)) for n, s in enumerate(select_scans(site="OASIS"))]
    print_enrollment("One scanner under three names", group_textures(relabeled))


if __name__ == "__main__":
    main()
