import os
import signal
import sys
import time
from concurrent.futures import CancelledError
from multiprocessing.connection import Connection
from pathlib import Path

import psutil
import pytest
from loky import process_executor

from scanwarden.errors import WorkerLostError
from scanwarden.inputs.discovery import read_instances
from scanwarden.workers.jobs import Job, JobRequest
from scanwarden.workers.pool import WorkerPool
from tests.support.dicom import PATIENT_NAME, build_axial_series, discover_scans, save_datasets
from tests.support.service import wait_until


def test_a_crash_or_a_hang_fails_its_own_job_alone():
    with WorkerPool(2, timeout_seconds=1.5) as pool:
        unaffected, crash = pool.submit(time.sleep, 1), pool.submit(os._exit, 1)
        hang = pool.submit(time.sleep, 60)
        with pytest.raises(WorkerLostError, match="crashed"):
            crash.result()
        with pytest.raises(WorkerLostError, match=r"timed out after 1\.5 s"):
            hang.result()
        assert (unaffected.result(), pool.submit(abs, -1).result()) == (None, 1)


def test_a_job_survives_a_dead_idle_worker_and_one_crash(tmp_path):
    def crash_once(marker=tmp_path / "crashed"):
        if not marker.exists():
            marker.touch()
            os._exit(1)
        return os.environ["OMP_NUM_THREADS"]

    with WorkerPool(1, timeout_seconds=30) as pool:
        os.kill(pool.submit(os.getpid).result(), signal.SIGKILL)
        assert pool.submit(crash_once).result() == "1"


def test_closing_the_pool_kills_running_jobs():
    with WorkerPool(1, timeout_seconds=60) as pool:
        worker = pool.submit(os.getpid).result()
        job = pool.submit(time.sleep, 60)
        wait_until(job.running)
    assert not psutil.pid_exists(worker)
    with pytest.raises(CancelledError):
        job.result()


def test_a_file_that_hangs_the_reader_does_not_affect_other_files(tmp_path):
    paths = [str(path) for path in save_datasets(build_axial_series([0, 1]), tmp_path)]
    os.mkfifo(tmp_path / "stuck.dcm")
    with WorkerPool(1, timeout_seconds=1) as pool:
        instances = list(
            read_instances([paths[0], str(tmp_path / "stuck.dcm"), paths[1]], Path(), pool)
        )
    assert [bool(instance.damage) for instance in instances] == [False, True, False]


def test_an_analysis_exception_gives_an_error_report_without_header_values(settings, tmp_path):
    class FailingPool(WorkerPool):
        def submit(self, *_):
            return super().submit(int, PATIENT_NAME)

    (stack,) = discover_scans(*save_datasets(build_axial_series([0]), tmp_path))
    with FailingPool(1, 30) as pool:
        report = Job(pool, JobRequest(scan=stack, settings=settings)).result().report
    assert (report.verdict, "ValueError" in report.headline) == ("error", True)
    assert PATIENT_NAME not in report.model_dump_json()


def test_a_worker_that_has_loaded_large_libraries_is_kept():
    def allocate_memory():
        sys.ballast = b"x" * 400_000_000
        # By default, loky checks a worker's memory at most once a second.
        assert process_executor._MEMORY_LEAK_CHECK_DELAY > 0
        process_executor._MEMORY_LEAK_CHECK_DELAY = -1

    with WorkerPool(1, 30) as pool:
        pid_before = pool.submit(os.getpid).result()
        pool.submit(allocate_memory).result()
        assert pool.submit(os.getpid).result() == pid_before


def test_a_worker_that_has_grown_past_the_limit_is_replaced(monkeypatch):
    monkeypatch.setattr("scanwarden.workers.pool._MAX_IDLE_BYTES", 1)
    with WorkerPool(1, 30) as pool:
        assert pool.submit(os.getpid).result() != pool.submit(os.getpid).result()


def test_an_exit_while_sending_the_result_is_a_crash():
    def exit_while_sending():
        Connection._send = lambda self, data: (os.write(self.fileno(), data[:9]), os._exit(1))

    with WorkerPool(1, timeout_seconds=30) as pool:
        with pytest.raises(WorkerLostError, match="crashed"):
            pool.submit(exit_while_sending).result(20)
        assert pool.submit(abs, -1).result() == 1


def test_crashes_during_startup_do_not_count_as_attempts(tmp_path):
    def exit_the_first_three_times():
        (tmp_path / str(os.getpid())).touch()
        if len(list(tmp_path.iterdir())) <= 3:
            os._exit(1)

    with WorkerPool(1, timeout_seconds=30, prepare=exit_the_first_three_times) as pool:
        assert pool.submit(abs, -1).result() == 1
