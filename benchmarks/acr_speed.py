"""One ACR series from a cold start, beside hazen's eight tasks, and in a warm worker.

    python -m benchmarks.acr_speed HAZEN [REPEATS]

HAZEN is the `hazen` command of an environment of its own (`pip install hazen==2.0.0`).
"""

import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.corpus import get_corpus_directory
from scanwarden.analysis.site import NO_SITE
from scanwarden.imaging.body import UNKNOWN_BODY
from scanwarden.pipeline.settings import load_settings
from scanwarden.workers.jobs import JobRequest, run_job
from tests.support.dicom import discover_scans
from tests.support.processes import SCANWARDEN

SERIES = "clinical/phantom/acr-large_siemens-solafit_t1_1"
HAZEN_TASKS = (
    *("geometric_accuracy", "spatial_resolution", "slice_thickness", "slice_position"),
    *("uniformity", "ghosting", "snr", "low_contrast_object_detectability"),
)


def time_command(*arguments):
    """Return the wall and CPU seconds of a command that runs in an empty directory."""
    with tempfile.TemporaryDirectory() as directory:
        shutil.copytree(get_corpus_directory() / SERIES, Path(directory) / "series")
        before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
        subprocess.run(arguments, cwd=directory, check=True, capture_output=True)
        seconds, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    return seconds, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def time_warm_job():
    """Return the wall and CPU seconds of the service's job, with its figure and its SR."""
    (scan,) = discover_scans(get_corpus_directory() / SERIES)
    with tempfile.TemporaryDirectory() as directory:
        request = JobRequest(
            scan=scan,
            settings=load_settings(),
            site=NO_SITE,
            body=UNKNOWN_BODY,
            output_directory=Path(directory),
        )
        start, cpu_start = time.perf_counter(), time.process_time()
        assert run_job(request).report.analyzer == "phantom"
        return time.perf_counter() - start, time.process_time() - cpu_start


def print_median(label, timings):
    wall, cpu = map(statistics.median, zip(*timings, strict=True))
    print(f"{label}: {wall:.2f} s, {cpu:.2f} s of CPU")
    return wall, cpu


def print_comparison(hazen, repeats="3"):
    runs = range(int(repeats))
    print_median("Warm worker", [time_warm_job() for _ in range(6)][1:])
    screen = (SCANWARDEN, "screen", "series", "--out", "reports")
    ours = print_median("scanwarden screen", [time_command(*screen) for _ in runs])
    tasks = [
        print_median(f"hazen {task}", [time_command(hazen, f"acr_{task}", "series") for _ in runs])
        for task in HAZEN_TASKS
    ]
    theirs = print_median("hazen, all tasks", [tuple(map(sum, zip(*tasks, strict=True)))])
    print(f"Ratio: {theirs[0] / ours[0]:.1f} in wall time, {theirs[1] / ours[1]:.1f} in CPU time")


if __name__ == "__main__":
    print_comparison(*sys.argv[1:])
