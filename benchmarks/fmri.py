"""The accuracy and speed of the fmri analyzer.

    python -m benchmarks.fmri [development|held-out|speed]

Motion, spikes and dropouts are synthetic, and are injected into real volumes.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from pydicom import dcmread
from pydicom.uid import generate_uid

from benchmarks.corpus import get_corpus_directory
from benchmarks.intervals import format_fraction
from benchmarks.peak_memory import read_peak_memory_gb
from scanwarden.analysis.context import ScanContext
from scanwarden.analysis.rigid_motion import compute_framewise_displacement
from scanwarden.analyzers.fmri.analyzer import FmriAnalyzer
from scanwarden.analyzers.fmri.measuring import measure_run
from scanwarden.analyzers.fmri.run import select_run
from scanwarden.imaging.series import ImageSeries
from scanwarden.pipeline.models import load_models
from scanwarden.pipeline.run import run_pipeline
from scanwarden.pipeline.settings import load_settings
from tests.support.bold import add_spike, move_volume, repeat_with_noise
from tests.support.dicom import discover_scans

SETTINGS = load_settings()
CLEAN_RUNS = {
    "development": ("clinical/fmri/siemens_bold-task.nii.gz", "clinical/fmri/fbirn_phantom.nii.gz"),
    "held-out": (
        "clinical/fmri/siemens_bold-mosaic",
        "dicom/ge_fmri_1",
        "dicom/siemens_phantom-bold-xa60-7t_1",
    ),
}
# The first volume of each is moved. That of a diffusion series is an unweighted echo-planar one.
HEADS = {
    "development": ("clinical/fmri/siemens_bold-task.nii.gz", "dicom/siemens_fmri-mosaic_1"),
    "held-out": (
        "clinical/fmri/siemens_bold-mosaic",
        "clinical/diffusion/siemens_dti-mosaic",
        "dicom/uih_dwi-grid_1",
    ),
}
# Stripe amplitude over the mean signal of the object, and fraction of signal lost.
SPIKE_STRENGTHS, DROPOUT_STRENGTHS = (0.03, 0.05, 0.1), (0.1, 0.2)
# The mean displacement in mm, and the weights of translation and rotation.
MOTIONS = ((0, 1, 1), (0.1, 1, 0), (0.1, 0, 1), (0.3, 1, 1), (1, 1, 0), (1, 0, 1), (2, 1, 1))
FAULTS_PER_RUN = 40
PUBLISHED_FBIRN = {"snr": 141.3, "sfnr": 137, "fluctuation": 0.25, "drift": 1.42, "rdc": 2.84}


def open_scan(path):
    (scan,) = discover_scans(get_corpus_directory() / path)
    return ScanContext(scan, SETTINGS)


def measure_pixels(pixels, spacing):
    is_present, affine = np.ones(pixels.shape[:2], bool), np.diag([*spacing, 1])
    series = ImageSeries(pixels=pixels, is_present=is_present, affine=affine, images={})
    return measure_run(select_run(series, ()))


def print_motion_errors(path, rng):
    series = open_scan(path).require_series()
    volume, spacing, errors = series.pixels[0], series.spacing, []
    sigma = volume[volume > volume.mean()].mean() / 60
    for displacement, translation, rotation in MOTIONS:
        poses = rng.normal(size=(12, 6)).cumsum(axis=0) * np.repeat([translation, rotation / 50], 3)
        poses *= displacement / compute_framewise_displacement(poses).mean()
        moved = [move_volume(volume, spacing, pose) for pose in poses - poses.mean(axis=0)]
        measured = measure_pixels(repeat_with_noise(moved, sigma=sigma), spacing)
        faults = "!" * bool(measured.is_spiked.any() or measured.losses.any())
        errors.append(f"{measured.values['fd_mean'] - displacement:+.3f}{faults}")
    print(f"{path}: fd_mean error in mm (! marks a false spike or dropout):", *errors)


def detect_faults(run, strength, rng, *, is_spike):
    """Return whether each of `FAULTS_PER_RUN` faults is named in its image, and as nothing else."""
    areas, level = run.mask.sum(axis=(1, 2)), run.samples.mean()
    slices, volumes, detected = np.flatnonzero(areas > areas.max() / 4), len(run.pixels), []
    batch_size = min(max(len(slices) // 3, volumes // 10), FAULTS_PER_RUN)
    while len(detected) < FAULTS_PER_RUN:
        pixels = run.pixels.copy()
        # A short run gets at most one fault in each slice.
        in_slices = rng.choice(slices, batch_size, replace=volumes >= 50)
        images = set(zip(rng.integers(volumes, size=batch_size), in_slices, strict=True))
        for image in images:
            if is_spike:
                pixels[image] = add_spike(pixels[image], strength * level, rng)
            else:
                pixels[image] *= 1 - strength
        measured = measure_pixels(pixels, run.spacing)
        for volume, index in images:
            volume_index = volume - measured.run.dummy_count
            names = (
                measured.is_spiked[volume_index, index],
                measured.losses[volume_index, index] > 0,
            )
            detected.append(volume_index >= 0 and names == (is_spike, not is_spike))
    return detected[:FAULTS_PER_RUN]


def print_accuracy(split):
    rng, analyzer, runs = np.random.default_rng(0), FmriAnalyzer(), []
    for path in CLEAN_RUNS[split]:
        context = open_scan(path)
        result = analyzer.analyze_scan(context, analyzer.match_scan(context), None)
        values = {name: item.value for name, item in result.measurements.items()}
        print(path, [finding.message for finding in result.findings], values)
        if "fbirn" in path:
            print("  published, with cubic detrending:", PUBLISHED_FBIRN)
        runs.append(select_run(context.require_series(), ()))
    for path in HEADS[split]:
        print_motion_errors(path, rng)
    for name, strengths in (("spike", SPIKE_STRENGTHS), ("dropout", DROPOUT_STRENGTHS)):
        for strength in strengths:
            by_run = [detect_faults(run, strength, rng, is_spike=name == "spike") for run in runs]
            total = format_fraction(np.concatenate(by_run))
            print(f"{name} of {strength:.0%}: {total}; by run:", *np.sum(by_run, axis=1))


def print_speed(volume_count=200):
    """Time a mosaic run of 64 x 64 x 35 voxels, from its files to its report and figure."""
    models = load_models(None)
    dataset = dcmread(min((get_corpus_directory() / "dicom/siemens_fmri-mosaic_1").iterdir()))
    mosaic, rng = dataset.pixel_array, np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as directory:
        for index in range(volume_count):
            pose = np.r_[rng.normal(0, 0.1, 2), 0, 0, 0, 0]
            moved = move_volume(mosaic[None].astype(float), np.full(3, 3.25), pose, order=1)[0]
            dataset.PixelData = np.abs(rng.normal(moved, 12)).astype("<u2").tobytes()
            dataset.SOPInstanceUID, dataset.AcquisitionTime = generate_uid(), None
            dataset.AcquisitionNumber = dataset.InstanceNumber = index + 1
            dataset.save_as(Path(directory) / f"{index}.dcm")
        start = time.process_time()
        report, result = run_pipeline(open_scan(directory), models)
        for artifact in result.artifacts.values():
            artifact.encode(artifact.content)
    seconds = time.process_time() - start
    print(
        f"{report.analyzer}, {report.verdict}: {seconds:.1f} CPU s, {read_peak_memory_gb():.2f} GB"
    )


if __name__ == "__main__":
    for part in sys.argv[1:] or [*CLEAN_RUNS, "speed"]:
        print_speed() if part == "speed" else print_accuracy(part)
