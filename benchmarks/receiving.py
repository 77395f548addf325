"""Instances received per second from DCMTK's storescu, beside Orthanc and storescp.

    python -m benchmarks.receiving [REPEATS]

Needs Debian's dcmtk and orthanc, and 25 GB in the temporary directory. Each receiver starts on an
empty directory and is sent ten copies of a series under new UIDs, over loopback.
"""

import json
import os
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.corpus import get_corpus_directory, write_study_copies
from benchmarks.serving import DCMTK, run_ready_service
from tests.support.peers import find_free_port, run_server
from tests.support.service import run_storescu, wait_until

SERIES = ("ge_cine-sax_SCD0000101", "philips_t1-mprage-elition_1", "siemens_t1-mprage-prisma_1")


def measure_send_rate(port, files, sender_count):
    """Return the instances per second at which `sender_count` senders store `files`."""
    os.sync()
    start = time.perf_counter()
    with ThreadPoolExecutor(sender_count) as threads:
        list(
            threads.map(
                lambda n: run_storescu(DCMTK, port, files[n::sender_count]), range(sender_count)
            )
        )
    return len(files) / (time.perf_counter() - start)


def measure_scanwarden(directory, files, sender_count):
    """Return the rates of acknowledging and of indexing. Long timeouts postpone the analysis."""
    with run_ready_service(
        directory, assembly__pause_seconds=600, assembly__settle_seconds=600
    ) as service:
        acknowledged_rate, start = (
            measure_send_rate(service.port, files, sender_count),
            time.perf_counter(),
        )
        wait_until(lambda: not service.read_metric("inbox_objects"))
        assert service.read_metric("instances_received_total") == len(files)
        return acknowledged_rate, 1 / (
            1 / acknowledged_rate + (time.perf_counter() - start) / len(files)
        )


def measure_scanwarden_under_load(directory, files, heads):
    """Return the rate of acknowledging while every core is analyzing `heads`."""
    with run_ready_service(directory) as service:
        run_storescu(DCMTK, service.port, heads)
        wait_until(lambda: service.read_metric("stacks", state="queued") > 6)
        acknowledged_rate = measure_send_rate(service.port, files, 1)
        assert service.read_metric("stacks", state="queued")
        return acknowledged_rate


def measure_orthanc(directory, files, sender_count):
    config = {"StorageDirectory": str(directory), "HttpServerEnabled": False}
    config |= {"DicomPort": (port := find_free_port()), "DicomThreadsCount": 8}
    (directory / "orthanc.json").write_text(json.dumps(config))
    with run_server(["Orthanc", directory / "orthanc.json"], port):
        return measure_send_rate(port, files, sender_count)


def measure_storescp(directory, files, sender_count):
    with run_server(
        [DCMTK / "storescp", "--fork", "-od", directory, (port := find_free_port())], port
    ):
        return measure_send_rate(port, files, sender_count)


def print_series(name, heads, directory, repeats):
    """Print the rates. Files are kept between runs: on ext4, deletion slows later writes."""
    files = write_study_copies(get_corpus_directory() / "dicom" / name, 10, directory / "sent")

    def measure_receivers(sender_count):
        directories = (Path(tempfile.mkdtemp(dir=directory)) for _ in range(4))
        return (
            *measure_scanwarden(next(directories), files, sender_count),
            measure_orthanc(next(directories), files, sender_count),
            measure_storescp(next(directories), files, sender_count),
            measure_scanwarden_under_load(next(directories), files, heads)
            if sender_count == 1
            else 0,
        )

    for sender_count, count in ((1, repeats), (8, repeats), (50, 1)):
        runs = [measure_receivers(sender_count) for _ in range(count)]
        own_rate, indexed_rate, orthanc_rate, storescp_rate, loaded_rate = map(
            statistics.median, zip(*runs, strict=True)
        )
        cells = [
            f"{x:.0f} ({x / orthanc_rate:.2f})" if x else ""
            for x in (own_rate, loaded_rate, indexed_rate)
        ]
        print(
            f"| {name}",
            sender_count,
            *cells,
            f"{orthanc_rate:.0f}",
            f"{storescp_rate:.0f} |",
            sep=" | ",
            flush=True,
        )


def main(repeats=3):
    print("| Series | Senders | Ours | While analysing | Indexed too | Orthanc | storescp |")
    with tempfile.TemporaryDirectory() as directory:
        heads = write_study_copies(
            get_corpus_directory() / "dicom" / "siemens_t1-2dflash-hfs_1", 30, Path(directory)
        )
        for name in SERIES:
            print_series(name, heads, Path(tempfile.mkdtemp(dir=directory)), repeats)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
