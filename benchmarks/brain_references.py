"""Fits the shipped T2 and FLAIR references to the training subjects, with gliomas masked.

python -m benchmarks.brain_references models
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import ndimage

from benchmarks.brain_accuracy import SETTINGS, fit_reference_on_rows, prepare_row
from benchmarks.corpus import list_brain_scans, list_clinical_brain_scans
from scanwarden.analysis.mni_template import VOXEL_MM, load_mni_template
from scanwarden.imaging.interpolation import interpolate_volume
from scanwarden.imaging.nifti import load_nifti
from scanwarden.schemas.report import Route
from scanwarden.workers.pool import WorkerPool, get_worker_count

ROUTES = {"T2": Route.BRAIN_T2, "FLAIR": Route.BRAIN_FLAIR}
LESION_MARGIN_MM = 10
# The template explains too little of its outline.
EXCLUDED_SCAN = ("toshiba-ms13", "T2")


def list_t2_and_flair_scans():
    rows = (*list_brain_scans(), *list_clinical_brain_scans())
    return [row for row in rows if row["contrast"] in ROUTES]


def find_lesion_voxels(row):
    """Return a mask (n_voxels,) of the template voxels in or near the glioma of `row`."""
    template, pose = load_mni_template(), row["brain"].found.alignment.pose
    is_outside = np.ones_like(template.mask)
    lesion = interpolate_volume(load_nifti(Path(row["mask"])), pose, template.points)
    is_outside[template.mask] = ~(lesion > 0.3)
    return ndimage.distance_transform_edt(is_outside, VOXEL_MM)[template.mask] < LESION_MARGIN_MM


def replace_voxels(row, voxels):
    brain = row["brain"]
    return row | {"brain": replace(brain, head=replace(brain.head, voxels=voxels))}


def mask_lesion(row):
    """Return `row` without the voxels of its glioma, if it has one."""
    if not row["mask"]:
        return row
    return replace_voxels(row, np.where(find_lesion_voxels(row), np.nan, row["brain"].head.voxels))


def fit_masked_reference(contrast, rows):
    """Fit on the training `rows` of `contrast`, except gliomas that have no lesion mask."""
    cohort = [
        mask_lesion(row)
        for row in rows
        if (row["contrast"], row["split"]) == (contrast, "train")
        and row["brain"]
        and (row["subject"], contrast) != EXCLUDED_SCAN
        and (row["mask"] or row["status"] != "glioma")
    ]
    return fit_reference_on_rows(cohort, ROUTES[contrast])


def main():
    rows = [row for row in list_t2_and_flair_scans() if row["split"] == "train"]
    with WorkerPool(get_worker_count(SETTINGS), 600) as pool:
        rows = list(pool.map(prepare_row, rows))
    for contrast, route in ROUTES.items():
        fit_masked_reference(contrast, rows).save(Path(sys.argv[1], route))


if __name__ == "__main__":
    main()
