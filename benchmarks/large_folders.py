"""How `screen` and `fit` grow with ten times the input. The scans are copies, or synthetic.

python -m benchmarks.large_folders
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.corpus import is_healthy_t1, list_brain_scans, write_study_copies
from benchmarks.peak_memory import measure_command
from scanwarden.analysis.candidates import Candidate
from scanwarden.inputs.manifest import ManifestEntry
from scanwarden.pipeline.registry import TRAINABLE_ANALYZERS
from scanwarden.pipeline.settings import load_settings
from scanwarden.schemas.report import Route
from scanwarden.training.preparation import prepare_cohort
from scanwarden.workers.pool import WorkerPool, get_worker_count
from tests.support.dicom import build_axial_series, save_datasets
from tests.support.processes import SCANWARDEN

SLICE_COUNT, DISTINCT_HEADS = 50, 60


def print_screen(directory):
    """Time tiny images that match no analyzer, which isolates the cost of file handling."""
    save_datasets(build_axial_series(range(SLICE_COUNT)), directory / "one")
    for study_count in (200, 2000):
        write_study_copies(directory / "one", study_count, scans := directory / str(study_count))
        for run in ("screen", "screen again"):
            cost = measure_command(
                SCANWARDEN, "screen", scans, "--out", directory / f"{study_count}-out"
            )
            print(f"| {run}, {study_count * SLICE_COUNT} files | {cost} |", flush=True)


def print_fit(directory):
    """Time the fit alone, without the per-scan analysis, on repeats of a few real heads."""
    settings, rows = (
        load_settings(),
        list(filter(is_healthy_t1, list_brain_scans()))[:DISTINCT_HEADS],
    )
    entries = [ManifestEntry(path=Path(row["path"])) for row in rows]
    with WorkerPool(get_worker_count(settings), 600) as pool:
        list(prepare_cohort(Route.BRAIN_T1, entries, settings, pool, directory / "heads"))
    for count in (30, 300, 3000):
        cost = measure_command(sys.executable, "-m", "benchmarks.large_folders", directory, count)
        print(f"| fitting {count} heads | {cost} |", flush=True)


def fit_repeated_heads(directory, count):
    heads = sorted((directory / "heads").iterdir())
    candidates = [
        Candidate(name=str(i), subject=str(i), site=None, directory=heads[i % len(heads)])
        for i in range(count)
    ]
    TRAINABLE_ANALYZERS[Route.BRAIN_T1].fit_reference(
        Route.BRAIN_T1, candidates, directory / "models"
    )


if __name__ == "__main__":
    if sys.argv[1:]:
        fit_repeated_heads(Path(sys.argv[1]), int(sys.argv[2]))
    else:
        with tempfile.TemporaryDirectory() as scratch:
            print_screen(Path(scratch))
            print_fit(Path(scratch))
