"""How often a T1's deviation map peaks inside the tumour, with and without mass effect attenuated.

    python -m benchmarks.brain_peaks [--split train]

A faint glioma is a real one whose darkening is scaled down, and whose mass effect is kept.
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.brain_accuracy import SETTINGS, load_shipped_reference, prepare_row
from benchmarks.corpus import is_healthy_t1, list_brain_scans
from benchmarks.intervals import format_fraction
from scanwarden.analysis.mni_template import VOXEL_MM, load_mni_template
from scanwarden.analyzers.brain.deviation import get_cell_mask
from scanwarden.analyzers.brain.mass_effect import attenuate_mass_effect
from scanwarden.analyzers.brain.rena import compute_parcel_means
from scanwarden.imaging.interpolation import interpolate_volume
from scanwarden.imaging.nifti import load_nifti
from scanwarden.imaging.resampling import downsample_volume
from scanwarden.imaging.volume import Volume
from scanwarden.workers.pool import WorkerPool, get_worker_count
from tests.support.tumours import add_tumour

CONTRAST_FACTORS = (1, 0.7, 0.5)


def compute_parcels(voxels, reference):
    standardized = reference.parameters.scoring.standardize_voxels(voxels)
    return compute_parcel_means(standardized, reference.norms.labels)


def check_peaks(parcels, is_tumour, reference):
    """Return whether the plain and the attenuated map peak in a cell that is mostly tumour."""
    template = load_mni_template()
    grid = np.zeros(template.mask.shape, dtype=np.float32)
    grid[template.mask] = is_tumour
    fractions = downsample_volume(Volume(voxels=grid, affine=template.affine), 2 * VOXEL_MM)
    plain = reference.norms.compute_deviation(parcels, reference.parameters.scoring)
    maps = plain, attenuate_mass_effect(plain, parcels, reference)
    return [fractions.voxels[get_cell_mask()][np.abs(values).argmax()] > 0.5 for values in maps]


def check_glioma(row, factor, reference):
    """Run `check_peaks` on the glioma of `row`, with its darkening scaled by `factor`."""
    brain, norms = row["brain"], reference.norms
    mask, points = load_nifti(Path(row["mask"])), load_mni_template().points
    is_tumour = interpolate_volume(mask, brain.found.alignment.pose, points) > 0.5
    parcels = compute_parcels(brain.head.voxels, reference)
    darkening = np.nan_to_num(np.maximum(norms.mean - parcels, 0))
    parcels += (1 - factor) * darkening * compute_parcel_means(is_tumour, norms.labels)
    return check_peaks(parcels, is_tumour, reference)


def check_synthetic_tumour(row, reference):
    rng = np.random.default_rng(list(Path(row["path"]).name.encode()))
    voxels, is_tumour = add_tumour(row["brain"].head.voxels, rng)
    return check_peaks(compute_parcels(voxels, reference), is_tumour, reference)


def print_row(name, results):
    print(f"| {name} | {' | '.join(map(format_fraction, zip(*results, strict=True)))} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--split", choices=["train", "test"], default="test")
    split = parser.parse_args().split
    rows = [row for row in list_brain_scans() if (row["split"], row["contrast"]) == (split, "T1")]
    with WorkerPool(get_worker_count(SETTINGS), 600) as pool:
        rows = list(
            pool.map(prepare_row, [r for r in rows if r["status"] in ("healthy", "glioma")])
        )
    gliomas = [row for row in rows if row["status"] == "glioma" and row["mask"]]
    reference = load_shipped_reference()
    print("| Tumours | Plain map | Mass effect attenuated |")
    for factor in CONTRAST_FACTORS:
        results = [check_glioma(row, factor, reference) for row in gliomas]
        print_row(f"Gliomas, contrast x {factor}", results)
    healthy = filter(is_healthy_t1, rows)
    print_row("Synthetic", [check_synthetic_tumour(row, reference) for row in healthy])


if __name__ == "__main__":
    main()
