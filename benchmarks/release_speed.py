"""Time to a verdict beside another release, in one run.

    python -m benchmarks.release_speed PROGRAM [SCANS]

PROGRAM is that release's `scanwarden`. Needs Debian's dcmtk. The two take turns on each scan.
"""

import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks.corpus import get_corpus_directory, write_study_copies
from benchmarks.latency import SERIES
from benchmarks.serving import run_ready_service, send_and_wait_for_report
from tests.support import processes

NAMES = [name for name, route in SERIES.items() if route != "none"]


def print_row(label, seconds):
    other, own = np.median(seconds, axis=0)
    print(f"| {label} | {other:.2f} | {own:.2f} | {own / other:.2f} |", flush=True)


def time_services(programs, directory, scan_count):
    with ExitStack() as stack:
        services = []
        for index, program in enumerate(programs):
            (directory / str(index)).mkdir()
            with patch.object(processes, "SCANWARDEN", program):
                services.append(stack.enter_context(run_ready_service(directory / str(index))))
        for name in NAMES:
            source = get_corpus_directory() / "dicom" / name
            files = write_study_copies(source, scan_count, directory / name)
            seconds = []
            for study in np.array_split(files, scan_count):
                results = [send_and_wait_for_report(service, study) for service in services]
                assert {report["route"] for report, _, _ in results} == {SERIES[name]}
                seconds.append([elapsed for _, _, elapsed in results])
            print_row(f"Last image to verdict, {name}", seconds)


def time_screen(program):
    with tempfile.TemporaryDirectory() as directory:
        command = [
            program,
            "screen",
            get_corpus_directory() / "dicom" / NAMES[0],
            "--out",
            directory,
        ]
        start = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        return time.perf_counter() - start


def main(other_program, scan_count=5):
    programs, scan_count = (other_program, processes.SCANWARDEN), int(scan_count)
    print("| Median seconds | Other release | This one | Ratio |")
    seconds = [list(map(time_screen, programs)) for _ in range(scan_count)]
    print_row(f"Cold `screen`, {NAMES[0]}", seconds)
    with tempfile.TemporaryDirectory() as directory:
        time_services(programs, Path(directory), scan_count)


if __name__ == "__main__":
    main(*sys.argv[1:])
