"""The benchmarks still import, and one runs at its smallest size."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_every_benchmark_imports(corpus):
    # In another process, because dicom2nifti patches pydicom on import.
    modules = [f"benchmarks.{path.stem}" for path in ROOT.glob("benchmarks/*.py")]
    assert "benchmarks.latency" in modules
    subprocess.run([sys.executable, "-c", f"import {', '.join(modules)}"], cwd=ROOT, check=True)


def test_the_latency_benchmark_runs_with_one_scan(corpus, dcmtk):
    command = [sys.executable, "-m", "benchmarks.latency", "1", "siemens_phantom-acr-t1_1"]
    _, *rows = subprocess.check_output(command, cwd=ROOT, text=True).splitlines()
    assert [float(row.split("|")[2]) > 0 for row in rows] == [True]
