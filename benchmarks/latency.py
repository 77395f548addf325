"""Seconds from a scan's last image to its report in the API, and the processor time it costs.

    python -m benchmarks.latency [SCANS [SERIES...]]

Needs Debian's dcmtk. Copies of a series are sent under new UIDs, each once the last is reported.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.corpus import get_corpus_directory, write_study_copies
from benchmarks.serving import (
    get_service_processes,
    run_ready_service,
    send_and_wait_for_report,
    sum_cpu_seconds,
)

SERIES = {
    "siemens_t1-mprage-prisma_1": "brain-t1",
    "philips_t1-mprage-elition_1": "brain-t1",
    "ge_cine-sax_SCD0000101": "cardiac-sax",
    "siemens_phantom-acr-t1_1": "none",
}


def print_series(name, directory, scan_count):
    files = write_study_copies(
        get_corpus_directory() / "dicom" / name, scan_count, directory / "sent"
    )
    with run_ready_service(directory) as service:
        main_process, children = get_service_processes(service)
        before, times = [sum_cpu_seconds([main_process]), sum_cpu_seconds(children)], []
        for study in np.array_split(files, scan_count):
            report, _, seconds = send_and_wait_for_report(service, study)
            assert (report["route"], report["verdict"] != "error") == (SERIES[name], True)
            times.append(seconds)
        costs = (
            np.subtract([sum_cpu_seconds([main_process]), sum_cpu_seconds(children)], before)
            / scan_count
        )
    cells = (*np.percentile(times, (50, 95, 100)), *costs)
    print(f"| {name} |", " | ".join(f"{x:.2f}" for x in cells), "|", flush=True)


def main(scan_count=40, *names):
    print("| Series | Median | 95th percentile | Longest | Service's CPU | Workers' CPU |")
    for name in names or SERIES:
        with tempfile.TemporaryDirectory() as directory:
            print_series(name, Path(directory), scan_count)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:2]), *sys.argv[2:])
