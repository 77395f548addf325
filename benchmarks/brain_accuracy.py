"""How well brains are stripped, and how often healthy ones and lesions are flagged.

    python -m benchmarks.brain_accuracy [--split train]

`--split train` looks at training subjects only, and is the form to use while changing the method.
"""

import argparse
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
from nibabel.affines import apply_affine

from benchmarks.corpus import get_corpus_directory, is_healthy_t1, list_brain_scans
from benchmarks.intervals import format_auroc, format_correlation, format_fraction
from scanwarden.analysis.analyzer import Match
from scanwarden.analysis.context import ScanContext
from scanwarden.analysis.mni_template import CENTER_MM, load_mni_template
from scanwarden.analysis.results import AnalyzerResult
from scanwarden.analyzers.brain.alignment import align_template
from scanwarden.analyzers.brain.enhancement import mark_enhancement
from scanwarden.analyzers.brain.head import FoundBrain, Traits, strip_brain
from scanwarden.analyzers.brain.matching import find_brain
from scanwarden.analyzers.brain.models import BRAIN_MASK
from scanwarden.analyzers.brain.outliers import score_brain
from scanwarden.analyzers.brain.training.reference import fit_brain_reference
from scanwarden.imaging.interpolation import resample_volume
from scanwarden.imaging.nifti import NiftiScan, load_nifti
from scanwarden.ml.fitting import assign_folds
from scanwarden.pipeline.models import get_worker_models
from scanwarden.pipeline.settings import load_settings
from scanwarden.schemas.report import Route
from scanwarden.workers.pool import WorkerPool, get_worker_count
from tests.support.faults import add_lesion

SETTINGS = load_settings()
LESION_FACTORS = (0.7, 1.3)


def find_brain_in_file(path):
    context = ScanContext(NiftiScan(path=str(path)), SETTINGS)
    return find_brain(context, Match(Route.BRAIN_T1, ""))


def load_shipped_reference(route=Route.BRAIN_T1):
    return get_worker_models(None).by_analyzer["brain"].references[route]


def prepare_row(row):
    """Return `row` with its stripped brain (or None), and results that need the full volume."""
    found = find_brain_in_file(row["path"])[1]
    brain = found and _strip_and_mark(found, row["contrast"])
    extra = {"brain": brain and _drop_unscored_arrays(brain)}
    if brain and is_healthy_t1(row) and row["mask"]:
        truth = load_nifti(Path(row["mask"]))
        predicted, expected = (
            resample_volume(brain.mask, truth.affine, truth.voxels.shape) > 0.5,
            truth.voxels > 0,
        )
        extra["dice"] = 2 * (predicted & expected).sum() / (predicted.sum() + expected.sum())
    if brain and row.get("needs_lesions"):
        template, rng = load_mni_template(), np.random.default_rng(list(row["subject"].encode()))
        extra["lesioned"] = []
        for factor in LESION_FACTORS:
            center = rng.choice(template.points[template.depth[template.mask] > 18])
            lesioned = add_lesion(found.volume, found.alignment.pose @ [*center, 1], factor)
            extra["lesioned"].append(prepare_volume(lesioned, row["contrast"]))
    return row | extra


def prepare_volume(volume, contrast):
    """Return the stripped brain of an adult's `volume`, or None."""
    traits = Traits(post_contrast=False, child=False)
    found = FoundBrain(volume=volume, alignment=align_template(volume), traits=traits)
    brain = _strip_and_mark(found, contrast)
    return brain and _drop_unscored_arrays(brain)


def _strip_and_mark(found, contrast):
    brain = strip_brain(found, get_worker_models(None).by_analyzer["brain"].networks[BRAIN_MASK])
    return brain and mark_enhancement(brain, Route(f"brain-{contrast.lower()}"))


def _drop_unscored_arrays(brain):
    """Return `brain` without the arrays that scoring does not use, to save memory."""
    alignment = replace(brain.found.alignment, coarse=None, flat=None)
    found = FoundBrain(volume=None, alignment=alignment, traits=brain.found.traits)
    return replace(brain, found=found, mask=None, tissues=None)


def score_outlier(brain, reference):
    """Return the score's values, `flagged` and `peak` (scan coordinates), or None if unscored."""
    score = brain and score_brain(brain, reference, SETTINGS.analysis.outlier_p)
    if not score or isinstance(score.values["outlier_p"], str):
        return None
    peak = brain.found.alignment.pose @ [*(score.deviation.peaks[0].mni - CENTER_MM), 1]
    return {**score.values, "flagged": bool(score.findings), "peak": peak}


def get_outlier_scores(results, *, is_abnormal):
    """Return the outlier scores. An unscored scan gets the worst score for its class."""
    return [item["outlier_score"] if item else (-1e6 if is_abnormal else 1e6) for item in results]


def list_false_positives(results):
    return [not item or item["flagged"] for item in results]


def list_detections(results):
    return [bool(item and item["flagged"]) for item in results]


def is_peak_near_lesion(row, item):
    lesion = load_nifti(Path(row["mask"]))
    points = apply_affine(lesion.affine, np.argwhere(lesion.voxels > 0))
    return bool(item) and np.linalg.norm(points - item["peak"], axis=1).min() <= 10


def print_row(name, reference, healthy, gliomas):
    normal, abnormal = (
        [score_outlier(row["brain"], reference) for row in rows] for rows in (healthy, gliomas)
    )
    near = [
        is_peak_near_lesion(row, item)
        for row, item in zip(gliomas, abnormal, strict=True)
        if row["mask"]
    ]
    auroc_text = format_auroc(
        (
            get_outlier_scores(normal, is_abnormal=False),
            get_outlier_scores(abnormal, is_abnormal=True),
        )
    )
    rates = " | ".join(
        map(format_fraction, (list_false_positives(normal), list_detections(abnormal)))
    )
    print(f"| {name} | {rates} | {auroc_text} | {format_fraction(near)} |")
    return normal


def fit_reference_on_rows(rows, route=Route.BRAIN_T1):
    folds = assign_folds([row["subject"] for row in rows], [row["site"] for row in rows])
    reference, _ = fit_brain_reference(route, [row["brain"].head for row in rows], folds)
    return reference


def sample_contaminated_cohort(rows):
    """Return the training gliomas and nine times as many healthy scans, without sites."""
    t1 = [r for r in rows if (r["split"], r["contrast"]) == ("train", "T1") and r["brain"]]
    abnormal, normal = (
        [row for row in t1 if row["status"] == kind] for kind in ("glioma", "healthy")
    )
    indices = np.random.default_rng(0).permutation(len(normal))[: 9 * len(abnormal)]
    return [row | {"site": None} for row in (*abnormal, *(normal[i] for i in indices))]


def print_lesion_results(results):
    """Print detection rates from `results`: leave-one-site-out scores by lesion factor."""
    normal = get_outlier_scores(results["healthy"], is_abnormal=False)
    for factor in LESION_FACTORS:
        abnormal = results[factor]
        auroc_text = format_auroc((normal, get_outlier_scores(abnormal, is_abnormal=True)))
        flagged = format_fraction(list_detections(abnormal))
        print(f"Planted 20 mL, signal x {factor}: AUROC {auroc_text}, flagged {flagged}")


def print_rescans(rows, reference):
    by_subject = defaultdict(list)
    for row in rows:
        by_subject[row["subject"]].append(score_outlier(row["brain"], reference))
    pairs = [pair for pair in by_subject.values() if len(pair) == 2 and all(pair)]
    for name in ("outlier_score", "rena_mse"):
        first, second = ([pair[i][name] for pair in pairs] for i in (0, 1))
        print(f"{len(pairs)} OASIS rescans, {name}: r {format_correlation(first, second)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--split", choices=["train", "test"], default="test")
    split = parser.parse_args().split
    rows = [
        row | {"needs_lesions": row["split"] == split and is_healthy_t1(row)}
        for row in list_brain_scans()
        if split == "test" or row["split"] == "train"
    ]
    cardiac_paths = sorted(get_corpus_directory().glob("cardiac/acdc/**/*_frame01.nii.gz"))[
        split == "test" :: 2
    ]
    with WorkerPool(get_worker_count(SETTINGS), 600) as pool:
        rows = list(pool.map(prepare_row, rows))
        is_misdetected = [
            isinstance(result, AnalyzerResult)
            for result, _ in pool.map(find_brain_in_file, cardiac_paths)
        ]
    selected = [row for row in rows if row["split"] == split]
    print(
        "Brains found and stripped:", format_fraction(row["brain"] is not None for row in selected)
    )
    print("Chests taken for brains:", format_fraction(is_misdetected))
    dice = [row.get("dice", 0) for row in selected if is_healthy_t1(row) and row["mask"]]
    print(f"Mask Dice of {len(dice)} heads: mean {np.mean(dice):.3f}, lowest {min(dice):.3f}")

    shipped, healthy = load_shipped_reference(), list(filter(is_healthy_t1, rows))
    gliomas = [row for row in selected if (row["contrast"], row["status"]) == ("T1", "glioma")]
    print("| Reference; healthy scans | Healthy flagged | Gliomas flagged | AUROC | Peak near |")
    if split == "test":
        print_row("Shipped; held-out subjects", shipped, filter(is_healthy_t1, selected), gliomas)
        contaminated = fit_reference_on_rows(sample_contaminated_cohort(rows))
        print_row(
            "A tenth gliomas; the same", contaminated, filter(is_healthy_t1, selected), gliomas
        )
    pooled, lesion_results = [], defaultdict(list)
    for site in sorted({row["site"] for row in healthy}):
        others = [r for r in healthy if r["site"] != site and r["split"] == "train" and r["brain"]]
        reference = fit_reference_on_rows(others)
        held_out = [row for row in healthy if row["site"] == site]
        normal = print_row(f"Fitted without {site}; all of {site}", reference, held_out, gliomas)
        pooled += normal
        for row, item in zip(held_out, normal, strict=True):
            if "lesioned" in row:
                lesion_results["healthy"].append(item)
                for factor, brain in zip(LESION_FACTORS, row["lesioned"], strict=True):
                    lesion_results[factor].append(score_outlier(brain, reference))
        if site == "OASIS":
            rescans = held_out, reference
    print(
        "Healthy flagged with their site left out:", format_fraction(list_false_positives(pooled))
    )
    print(
        f"The same, of {split} subjects alone:",
        format_fraction(list_false_positives(lesion_results["healthy"])),
    )
    print_lesion_results(lesion_results)
    print_rescans(*rescans)


if __name__ == "__main__":
    main()
