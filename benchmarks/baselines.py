"""How many scans a site baseline needs: fitted on a few of a site's heads, and tried on the others.

    python -m benchmarks.baselines [--split train]

Baselines are always drawn from training subjects. `--split train` tries IXI's on the other training
subjects, and is the form to use while changing the method.
"""

import argparse
from collections import defaultdict

import numpy as np

from benchmarks.brain_accuracy import (
    LESION_FACTORS,
    SETTINGS,
    fit_reference_on_rows,
    list_detections,
    list_false_positives,
    load_shipped_reference,
    prepare_row,
    score_outlier,
)
from benchmarks.corpus import is_healthy_t1, list_brain_scans
from benchmarks.intervals import format_subject_rate
from scanwarden.workers.pool import WorkerPool, get_worker_count

# The number of draws by site and baseline size.
DRAW_COUNTS = {("IXI-HH", 20): 5, ("IXI-HH", 30): 10, ("IXI-HH", 60): 5, ("OASIS", 20): 5}
COLUMNS = ("Healthy", "p < 0.05", *(f"Lesions x {factor}" for factor in LESION_FACTORS), "Gliomas")


def list_outcomes(reference, healthy, gliomas):
    """Return a list of (subject, is flagged) for each of `COLUMNS`."""
    subjects = [row["subject"] for row in healthy]
    results = [score_outlier(row["brain"], reference) for row in healthy]
    is_rare = [not item or item["outlier_p"] < 0.05 for item in results]
    abnormal_groups = [
        [row | {"brain": row["lesioned"][index]} for row in healthy if "lesioned" in row]
        for index in range(len(LESION_FACTORS))
    ]
    return [
        list(zip(subjects, list_false_positives(results), strict=True)),
        list(zip(subjects, is_rare, strict=True)),
        *(_list_detections_by_subject(rows, reference) for rows in (*abnormal_groups, gliomas)),
    ]


def _list_detections_by_subject(rows, reference):
    is_flagged = list_detections(score_outlier(row["brain"], reference) for row in rows)
    return list(zip((row["subject"] for row in rows), is_flagged, strict=True))


def print_row(name, draws):
    """Print the rates of `draws`, each from `list_outcomes`, and the flagged healthy subjects."""
    columns = [[pair for draw in column for pair in draw] for column in zip(*draws, strict=True)]
    print(f"| {name} | {' | '.join(map(format_subject_rate, columns))} |")
    flags_by_subject = defaultdict(list)
    for subject, is_flagged in columns[0]:
        flags_by_subject[subject].append(is_flagged)
    counts = [f"{key} {sum(x)} of {len(x)}" for key, x in flags_by_subject.items() if any(x)]
    summary = f"{len(columns[0])} tests of {len(flags_by_subject)} subjects"
    print(f"  Flagged in {summary}:", ", ".join(counts), flush=True)


def draw_baseline(rows, size, seed):
    """Return one scan each of `size` random training subjects, and the other subjects' `rows`."""
    training = list({row["subject"]: row for row in rows if row["split"] == "train"}.values())
    sample = [training[i] for i in np.random.default_rng(seed).permutation(len(training))[:size]]
    subjects = {row["subject"] for row in sample}
    return sample, [row for row in rows if row["subject"] not in subjects]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--split", choices=["train", "test"], default="test")
    split = parser.parse_args().split
    draw_counts = {k: n for k, n in DRAW_COUNTS.items() if split == "test" or k[0] != "OASIS"}
    sites = {site for site, _ in draw_counts} | {"BraTS"}
    rows = [
        row | {"needs_lesions": row["split"] == split and is_healthy_t1(row)}
        for row in list_brain_scans()
        if row["contrast"] == "T1" and row["site"] in sites and row["split"] in (split, "train")
    ]
    with WorkerPool(get_worker_count(SETTINGS), 600) as pool:
        rows = list(pool.map(prepare_row, rows))
    gliomas = [row for row in rows if (row["status"], row["split"]) == ("glioma", split)]
    print(f"| Reference | {' | '.join(COLUMNS)} |")
    tested = [row for row in rows if row["needs_lesions"] and row["site"] == "IXI-HH"]
    print_row("Shipped", [list_outcomes(load_shipped_reference(), tested, gliomas)])
    for (site, size), count in draw_counts.items():
        site_rows = [row for row in rows if row["site"] == site]
        splits = (draw_baseline(site_rows, size, seed) for seed in range(count))
        draws = [list_outcomes(fit_reference_on_rows(a), b, gliomas) for a, b in splits]
        print_row(f"{size} of {site}", draws)


if __name__ == "__main__":
    main()
