"""The ACR tests beside the corpus's independent values, and on synthetic phantoms.

python -m benchmarks.acr_accuracy
"""

import csv
from collections import defaultdict

import numpy as np

from benchmarks.corpus import get_corpus_directory
from benchmarks.intervals import format_fraction
from scanwarden.analysis.acr.localizer import find_localizer
from scanwarden.analysis.acr.recognition import AcrSeries, find_acr_series
from scanwarden.analysis.acr.scan import find_acr_phantom
from scanwarden.analysis.context import ScanContext
from scanwarden.analyzers.phantom.acr_tests import run_localizer_test, run_series_tests
from scanwarden.analyzers.phantom.geometry import measure_diameters
from scanwarden.demo import acr_phantom
from scanwarden.pipeline.models import load_models
from scanwarden.pipeline.run import run_pipeline
from scanwarden.pipeline.settings import load_settings
from tests.support.dicom import discover_scans

# Chosen before any result was seen: one or two scanners of each vendor, and both phantoms.
HELD_OUT_SCANNERS = ("ge-hdxt", "siemens-skyra", "siemens-sola-a", "philips-ingenia")
# By metric of expected.csv: the measurement and the tolerance.
METRICS = {
    "slice1_diameters_mm": ("diameters_1", 1.5),
    "slice5_diameters_mm": ("diameters_5", 1.5),
    "sagittal_length_mm": ("acr_length", 1.5),
    "slice_thickness_mm": ("acr_slice_thickness", 0.6),
    "slice1_position_mm": ("acr_slice_position_first", 1),
    "slice11_position_mm": ("acr_slice_position_last", 1),
    "piu_percent": ("phantom_uniformity", 2),
    "ghosting_percent": ("phantom_ghosting", 0.5),
    "spokes_total": ("acr_low_contrast_spokes", 4),
    "spokes_slices_8_to_11": ("acr_low_contrast_spokes", 4),
    "resolution_mm": ("acr_resolution", 0.11),
}
SYNTHETIC_COUNT = 30


def measure_corpus():
    """Print the verdict of each ACR series, and return its values by the name of its directory."""
    corpus, settings, models = get_corpus_directory(), load_settings(), load_models(None)
    values = {}
    for directory in sorted(
        [*corpus.glob("clinical/phantom/acr-*"), *corpus.glob("dicom/*-acr-*")]
    ):
        (scan,) = discover_scans(directory)
        report = run_pipeline(context := ScanContext(scan, settings), models).report
        codes = [finding.code for finding in report.findings if finding.severity != "info"]
        print(directory.name, report.analyzer, report.verdict, *codes)
        values[directory.name] = {name: m.value for name, m in report.measurements.items()}
        if isinstance(series := find_acr_phantom(context), AcrSeries):
            values[directory.name] |= {
                f"diameters_{n}": measure_diameters(series, n) for n in (1, 5)
            }
    return values


def print_agreement(values):
    with (get_corpus_directory() / "clinical/phantom/expected.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["metric"] in METRICS]
    agreements = defaultdict(list)
    for row in rows:
        name, tolerance = METRICS[row["metric"]]
        expected = np.array(row["expected"].split(), dtype=float)
        expected = [expected.sum()] if name == "acr_low_contrast_spokes" else expected
        actual = np.array(values[row["series"]][name], dtype=float, ndmin=1)
        is_held_out = row["series"].split("_")[1] in HELD_OUT_SCANNERS
        split = "held out" if is_held_out else "development"
        source = "hazen" if row["origin"].startswith("hazen") else "Scottish framework"
        for index, (ours, theirs) in enumerate(zip(actual, expected, strict=True)):
            if not (is_close := abs(ours - theirs) <= tolerance):
                print(
                    f"{row['series']} {name}[{index}]: {ours:.2f}, {source} {theirs:.2f} ({split})"
                )
            for group in (name, *(() if name == "acr_resolution" else ("all", split, source))):
                agreements[group].append(is_close)
    for group, flags in sorted(agreements.items()):
        print(f"Agreement, {group}: {format_fraction(flags)}")


def print_synthetic_errors():
    rng, spacing = np.random.default_rng(0), np.full(2, acr_phantom.PIXEL_MM)
    errors = defaultdict(list)
    for index in range(SYNTHETIC_COUNT):
        size, diameter, length = (("large", 190, 148), ("medium", 165, 134))[index % 2]
        phantom = acr_phantom.AcrPhantom(
            size=size,
            scale=tuple(rng.uniform(0.975, 1.025, 3)),
            thickness_mm=rng.uniform(4, 6.5),
            bar_differences_mm=tuple(rng.uniform(-8, 8, 2)),
            shading=rng.uniform(0, 0.4),
            snr=rng.uniform(100, 500),
            rotation_degrees=rng.uniform(0, 360),
            offset_mm=tuple(rng.uniform(-10, 10, 2)),
            bubble_mm=rng.uniform(0, 8),
        )
        images = acr_phantom.generate_acr_slices(phantom, rng)
        series = find_acr_series(images, spacing, acr_phantom.SLICE_SPACING_MM * np.arange(11.0))
        localizer = find_localizer(acr_phantom.generate_acr_localizer(phantom, rng), spacing)
        values = run_series_tests(series).values | run_localizer_test(localizer).values
        expected = {
            "acr_diameter_min": diameter * min(phantom.scale[:2]),
            "acr_diameter_max": diameter * max(phantom.scale[:2]),
            "acr_length": length * phantom.scale[2],
            "acr_slice_thickness": phantom.thickness_mm,
            "acr_slice_position_first": phantom.bar_differences_mm[0],
            "acr_slice_position_last": phantom.bar_differences_mm[1],
        }
        for name, value in expected.items():
            errors[name].append(abs(values[name] - value))
    for name, values in errors.items():
        print(f"Synthetic, {name}: largest error {max(values):.2f} mm in {len(values)} phantoms")


if __name__ == "__main__":
    print_agreement(measure_corpus())
    print_synthetic_errors()
