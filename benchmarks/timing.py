"""Timers that the speed benchmarks share."""

import statistics
import time
from pathlib import Path

from scanwarden.inputs.discovery import find_scans
from scanwarden.workers.jobs import Job, JobRequest


def analyze_in_pool(pool, path, route, settings, output_directory):
    """Find the one scan at `path`, analyze it in `pool`, write its files and return its report."""
    (scan,) = find_scans([path], pool, route)
    request = JobRequest(scan=scan, settings=settings, output_directory=Path(output_directory))
    return Job(pool, request).result().report


def measure_median_seconds(function, repeats=3):
    def time_once():
        start = time.perf_counter()
        function()
        return time.perf_counter() - start

    return statistics.median(time_once() for _ in range(repeats))
