"""The time and the peak memory of inputs at the stated limits. All are SYNTHETIC or enlarged.

python -m benchmarks.limits
"""

import math
import tempfile
import time
from pathlib import Path

import nibabel
import numpy as np
from scipy import ndimage

from benchmarks.corpus import get_corpus_directory
from benchmarks.peak_memory import read_peak_memory_gb
from benchmarks.serving import DCMTK, run_ready_service
from scanwarden.cohort.table import read_features
from scanwarden.imaging.nifti import NiftiScan
from scanwarden.imaging.reading import MAX_FRAMES
from scanwarden.imaging.volume import MAX_CINE_PIXELS, MAX_VOXELS
from scanwarden.pipeline.models import load_models
from scanwarden.pipeline.settings import load_settings
from scanwarden.utils.tables import MAX_ROWS
from scanwarden.workers.pool import WorkerPool
from scanwarden.workers.report_files import write_report_files
from tests.support.dicom import analyze_scan, build_axial_series, build_uids
from tests.support.large_inputs import save_enhanced_object
from tests.support.service import run_storescu, send_datasets, wait_until


def analyze_file(path, route):
    scan = NiftiScan(path=str(path), assumed_route=route)
    report = write_report_files(
        analyze_scan(scan, load_models(None), load_settings()), scan, path.parent
    )
    assert (report.route, bool(report.files)) == (route, True), report.findings


def run_and_measure(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return f"{time.perf_counter() - start:.0f} s | {read_peak_memory_gb():.2f} GB"


def print_row(name, function, *arguments):
    with WorkerPool(1, 600) as pool:
        print(f"| {name} | {pool.submit(run_and_measure, function, *arguments).result()} |")


def save_enlarged(source, axis_count, limit, path):
    """Enlarge the first `axis_count` axes of a NIfTI file to just under `limit` voxels."""
    image = nibabel.load(source)
    factor = 0.995 * (limit / math.prod(image.shape)) ** (1 / axis_count)
    factors = np.where(np.arange(4) < axis_count, factor, 1)
    voxels = ndimage.zoom(np.asarray(image.dataobj, np.int16), factors[: image.ndim], order=0)
    nibabel.Nifti1Image(voxels, image.affine / factors).to_filename(path)
    return path


def save_table(path):
    rng = np.random.default_rng(0)
    with path.open("w") as file:
        print("id", *(f"x{index}" for index in range(110)), sep=",", file=file)
        for index in range(MAX_ROWS):
            print(
                f"s{index}", *map("{:.4f}".format, rng.uniform(100, 999, 110)), sep=",", file=file
            )
    return path


def print_frames(directory):
    """Small series are sent one after another meanwhile, and the longest wait is printed."""
    path = save_enhanced_object(directory / "in", MAX_FRAMES)
    with run_ready_service(directory) as service:
        run_storescu(DCMTK, service.port, [path])
        start, waits = time.perf_counter(), []
        while not service.list_reports(study_uid="1.2.3"):
            send_datasets(
                service.port, build_axial_series([0, 5], **(uids := build_uids(len(waits))))
            )
            sent = time.perf_counter()
            wait_until(lambda uids=uids: service.list_reports(study_uid=uids["StudyInstanceUID"]))
            waits.append(time.perf_counter() - sent)
        seconds = time.perf_counter() - start
        peaks = (
            read_peak_memory_gb(service.process.pid),
            max(read_peak_memory_gb(p.pid) for p in service.list_workers()),
        )
    memory = "service {:.2f} GB, worker {:.2f} GB".format(*peaks)
    print(f"| {MAX_FRAMES:,} frames | {seconds:.0f} s | {memory} |")
    print(f"Other series waited {np.median(waits):.1f} s, and at most {max(waits):.1f} s.")


def main():
    head = get_corpus_directory() / "brain" / "ds000011" / "ds011-02_T1w.nii.gz"
    cine = get_corpus_directory() / "cardiac" / "acdc" / "patient090" / "patient090_4d.nii.gz"
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        print_row(
            "A head",
            analyze_file,
            save_enlarged(head, 3, MAX_VOXELS, directory / "head.nii"),
            "brain-t1",
        )
        print_row(
            "A cine",
            analyze_file,
            save_enlarged(cine, 2, MAX_CINE_PIXELS, directory / "cine.nii"),
            "cardiac-sax",
        )
        print_row("Reading a table", read_features, save_table(directory / "table.csv"))
        print_frames(directory)


if __name__ == "__main__":
    main()
