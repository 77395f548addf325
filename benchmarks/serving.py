"""The service as a site would run it, for the benchmarks that send to it."""

import shutil
import time
from contextlib import contextmanager
from functools import partial
from itertools import groupby
from pathlib import Path

import psutil
from pydicom import dcmread

from scanwarden.pipeline.settings import load_settings
from tests.support.service import RunningService, run_storescu, wait_until

DCMTK = Path(shutil.which("dcmsend") or "dcmsend").parent


@contextmanager
def run_ready_service(directory, **settings):
    """Yield a ready service with the default timeouts and workers, not those of the tests."""
    defaults = {f"assembly__{key}": value for key, value in load_settings().assembly}
    service = RunningService(
        directory, defaults | {"workers__count": 0, "workers__warm_up": True} | settings
    )
    try:
        service.wait_until_ready()
        yield service
    finally:
        service.kill()


def send_and_wait_for_report(service, files):
    """Return the report on `files`, the seconds to send them, and the seconds until the report."""
    start = time.perf_counter()
    run_storescu(DCMTK, service.port, files)
    sent_at = time.perf_counter()
    (report,) = wait_for_reports(service, files)
    return report, sent_at - start, time.perf_counter() - sent_at


def wait_for_reports(service, files):
    """Return the reports once they cover all `files`, which have a directory for each study."""

    def list_reports_if_complete(study_uid, file_count):
        reports = service.list_reports(study_uid=study_uid)
        return sum(len(report["source"]["paths"]) for report in reports) == file_count and reports

    reports = []
    for _, group in groupby(files, lambda path: path.parent):
        study = list(group)
        study_uid = dcmread(study[0], stop_before_pixels=True).StudyInstanceUID
        is_complete = partial(list_reports_if_complete, study_uid, len(study))
        reports += wait_until(is_complete, 600, max_interval_seconds=0.05)
    return reports


def get_service_processes(service):
    """Return the main process of `service`, and its child processes."""
    return psutil.Process(service.process.pid), service.list_children()


def sum_cpu_seconds(processes):
    return sum(sum(process.cpu_times()[:2]) for process in processes)
