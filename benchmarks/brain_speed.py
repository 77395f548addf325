"""A 1 mm head from files to report beside the stock libraries, and fitting parcels beside nilearn.

    python -m benchmarks.brain_speed PYTHON

PYTHON is the interpreter of an environment that can run benchmarks/stock_parts.py.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import loky
import numpy as np

from benchmarks.brain_accuracy import prepare_row
from benchmarks.corpus import get_corpus_directory, is_healthy_t1, list_brain_scans
from benchmarks.peak_memory import read_peak_memory_gb
from benchmarks.timing import analyze_in_pool
from scanwarden.analysis.mni_template import compute_mirror_indices, load_mni_template
from scanwarden.analyzers.brain.rena import compute_reconstruction_error
from scanwarden.analyzers.brain.training.parcels import (
    create_rena,
    fit_parcels,
    impute_column_means,
)
from scanwarden.pipeline.settings import load_settings
from scanwarden.workers.jobs import prepare_worker
from scanwarden.workers.pool import WorkerPool, get_worker_count

SETTINGS = load_settings()
HEADS = ("siemens_t1-mprage-prisma_1", "philips_t1-mprage-elition_1")


def print_head(directory, peer_python):
    warm_up = partial(prepare_worker, SETTINGS)
    with (
        WorkerPool(get_worker_count(SETTINGS), 600, warm_up) as pool,
        tempfile.TemporaryDirectory() as output_directory,
    ):
        times = []
        for _ in range(8):
            start = time.perf_counter()
            report = analyze_in_pool(pool, directory, None, SETTINGS, output_directory)
            times.append(time.perf_counter() - start)
        assert report.files.keys() == {"sr", "deviation", "figure"}, report.findings
        own_seconds, memory = (
            statistics.median(times[1:]),
            pool.submit(read_peak_memory_gb).result(),
        )
    script = Path(__file__).with_name("stock_parts.py")
    steps = json.loads(subprocess.check_output([peer_python, script, directory]).splitlines()[-1])
    peer_seconds = sum(steps.values())
    ratio = peer_seconds / own_seconds
    cells = f"{own_seconds:.2f} s, {memory:.2f} GB | {peer_seconds:.1f} s {steps} | {ratio:.1f}"
    print(f"| {directory.name} | {cells} |", flush=True)


def time_parcel_fit(fitter, path):
    scans = np.load(path)
    start = time.perf_counter()
    labels = fitter(scans)
    return labels, time.perf_counter() - start, read_peak_memory_gb()


def fit_with_nilearn(scans):
    return create_rena().fit(impute_column_means(scans.astype(np.float32))).labels_


def print_parcels():
    rows = list(filter(is_healthy_t1, list_brain_scans()))
    with WorkerPool(get_worker_count(SETTINGS), 600) as pool:
        scans = [row["brain"].head.voxels for row in pool.map(prepare_row, rows)]
    # 150 scans and their mirror images are fitted on, and the rest measure the error.
    order = np.random.default_rng(0).permutation(len(scans))
    fitted, held_out = np.split(np.stack(scans)[order], [150])
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "scans.npy")
        np.save(
            path, np.vstack([fitted, fitted[:, compute_mirror_indices(load_mni_template().mask)]])
        )
        for name, fitter in (("fit_parcels", fit_parcels), ("plain_nilearn", fit_with_nilearn)):
            with loky.ProcessPoolExecutor(1) as process:
                labels, seconds, memory = process.submit(time_parcel_fit, fitter, path).result()
            errors = [
                np.mean([compute_reconstruction_error(scan, labels) for scan in part])
                for part in (fitted, held_out)
            ]
            print(f"| {name} | {seconds:.1f} s | {memory:.2f} GB | {np.round(errors, 5)} |")


if __name__ == "__main__":
    print("| Head | scanwarden | Stock parts | Ratio |")
    for name in HEADS:
        print_head(get_corpus_directory() / "dicom" / name, sys.argv[1])
    print("| Parcels of 300 scans | Time | Memory | Error on fitted and unseen scans |")
    print_parcels()
