"""Seconds from the first byte to the last report through each interface, at two sizes.

    python -m benchmarks.interfaces [REPEATS]

Needs Debian's dcmtk. One warm service receives all inputs, each time under new UIDs.
"""

import shutil
import statistics
import sys
import tempfile
import time
from functools import partial
from io import BytesIO
from pathlib import Path

import scanwarden
from benchmarks import trial
from benchmarks.corpus import get_corpus_directory, write_study_copies
from benchmarks.serving import DCMTK, run_ready_service, wait_for_reports
from benchmarks.timing import measure_median_seconds
from scanwarden.network.stow import encode_multipart
from tests.support.service import run_cli, run_storescu

HEAD = "dicom/philips_t1-mprage-elition_1"
SERIES = (
    HEAD,
    "dicom/ge_cine-sax_SCD0000101",
    "clinical/body/philips_prostate-t2-endorectal_01",
    "clinical/diffusion/canon_dti-classic",
    "clinical/fmri/siemens_bold-mosaic",
    "dicom/siemens_phantom-acr-t1_1",
)


def send_by_dicom(service, files):
    run_storescu(DCMTK, service.port, files)


def send_by_http(service, files):
    body, headers = encode_multipart([path.read_bytes() for path in files])
    # As a file, it is sent in chunks. httpx copies the rest of one large body after each write.
    service.http.post(
        "/dicomweb/studies", content=BytesIO(body), headers=headers
    ).raise_for_status()


def time_service(service, send, write_input, repeats):
    """`write_input(directory)` returns the DICOM files, and the files that are sent for them."""
    seconds = []
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as directory:
            images, payload = write_input(Path(directory))
            start = time.perf_counter()
            send(service, payload)
            wait_for_reports(service, images)
            seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def time_screen(paths, repeats, **options):
    """Return the seconds of the command and of the function. Each run has a new output."""

    def run_command(output_directory):
        flags = [f"--{name}={value}" for name, value in options.items()]
        result = run_cli("screen", *paths, *flags, "--out", output_directory, timeout=None)
        assert result.returncode in (0, 1), result.stderr

    def run_function(output_directory):
        assert list(scanwarden.screen(paths, out=output_directory, **options))

    with tempfile.TemporaryDirectory() as directory:
        return [
            measure_median_seconds(lambda run=run: run(tempfile.mkdtemp(dir=directory)), repeats)
            for run in (run_command, run_function)
        ]


def write_copies(name, count, directory):
    files = write_study_copies(get_corpus_directory() / name, count, directory / "copies")
    return files, files


def write_zip(name, count, directory):
    files, _ = write_copies(name, count, directory)
    return files, [Path(shutil.make_archive(directory / "copies", "zip", directory / "copies"))]


def print_row(label, seconds):
    print(
        f"| {label}", *(f"{x:.1f}" if x else "" for x in seconds), sep=" | ", end=" |\n", flush=True
    )


def print_series(service, name, count, repeats):
    write_input = partial(write_copies, name, count)
    seconds = [
        time_service(service, f, write_input, repeats) for f in (send_by_dicom, send_by_http)
    ]
    with tempfile.TemporaryDirectory() as directory:
        write_input(Path(directory))
        print_row(f"{name} | {count}", seconds + time_screen([directory], repeats))


def print_zip(service, count, repeats):
    write_input = partial(write_zip, HEAD, count)
    http = time_service(service, send_by_http, write_input, repeats)
    with tempfile.TemporaryDirectory() as directory:
        _, archives = write_input(Path(directory))
        print_row(f"{HEAD}, zipped | {count}", [None, http, *time_screen(archives, repeats)])


def print_trial(subject_count, repeats):
    with tempfile.TemporaryDirectory() as text:
        subjects = list(trial.SUBJECT_SITES)[:: len(trial.SUBJECT_SITES) // subject_count]
        trial.build_trial(directory := Path(text), subjects)
        manifest, protocols = directory / "manifest.csv", directory / "protocols"
        seconds = time_screen([manifest], repeats, protocols=protocols)
        print_row(f"Trial subjects | {subject_count}", [None, None, *seconds])


def main(repeats=3):
    print("| Input | Copies | DICOM | HTTP | Command line | Python |")
    with tempfile.TemporaryDirectory() as directory, run_ready_service(Path(directory)) as service:
        for name in SERIES:
            for count in (1, 10):
                print_series(service, name, count, repeats)
        for count in (1, 10):
            print_zip(service, count, repeats)
    for subject_count in (3, 30):
        print_trial(subject_count, repeats)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
