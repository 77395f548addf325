"""Run the service as a separate process, and send requests to it."""

import json
import os
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import httpx
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families
from pydicom import dcmread, uid
from pynetdicom import AE
from sqlalchemy import NullPool, create_engine

from scanwarden.network.streaming import reserve_responses_for_caller
from tests.support.processes import SCANWARDEN, start_command

_TEST_SETTINGS = {
    "dicom__port": 0,
    "http__port": 0,
    "assembly__pause_seconds": 0.3,
    "assembly__settle_seconds": 1,
    "assembly__study_settle_seconds": 1.5,
    "storage__min_free_mb": 1,
    "workers__count": 1,
    "workers__warm_up": False,
}
_STORESCU_FLAGS = {
    uid.ImplicitVRLittleEndian: "-xi",
    uid.ExplicitVRLittleEndian: "-xe",
    uid.ExplicitVRBigEndian: "-xb",
    uid.DeflatedExplicitVRLittleEndian: "-xd",
    uid.RLELossless: "-xr",
    uid.JPEGLosslessSV1: "-xs",
    uid.JPEGLSLossless: "-xt",
    uid.JPEG2000Lossless: "-xv",
    uid.JPEG2000: "-xw",
}


def wait_until(condition, timeout_seconds=60, max_interval_seconds=0.5):
    """Return the first truthy result of `condition`, or fail after `timeout_seconds`."""
    start = time.monotonic()
    while not (result := condition()):
        elapsed_seconds = time.monotonic() - start
        assert elapsed_seconds < timeout_seconds, f"condition is false after {timeout_seconds} s"
        # Frequent requests would take the processor from the work that they wait for.
        time.sleep(min(0.05 + elapsed_seconds / 8, max_interval_seconds))
    return result


def run_cli(*arguments, timeout=300, **options):
    """Run a command to its end. `options` are those of `subprocess.run`."""
    command = [SCANWARDEN, *map(str, arguments)]
    if options.keys() - {"env", "cwd"}:
        return subprocess.run(command, capture_output=True, text=True, timeout=timeout, **options)
    with TemporaryDirectory() as directory:
        outputs = [Path(directory, name) for name in ("stdout", "stderr")]
        status = start_command(arguments, *outputs, **options).wait(timeout)
        return subprocess.CompletedProcess(command, status, *(x.read_text() for x in outputs))


def run_storescu(dcmtk, port, files):
    """Send `files` with DCMTK over one association, in their own transfer syntax."""
    syntax = dcmread(files[0], stop_before_pixels=True).file_meta.TransferSyntaxUID
    command = [dcmtk / "storescu", "-R", _STORESCU_FLAGS[syntax], "127.0.0.1", str(port), *files]
    status = subprocess.run(command, timeout=120, env=os.environ | {"TCP_NODELAY": "1"}).returncode
    assert status == 0, f"storescu to port {port} ended with {status}"


def open_association(
    port, sop_class=uid.MRImageStorage, syntaxes=(uid.ExplicitVRLittleEndian,), title="MR1"
):
    sender = AE(title)
    sender.add_requested_context(sop_class, list(syntaxes))
    association = sender.associate("127.0.0.1", port)
    reserve_responses_for_caller(association)
    return association


def send_datasets(port, datasets, **options):
    """Send `datasets` over one association, and return the status of each C-STORE."""
    association = open_association(
        port, datasets[0].SOPClassUID, [datasets[0].file_meta.TransferSyntaxUID]
    )
    statuses = [association.send_c_store(dataset, **options).Status for dataset in datasets]
    association.release()
    return statuses


def find_worker_processes(process):
    """Return the worker processes that the service or Dask worker `process` has started."""
    workers = []
    for child in psutil.Process(process.pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            workers += (
                [child]
                if child.cmdline() and "resource_tracker" not in str(child.cmdline())
                else []
            )
    return workers


class Backend(NamedTuple):
    """The settings that select a database and a cluster, and that cluster's worker process."""

    settings: dict
    dask_worker: subprocess.Popen | None = None


LOCAL_BACKEND = Backend({})


class RunningService:
    """A `scanwarden serve` process. The keys of `overrides` have the form `section__key`."""

    def __init__(self, directory, overrides, config=None, backend=LOCAL_BACKEND):
        self.data, self.dask_worker = directory / "data", backend.dask_worker
        overrides = backend.settings | overrides
        self._database_url = overrides.get("storage__database_url")
        self._log = directory / f"service-{time.time_ns()}.log"
        variables = {
            f"SCANWARDEN_{k.upper()}": str(v) for k, v in (_TEST_SETTINGS | overrides).items()
        }
        arguments = ["serve", "--data-dir", self.data, *(["--config", config] if config else [])]
        self.environment = os.environ | variables
        self.process = start_command(arguments, self._log, self._log, self.environment)
        wait_until(lambda: '"listening"' in self.log or self.process.poll() is not None)
        assert self.process.poll() is None, self.log
        listening = json.loads(next(x for x in self.log.splitlines() if '"listening"' in x))
        self.port = listening["dicom_port"]
        self.http = httpx.Client(
            base_url=f"http://127.0.0.1:{listening['http_port']}", trust_env=False, timeout=30
        )

    @property
    def log(self):
        return self._log.read_text()

    def wait_until_ready(self):
        wait_until(lambda: self.http.get("/readyz").is_success)

    def list_reports(self, **filters):
        return self.http.get("/api/v1/reports", params={"limit": 1000, **filters}).json()["items"]

    def list_studies(self, **filters):
        return self.http.get("/api/v1/studies", params={"limit": 1000, **filters}).json()["items"]

    def read_metric(self, name, **labels):
        """Return the sum of the samples of `scanwarden_<name>` that have `labels`."""
        return sum(
            sample.value
            for family in text_string_to_metric_families(self.http.get("/metrics").text)
            for sample in family.samples
            if sample.name == f"scanwarden_{name}" and labels.items() <= sample.labels.items()
        )

    @contextmanager
    def connect_to_database(self):
        url = self._database_url or f"sqlite:///{self.data}/scanwarden.sqlite"
        engine = create_engine(url.replace("postgresql:", "postgresql+pg8000:"), poolclass=NullPool)
        with engine.connect() as connection:
            yield connection

    def query(self, statement):
        with self.connect_to_database() as connection:
            return connection.exec_driver_sql(statement).all()

    def wait_for_final_reports(self, file_count, timeout_seconds=120):
        """Return the current reports, once they are final and list `file_count` files in total."""

        def get_reports_if_settled():
            reports = self.list_reports()
            is_final = all(report["status"] == "final" for report in reports)
            paths = {path for report in reports for path in report["source"]["paths"]}
            return (
                is_final and len(paths) == file_count and not self.read_metric("stacks") and reports
            )

        return wait_until(get_reports_if_settled, timeout_seconds)

    def list_children(self):
        return psutil.Process(self.process.pid).children()

    def list_workers(self):
        return [
            *find_worker_processes(self.process),
            *(find_worker_processes(self.dask_worker) if self.dask_worker else ()),
        ]

    def find_analysis_process(self):
        """Return the process to suspend to block analysis: the Dask worker, or the local one."""
        if self.dask_worker:
            return psutil.Process(self.dask_worker.pid)
        # Pools take the latest fork first, and only the renderer's starts after this one.
        return sorted(self.list_workers(), key=lambda item: (item.create_time(), item.pid))[1]

    def kill(self):
        with suppress(ProcessLookupError):
            self.process.kill()
        self.process.wait()
        self.http.close()


def use_backend(name):
    """Mark a slow test to run on one backend, "local" or "distributed", and not on both."""
    return pytest.mark.parametrize("backend", [name], indirect=True)
