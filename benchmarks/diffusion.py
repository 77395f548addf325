"""The diffusion analyzer: b-values beside dcm2niix, clean series, synthetic faults, and speed.

    python -m benchmarks.diffusion [b-values] [clean] [dropouts] [motion] [speed]

It needs dcm2niix. HELD_OUT has other people and scanners than DEVELOPMENT. The motion limits, and
the dropout thresholds of trace images, were revised once after a first run on it.
"""

import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from pydicom import dcmread
from pydicom.uid import generate_uid
from scipy import ndimage

from benchmarks.corpus import get_corpus_directory
from benchmarks.intervals import format_fraction
from benchmarks.peak_memory import read_peak_memory_gb
from scanwarden.analysis.context import ScanContext
from scanwarden.analyzers.diffusion.dropout import find_dropouts
from scanwarden.analyzers.diffusion.measuring import measure_series
from scanwarden.analyzers.diffusion.shells import build_shells, select_tissue
from scanwarden.analyzers.diffusion.volumes import assign_volumes, keep_stored_order
from scanwarden.imaging.diffusion_tables import read_diffusion_tables
from scanwarden.pipeline.models import load_models
from scanwarden.pipeline.settings import load_settings
from tests.support.dicom import analyze_paths, analyze_scan, discover_scans
from tests.support.diffusion import create_scheme

DIRECTORY = get_corpus_directory() / "clinical" / "diffusion"
UIH = get_corpus_directory() / "dicom" / "uih_dwi-grid_1"
MULTIBAND = DIRECTORY / "philips_dti-classic-multiband"
DEVELOPMENT = [UIH, MULTIBAND, DIRECTORY / "prostatex0009_DWI.nii.gz"]
HELD_OUT = [
    DIRECTORY / name
    for name in (
        *("canon_dti-classic", "philips_dti-classic-trace", "siemens_dti-mosaic"),
        *("jhu02_DWI.nii.gz", "jhu02_b0.nii.gz"),
    )
]
PHANTOM = DIRECTORY / "siemens_dti-enhanced-phantom"
TRIAL_COUNT = 20
MIN_TISSUE_FRACTION = 0.25  # of the largest slice's


def load_volumes(path):
    (scan,) = discover_scans(path)
    series = ScanContext(scan, load_settings()).require_series()
    if path.is_dir():
        return assign_volumes(series).select_measurable()
    return keep_stored_order(series, read_diffusion_tables(path, len(series.pixels)).scheme)


def edit_pixels(volumes, edit):
    """Return `volumes` after `edit` has changed a copy of their pixels in place."""
    pixels = np.array([volumes.read_volume(index) for index in range(len(volumes.numbers))])
    edit(pixels)
    series = replace(volumes.series, pixels=pixels, is_present=np.ones(pixels.shape[:2], bool))
    return keep_stored_order(series, volumes.scheme)


def print_b_values():
    print("| series | volumes | largest b-value difference | largest angle difference, degrees |")
    for path in [UIH, *filter(Path.is_dir, sorted(DIRECTORY.iterdir()))]:
        with tempfile.TemporaryDirectory() as directory:
            command = ["dcm2niix", "-o", directory, "-f", "x", path]
            subprocess.run(command, check=True, capture_output=True)
            b_values, vectors = (np.loadtxt(f"{directory}/x.{name}") for name in ("bval", "bvec"))
        scheme = load_volumes(path).scheme
        theirs = vectors.T[scheme.is_directional]
        # The two have different axes, so compare the angles between the directions.
        angles = [
            np.degrees(np.arccos(np.abs(unit @ unit.T).clip(0, 1)))[np.triu_indices(len(unit), 1)]
            for unit in (
                theirs / np.linalg.norm(theirs, axis=1, keepdims=True),
                scheme.directions[scheme.is_directional],
            )
        ]
        differences = np.abs(b_values - scheme.b_values).max(), np.abs(np.subtract(*angles)).max()
        print(f"| {path.name} | {len(b_values)} | {differences[0]:.4f} | {differences[1]:.2f} |")


def print_clean():
    for label, paths in (("development", [*DEVELOPMENT, PHANTOM]), ("held out", HELD_OUT)):
        reports = [analyze_paths(path)[0] for path in paths]
        for path, report in zip(paths, reports, strict=True):
            values = {k: m.value for k, m in report.measurements.items() if m.value is not None}
            print(path.name, report.analyzer, values, [f.message for f in report.faults])
        print(f"Flagged, {label}: {format_fraction(bool(r.faults) for r in reports)}")


def inject_dropout(volumes, loss, fraction, rng):
    """Dim `fraction` of the tissue of one image. Return whether it is named, and whether alone."""
    shell = build_shells(volumes)[-1]
    areas = (mask := select_tissue(shell.median)).sum(axis=(1, 2))
    for _ in range(TRIAL_COUNT):
        volume_index = rng.choice(shell.indices)
        slice_index = rng.choice(np.flatnonzero(areas >= MIN_TISSUE_FRACTION * areas.max()))
        rows = np.nonzero(mask[slice_index])[0] / mask.shape[1] * volumes.series.pixels.shape[2]
        end = int(np.quantile(rows, fraction)) if fraction < 1 else None

        def dim_image(pixels, key=(volume_index, slice_index, slice(end))):
            pixels[key] *= 1 - loss

        edited = edit_pixels(volumes, dim_image)
        is_dropout = find_dropouts(build_shells(edited), edited.sources.shape)[1]
        yield (
            is_dropout[volume_index, slice_index],
            is_dropout.sum() - is_dropout[volume_index, slice_index],
        )


def print_dropouts():
    rng = np.random.default_rng(0)
    for label, paths in (("development", DEVELOPMENT), ("held out", HELD_OUT)):
        series = {path.name: load_volumes(path) for path in paths}
        for loss, fraction in ((0.2, 1), (0.3, 1), (0.5, 1), (0.5, 0.5)):
            trials = {
                k: np.array(list(inject_dropout(v, loss, fraction, rng))) for k, v in series.items()
            }
            named, others = np.concatenate(list(trials.values())).T
            by_series = {name: int(items[:, 0].sum()) for name, items in trials.items()}
            print(
                f"{label}, {loss:.0%} lost in {fraction:.0%} of a slice: {format_fraction(named)}"
            )
            print(f"  other images named: {others.sum()}; {by_series}")


def print_motion():
    print("| series | injected mean displacement, mm | fd_mean, mm |")
    rng = np.random.default_rng(0)
    for path in filter(Path.is_dir, [*DEVELOPMENT, *HELD_OUT]):
        volumes = load_volumes(path)
        is_weighted, spacing = volumes.scheme.shells > 0, volumes.series.spacing
        for sigma_mm in (0, 1.5):
            offsets = rng.normal(0, sigma_mm, (len(is_weighted), 2))

            def translate_volumes(pixels, shifts=offsets / spacing[1::-1]):
                for volume, shift in zip(pixels, shifts, strict=True):
                    volume[:] = [ndimage.shift(image, shift, mode="nearest") for image in volume]

            injected = np.abs(np.diff(offsets[is_weighted], axis=0)).sum(axis=1).mean()
            measured = measure_series(edit_pixels(volumes, translate_volumes)).values["fd_mean"]
            print(f"| {path.name} | {injected:.2f} | {measured:.2f} |")


def write_tensor_series(directory, slice_count=60, direction_count=64, size=128):
    """Write an enlarged real head as classic Philips images, one for each slice and volume."""
    volumes, dataset = load_volumes(UIH), dcmread(min(MULTIBAND.iterdir()))
    zoom = np.divide((slice_count, size, size), volumes.series.pixels.shape[1:])
    sources = [ndimage.zoom(volume, zoom, order=1) for volume in volumes.series.pixels]
    dataset.ImageOrientationPatient, dataset.Rows, dataset.Columns = [1, 0, 0, 0, 1, 0], size, size
    dataset[0x20011018].value, dataset.ReconstructionDiameter = slice_count, 2 * size
    for index, (b_value, vector) in enumerate(zip(*create_scheme(direction_count), strict=True)):
        dataset.DiffusionBValue = float(b_value)
        dataset.DiffusionGradientOrientation = vector.tolist()
        dataset[0x20051596].value = index + 1
        for slice_index, image in enumerate(sources[index and 1 + index % (len(sources) - 1)]):
            dataset.InstanceNumber = index * slice_count + slice_index + 1
            dataset.ImagePositionPatient = [0, 0, 2 * slice_index]
            dataset.SOPInstanceUID = generate_uid()
            dataset.PixelData = image.astype("<u2").tobytes()
            dataset.save_as(directory / f"{dataset.InstanceNumber}.dcm")


def time_analysis(directory):
    models, settings, start = load_models(None), load_settings(), time.process_time()
    (scan,) = discover_scans(directory)
    header_seconds = time.process_time() - start
    analysis = analyze_scan(scan, models, settings)
    for artifact in analysis.result.artifacts.values():
        artifact.encode(artifact.content)
    print(
        f"{analysis.report.source.instances} file(s): headers {header_seconds:.1f} s, "
        "analysis and figures "
        f"{time.process_time() - start - header_seconds:.1f} s of CPU time on one core, "
        f"{read_peak_memory_gb():.2f} GB. {analysis.report.verdict}: {analysis.report.headline}"
    )


def print_speed():
    with tempfile.TemporaryDirectory() as dicom, tempfile.TemporaryDirectory() as nifti:
        write_tensor_series(Path(dicom))
        command = ["dcm2niix", "-z", "i", "-1", "-o", nifti, "-f", "sub-01_dwi", dicom]
        subprocess.run(command, check=True, capture_output=True)
        for directory in (dicom, nifti):
            # A new process has its own peak memory.
            process = get_context("spawn").Process(target=time_analysis, args=[Path(directory)])
            process.start()
            process.join()


if __name__ == "__main__":
    parts = {
        "b-values": print_b_values,
        "clean": print_clean,
        "dropouts": print_dropouts,
        "motion": print_motion,
        "speed": print_speed,
    }
    for name in sys.argv[1:] or parts:
        parts[name]()
