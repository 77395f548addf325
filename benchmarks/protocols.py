"""Checking a directory of exams against a protocol, beside mrQA.

    python -m benchmarks.protocols MRQA

MRQA is its command, in an environment of its own: pip install mrQA python-dateutil.
The exams are copies of a real series. `protocol check` does mrQA's work; `screen` also checks the
pixels and writes an SR per series.
"""

import json
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import scanwarden
from benchmarks.corpus import get_corpus_directory, write_study_copies
from benchmarks.serving import DCMTK, run_ready_service, wait_for_reports
from benchmarks.timing import measure_median_seconds
from tests.support.service import run_cli, run_storescu

SERIES = get_corpus_directory() / "dicom" / "ge_fmri_1"
CHECKED_KEYWORDS = [
    "Manufacturer",
    "MagneticFieldStrength",
    "RepetitionTime",
    "EchoTime",
    "FlipAngle",
]


def print_row(mrqa, directory, count):
    files = write_study_copies(SERIES, count, exams := directory / str(count))
    protocols, config = directory / "protocols", directory / "mrqa.json"
    config.write_text(json.dumps({"horizontal_audit": {"include_parameters": CHECKED_KEYWORDS}}))

    def create_output_directory():
        (output_directory := directory / str(time.time_ns())).mkdir()
        return output_directory

    def run_scanwarden(*command):
        options = ("--protocols", protocols, "--out", create_output_directory())
        result = run_cli(*command, exams, *options)
        assert f"{count} pass" in result.stdout, result

    def run_mrqa():
        output_directory = create_output_directory()
        command = [mrqa, "-d", exams, "--config", config, "-o", output_directory, "-n", "exams"]
        subprocess.run(command, check=True, capture_output=True)
        assert list(output_directory.glob("*.html"))

    learn_arguments = ("protocol", "learn", exams, "--name=fmri", "--out", protocols / "fmri.toml")
    learning, check, screening, peer = map(
        measure_median_seconds,
        (
            partial(run_cli, *learn_arguments),
            partial(run_scanwarden, "protocol", "check"),
            partial(run_scanwarden, "screen"),
            run_mrqa,
        ),
    )
    python = measure_median_seconds(lambda: list(scanwarden.screen(exams, protocols=protocols)))
    with run_ready_service(
        Path(tempfile.mkdtemp(dir=directory)), analysis__protocols_dir=protocols
    ) as service:
        start = time.perf_counter()
        run_storescu(DCMTK, service.port, files)
        wait_for_reports(service, files)
        dicom = time.perf_counter() - start
    cells = [f"{seconds:.1f}" for seconds in (learning, dicom, python, peer)]
    cells += (f"{seconds:.1f} ({peer / seconds:.1f})" for seconds in (check, screening))
    print(f"| {count} | {len(files)} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    print("| Exams | Files | Learning | DICOM | Python | mrQA | protocol check | screen |")
    with tempfile.TemporaryDirectory() as directory:
        for count in (10, 100):
            print_row(sys.argv[1], Path(directory), count)
