"""How often the T2 and FLAIR references flag gliomas, and scans without one.

    python -m benchmarks.brain_t2_flair [--split train]

All gliomas come from BraTS, so the controls are BraTS scans without their lesion, and scans of
other sites with a synthetic one. An unscored scan counts as a miss.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.brain_accuracy import (
    SETTINGS,
    get_outlier_scores,
    is_peak_near_lesion,
    list_detections,
    load_shipped_reference,
    prepare_row,
    prepare_volume,
    score_outlier,
)
from benchmarks.brain_references import (
    ROUTES,
    find_lesion_voxels,
    fit_masked_reference,
    list_t2_and_flair_scans,
    mask_lesion,
    replace_voxels,
)
from benchmarks.intervals import format_auroc, format_fraction
from scanwarden.analysis.mni_template import compute_mirror_indices, load_mni_template
from scanwarden.imaging.nifti import load_nifti
from scanwarden.workers.pool import WorkerPool, get_worker_count
from tests.support.faults import add_lesion, thicken_slices

LESION_FACTOR = 1.5


def prepare_variants(row, split):
    """Return `row` with its brain, and with a simulated variant if it is in `split`."""
    row = prepare_row(row)
    if row["split"] != split or not row["brain"]:
        return row
    volume, template = load_nifti(Path(row["path"])), load_mni_template()
    if row["status"] == "glioma":
        variant = thicken_slices(volume)
    else:
        rng = np.random.default_rng(list(row["subject"].encode()))
        center = rng.choice(template.points[template.depth[template.mask] > 18])
        variant = add_lesion(
            volume, row["brain"].found.alignment.pose @ [*center, 1], LESION_FACTOR
        )
    return row | {"variant": row | {"brain": prepare_volume(variant, row["contrast"])}}


def mirror_lesion_free_hemisphere(row):
    """Replace the hemisphere with more of the glioma by the other's mirror image."""
    template, lesion = load_mni_template(), find_lesion_voxels(row)
    voxels = np.where(lesion, np.nan, row["brain"].head.voxels)
    is_affected = template.points[:, 0] * template.points[lesion, 0].mean() > 0
    mirrored = voxels[compute_mirror_indices(template.mask)]
    return replace_voxels(row, np.where(is_affected, mirrored, voxels))


def score_rows(rows, reference):
    return [score_outlier(row["brain"], reference) for row in rows]


def print_flagged(name, results):
    unscored = sum(item is None for item in results)
    print(f"  {name}: {format_fraction(list_detections(results))}; {unscored} unscored")


def print_shipped(rows, reference):
    gliomas = [row for row in rows if row["status"] == "glioma"]
    others = [row for row in rows if row["status"] != "glioma"]
    with_mask = [row for row in gliomas if row["mask"]]
    thick = [row["variant"] for row in with_mask]
    groups = {
        "Gliomas": gliomas,
        "Gliomas in 6 mm slices": thick,
        "No glioma": others,
        "Gliomas masked": map(mask_lesion, with_mask),
        "Gliomas masked, in 6 mm slices": [mask_lesion(row) for row in thick if row["brain"]],
        "Lesion-free hemispheres, mirrored": map(mirror_lesion_free_hemisphere, with_mask),
        "No glioma, synthetic lesion": [row["variant"] for row in others if row["brain"]],
    }
    results = {name: score_rows(group, reference) for name, group in groups.items()}
    for name, items in results.items():
        print_flagged(name, items)
    negatives = get_outlier_scores(
        results["No glioma"] + results["Gliomas masked"], is_abnormal=False
    )
    positives = get_outlier_scores(results["Gliomas"], is_abnormal=True)
    print("  AUROC against no glioma and gliomas masked:", format_auroc((negatives, positives)))
    is_near = map(is_peak_near_lesion, with_mask, score_rows(with_mask, reference), strict=True)
    print("  Peak within 10 mm of the glioma:", format_fraction(is_near))


def print_sites_left_out(contrast, rows):
    for site in sorted({row["site"] for row in rows if row["split"] == "train"}):
        reference = fit_masked_reference(contrast, [row for row in rows if row["site"] != site])
        # The other sites may lack thick slices, which would leave this one unscored.
        parameters = reference.parameters.model_copy(update={"coarsest_voxel_mm": np.inf})
        reference = replace(reference, parameters=parameters)
        tested = [row for row in rows if row["site"] == site]
        print_flagged(f"Fitted without {site}; all of {site}", score_rows(tested, reference))
        if masked := [mask_lesion(row) for row in tested if row["mask"] and row["brain"]]:
            print_flagged("The same, gliomas masked", score_rows(masked, reference))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--split", choices=["train", "test"], default="test")
    split = parser.parse_args().split
    rows = [row for row in list_t2_and_flair_scans() if split == "test" or row["split"] == "train"]
    with WorkerPool(get_worker_count(SETTINGS), 600) as pool:
        rows = list(pool.map(prepare_variants, rows, [split] * len(rows)))
    for contrast, route in ROUTES.items():
        print(contrast)
        selected = [row for row in rows if row["contrast"] == contrast]
        print_shipped([r for r in selected if r["split"] == split], load_shipped_reference(route))
        print_sites_left_out(contrast, selected)


if __name__ == "__main__":
    main()
