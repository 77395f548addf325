"""Segmentation, flow and acquisition findings on held-out ACDC patients, and on the GE cines.

    python -m benchmarks.cardiac_accuracy [--split tune] [--models D]

`--split tune` leaves the test patients and the GE contours unseen.
"""

import argparse
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw

from benchmarks import intervals
from benchmarks.corpus import get_corpus_directory, list_cardiac_patients
from scanwarden.analysis.context import ScanContext
from scanwarden.analyzers.cardiac.acquisition import measure_slice_shift
from scanwarden.analyzers.cardiac.borders import trace_borders
from scanwarden.analyzers.cardiac.inference import predict_flow, resample_views
from scanwarden.analyzers.cardiac.models import CARDIAC_FLOW
from scanwarden.analyzers.cardiac.shape import measure_shape
from scanwarden.analyzers.cardiac.unets import compute_jacobian_determinant, warp_to_end_diastole
from scanwarden.inputs.acdc import read_patient
from scanwarden.pipeline.models import get_worker_models
from scanwarden.pipeline.settings import load_settings
from scanwarden.schemas.cardiac_labels import LV, MYOCARDIUM, RV
from scanwarden.workers.pool import WorkerPool, get_worker_count
from tests.support import hearts
from tests.support.dicom import discover_scans

SETTINGS = load_settings()
STRUCTURES = {"LV": LV, "myocardium": MYOCARDIUM, "RV": RV}
OVERSAMPLING = 8  # contours are drawn this many times finer than the pixels
SHAPE_FEATURES = (
    "rv_edv_index",
    "lv_esv_index",
    "rv_ef",
    "lv_ef",
    "rv_lv_ratio",
    "myo_lv_ratio",
    "max_wall_thickness",
)
FAULTS = {
    "two basal slices removed": (partial(hearts.select_slices, kept=slice(2, None)), "coverage"),
    "two apical slices removed": (partial(hearts.select_slices, kept=slice(-2)), "coverage"),
    "a slice moved by 15 mm": (partial(hearts.shift_middle_slice, mm=15), "misalignment"),
    "noise of 60% of the mean": (partial(hearts.add_noise, fraction_of_mean=0.6), "contrast"),
}


def measure_expert_labels(patient):
    """Return the expert's labels for `patient`, and the shape features computed from them."""
    masks = patient.load("_gt")
    labels, bsa = masks.pixels.astype(np.uint8), patient.body.surface_area
    borders = trace_borders(labels[0], masks.spacing, 0)
    shift = measure_slice_shift(borders.outer.mean(axis=1), masks.depths[borders.slices])
    shape = measure_shape(labels, masks.spacing, masks.slice_widths, bsa)
    return labels, shape | {"max_wall_thickness": borders.thickness.max(), "slice_shift": shift}


def compute_structure_dice(labels, truth):
    """Return each structure's 3D Dice, averaged over the frames."""
    return {
        f"Dice, {name}": np.mean(
            [hearts.compute_dice(*pair) for pair in zip(labels == k, truth == k, strict=True)]
        )
        for name, k in STRUCTURES.items()
    }


def get_finding_topics(result):
    """Return the part after the dot of each acquisition finding's code."""
    return {f.code.split(".")[1] for f in result.findings if f.kind == "acquisition"}


def detect_simulated_faults(cine, models):
    results = {n: hearts.analyze_cine(f(cine), models, SETTINGS) for n, (f, _) in FAULTS.items()}
    return {name: FAULTS[name][1] in get_finding_topics(result) for name, result in results.items()}


def measure_patient(directory, row):
    models, patient = get_worker_models(directory), read_patient(Path(row["path"]))
    cine, (truth, true_values) = patient.load(), measure_expert_labels(patient)
    result = hearts.analyze_cine(cine, models, SETTINGS, patient.body)
    heart, values = result.artifacts["figure"].content.heart, hearts.get_measurement_values(result)
    metrics = compute_structure_dice(hearts.uncrop_labels(heart), truth)
    metrics |= compute_flow_metrics(heart, truth, models)
    for name in ("lv_ef", "rv_ef", "lv_edv", "rv_edv", "lv_mass"):
        if values[name] is not None:
            metrics[f"Absolute error, {name}"] = abs(values[name] - true_values[name])
    return metrics, get_finding_topics(result), detect_simulated_faults(cine, models)


def compute_flow_metrics(heart, truth, models):
    """Compare the expert's wall at ES, warped by the flow, with the expert's wall at ED."""
    walls = (truth[(slice(None), heart.order, *heart.box)] == MYOCARDIUM).astype(np.float32)
    ed, es = (
        resample_views(wall, heart.view.compute_points() / heart.cine.spacing) for wall in walls
    )
    flow = torch.tensor(
        predict_flow(*heart.views, models.by_analyzer["cardiac"].networks[CARDIAC_FLOW])
    )
    warped = warp_to_end_diastole(torch.tensor(es[:, None]), flow)[:, 0].numpy() > 0.5
    ed, in_both = ed > 0.5, walls.any(axis=(2, 3)).all(axis=0)
    return {
        "Flow Dice, slices with wall in both frames": hearts.compute_dice(
            warped[in_both], ed[in_both]
        ),
        "Flow Dice, all slices": hearts.compute_dice(warped, ed),
        "Dice without the flow": hearts.compute_dice(es[in_both] > 0.5, ed[in_both]),
        "Folding, % of the wall": 100
        * np.mean(compute_jacobian_determinant(flow).numpy()[ed[:, :-1, :-1]] < 0),
    }


def rasterize_contours(name, stack, shape):
    """Return the expert's LV cavity masks by (frame, slice)."""
    cavities = {}
    for index, item in enumerate(stack.slices):
        for frame, image in enumerate(item.images):
            number = int(Path(image.path).stem)
            path = get_corpus_directory() / "cardiac" / "sunnybrook" / name
            if (path := path / f"IM-0001-{number:04}-icontour-manual.txt").exists():
                canvas = Image.new("L", [OVERSAMPLING * size for size in shape])
                ImageDraw.Draw(canvas).polygon(
                    (OVERSAMPLING * np.loadtxt(path)).ravel().tolist(), 255
                )
                cavities[frame, index] = np.asarray(canvas.reduce(OVERSAMPLING)).T > 127
    return cavities


def print_ge(name, models):
    (stack,) = discover_scans(get_corpus_directory() / "dicom" / f"ge_cine-sax_{name}")
    cine = ScanContext(stack, SETTINGS).require_cine()
    result = hearts.analyze_cine(cine, models, SETTINGS)
    predicted = hearts.uncrop_labels(result.artifacts["figure"].content.heart) == LV
    cavities = rasterize_contours(name, stack, cine.pixels.shape[2:])
    dice = hearts.compute_dice(
        np.stack([predicted[key] for key in cavities]), np.stack([*cavities.values()])
    )
    volumes = Counter()
    for (frame, _), cavity in cavities.items():
        volumes[frame] += cavity.sum()
    true_ef = 100 * (1 - min(volumes.values()) / max(volumes.values()))
    ef = hearts.get_measurement_values(result)["lv_ef"]
    atrial_slices = [
        index for index in range(len(cine.depths)) if index > max(key[1] for key in cavities)
    ]
    atrial_pixel_count = np.count_nonzero(
        hearts.uncrop_labels(result.artifacts["figure"].content.heart)[:, atrial_slices]
    )
    print(
        f"| {name} | Dice {dice:.3f} | EF {ef} against {true_ef:.1f}"
        f" | {atrial_pixel_count} labelled pixels in {len(atrial_slices)} slices above the contours"
        f" | {sorted(get_finding_topics(result))} |"
    )


def print_true_means():
    rows = list_cardiac_patients()
    shapes = [measure_expert_labels(read_patient(Path(row["path"])))[1] for row in rows]
    groups = ("NOR", "DCM", "HCM", "MINF", "RV")
    print(f"| From the true masks | {' | '.join(groups)} |")
    for name in SHAPE_FEATURES:
        column = np.array([shape[name] for shape in shapes])
        means = (column[[row["group"] == group for row in rows]].mean() for group in groups)
        print(f"| {name} | {' | '.join(f'{mean:.4g}' for mean in means)} |")
    limit = SETTINGS.limits["cardiac"]["max_slice_shift"]
    shifted = (shape["slice_shift"] > limit for shape in shapes)
    print(f"| Misaligned | {intervals.format_fraction(shifted)} |")


def parse_patient_options(description):
    """Return the command line options, and the patients of the chosen split."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--split", default="test")
    parser.add_argument("--models", type=Path)
    options = parser.parse_args()
    return options, [row for row in list_cardiac_patients() if row["split"] == options.split]


def main():
    options, rows = parse_patient_options(__doc__)
    with WorkerPool(get_worker_count(SETTINGS), 600) as pool:
        results = pool.map(partial(measure_patient, options.models), rows)
        metrics, findings, detections = zip(*results, strict=True)
    for name in dict.fromkeys(name for patient in metrics for name in patient):
        values = [patient[name] for patient in metrics if name in patient]
        print(f"| {name} (n={len(values)}) | {intervals.format_mean(values)} |")
    for topic in sorted({"coverage"}.union(*findings)):
        print(
            f"| As acquired: {topic} | {intervals.format_fraction(topic in f for f in findings)} |"
        )
    for name in FAULTS:
        print(f"| Flagged with {name} | {intervals.format_fraction(c[name] for c in detections)} |")
    if options.split == "test":
        for name in ("SCD0000101", "SCD0000301"):
            print_ge(name, get_worker_models(options.models))
        print_true_means()


if __name__ == "__main__":
    main()
