"""A cine from files to report, beside the same networks run plainly on every full frame.

python -m benchmarks.cardiac_speed
"""

import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from benchmarks.corpus import get_corpus_directory
from benchmarks.peak_memory import read_peak_memory_gb
from benchmarks.timing import analyze_in_pool, measure_median_seconds
from scanwarden.analysis.context import ScanContext
from scanwarden.analyzers.cardiac.unets import FlowNetwork, LocatorNetwork, SegmentationPair
from scanwarden.analyzers.cardiac.view import find_neighbor_slices
from scanwarden.ml.model_store import ModelStore
from scanwarden.ml.networks import build_network
from scanwarden.pipeline.settings import load_settings
from scanwarden.schemas.report import Route
from scanwarden.workers.jobs import prepare_worker
from scanwarden.workers.pool import WorkerPool, get_worker_count
from tests.support.dicom import discover_scans
from tests.support.hearts import NETWORK_NAMES, save_cine

SETTINGS = load_settings()
CINES = ("ge_cine-sax_SCD0000101", "ge_cine-sax_SCD0000301", "siemens_cine-sax-series-per-slice_1")


def read_cine(directory):
    return ScanContext(*discover_scans(directory), SETTINGS).require_cine()


def time_analysis(path, repeats):
    """Return the median seconds to analyze `path`, and the worker's peak memory in GB."""
    with (
        WorkerPool(get_worker_count(SETTINGS), 600, partial(prepare_worker, SETTINGS)) as pool,
        tempfile.TemporaryDirectory() as output_directory,
    ):

        def analyze_once():
            report = analyze_in_pool(pool, path, Route.CARDIAC_SAX, SETTINGS, output_directory)
            assert {"segmentation", "figure"} <= report.files.keys(), report.findings

        analyze_once()
        return measure_median_seconds(analyze_once, repeats), pool.submit(
            read_peak_memory_gb
        ).result()


@torch.inference_mode()
def run_networks_naively(directory, networks):
    """Run `networks` on every full frame with all cores, without measuring or writing files."""
    locator, segmenter, flow = networks
    cine = read_cine(directory)
    frames = torch.from_numpy(np.ascontiguousarray(cine.pixels))
    for index, frame in enumerate(frames):
        opposite = frames[index - len(frames) // 2]
        locator(frame[:, None])
        segmenter(torch.stack([frame, *frame[find_neighbor_slices(cine.depths)], opposite], dim=1))
        flow(torch.stack([frames[0], frame], dim=1))


def main():
    weights = [ModelStore().load_network(name) for name in NETWORK_NAMES]
    networks = list(
        map(build_network, (LocatorNetwork, SegmentationPair, FlowNetwork), weights, strict=True)
    )
    directories = [get_corpus_directory() / "dicom" / name for name in CINES]
    print(f"| Cine | scanwarden | Memory | Plainly, on {torch.get_num_threads()} threads | Ratio |")
    for directory in directories:
        own_seconds, memory = time_analysis(directory, 7)
        naive_seconds = measure_median_seconds(
            partial(run_networks_naively, directory, networks), 1
        )
        comparison = f"{naive_seconds:.1f} | {naive_seconds / own_seconds:.1f}"
        print(f"| {directory.name} | {own_seconds:.2f} | {memory:.2f} | {comparison} |")
    with tempfile.TemporaryDirectory() as temporary_directory:
        cine = read_cine(directories[0])
        long_cine = replace(cine, pixels=cine.pixels.repeat(10, axis=0), trigger_times=None)
        own_seconds, memory = time_analysis(
            save_cine(long_cine, Path(temporary_directory, "long.nii")), 1
        )
        print(f"| Ten times the frames, as NIfTI | {own_seconds:.1f} | {memory:.2f} |")


if __name__ == "__main__":
    main()
