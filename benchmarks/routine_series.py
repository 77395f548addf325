"""Seconds from the files of a 30-slice body series to its report, figure and SR, in a warm worker.

python -m benchmarks.routine_series
"""

import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.corpus import get_corpus_directory
from scanwarden.imaging.nifti import load_nifti
from scanwarden.imaging.volume import Volume
from scanwarden.pipeline.settings import load_settings
from scanwarden.workers.jobs import JobRequest, run_job
from tests.support.dicom import discover_scans, save_datasets, slice_volume

SOURCE = "clinical/repeats/prostatex0001_T2-tra_first.nii.gz"
T2 = {"ScanningSequence": "SE", "RepetitionTime": 5000, "EchoTime": 100, "FlipAngle": 150}


def time_job(volume, body_part):
    with tempfile.TemporaryDirectory() as directory:
        save_datasets(slice_volume(volume, BodyPartExamined=body_part, **T2), Path(directory, "in"))
        (scan,) = discover_scans(Path(directory, "in"))
        request = JobRequest(scan=scan, settings=load_settings(), output_directory=Path(directory))
        start = time.perf_counter()
        assert run_job(request).report.analyzer == "generic"
        return time.perf_counter() - start


def print_timings():
    source = load_nifti(get_corpus_directory() / SOURCE)
    slabs = [source.voxels, source.voxels[..., ::-1]]  # five slices each
    for repeats, body_part in ((3, "PROSTATE"), (3, ""), (30, "PROSTATE")):
        volume = Volume(voxels=np.concatenate(slabs * repeats, axis=2), affine=source.affine)
        seconds = statistics.median([time_job(volume, body_part) for _ in range(6)][1:])
        print(f"{volume.voxels.shape}, body part {body_part!r}: {seconds:.2f} s")


if __name__ == "__main__":
    print_timings()
