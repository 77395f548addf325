"""Runs jobs on other machines through a Dask scheduler. They must share this filesystem."""

import multiprocessing
import os
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

from distributed import Client, KilledWorker, Security, get_worker

from scanwarden.errors import ClusterError, WorkerLostError
from scanwarden.settings.service import ClusterSettings
from scanwarden.utils.logs import log
from scanwarden.version import __version__
from scanwarden.workers.pool import WorkerPool

_MAX_JOBS = 256
_CONNECT_SECONDS, _POLL_SECONDS = 30, 1
_POOL_LOCK = threading.Lock()


class ClusterPool(Executor):
    """An executor whose jobs wait, and are not lost, while the scheduler or workers are down."""

    def __init__(
        self, settings: ClusterSettings, timeout_seconds: float, shared_directory: Path
    ) -> None:
        """A job raises `ClusterError` on a worker that lacks `shared_directory`."""
        self._settings = settings
        # The umask cannot be read without setting it.
        os.umask(umask := os.umask(0o077))
        self._process_context = (Path.cwd(), shared_directory, umask)
        self._timeout, self.count = timeout_seconds, 0
        self._closed = threading.Event()
        self._client = self._connect()
        self._threads = ThreadPoolExecutor(_MAX_JOBS, thread_name_prefix="cluster")
        self.on_change: Callable[[], object] = lambda: None
        self._refresh_connection()
        if not self.count:
            log.warning("waiting_for_dask_workers")
        threading.Thread(target=self._monitor_connection, daemon=True).start()

    def submit[**P, T](self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        """Schedule `fn` on a Dask worker."""
        return self._threads.submit(self._run_job, partial(fn, *args, **kwargs))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Cancel all jobs and disconnect, regardless of the arguments."""
        self._closed.set()
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._client.close(timeout=_CONNECT_SECONDS)

    def _connect(self) -> Any:
        settings, security = self._settings, None
        try:
            if settings.certificate:
                security = Security(
                    require_encryption=True,
                    tls_ca_file=str(settings.trusted or settings.certificate),
                    tls_client_cert=str(settings.certificate),
                    tls_client_key=settings.key and str(settings.key),
                )
            options = {"timeout": _CONNECT_SECONDS, "security": security, "set_as_default": False}
            return Client(settings.address, **options)
        except Exception as error:  # socket, TLS and Dask errors share no base class
            raise ClusterError(
                f"Cannot reach the Dask scheduler at {settings.address}: {error.__cause__ or error}"
            ) from None

    def _refresh_connection(self) -> None:
        try:
            if not _is_connected(old_client := self._client):
                self._set_count(0)
                # Dask's own reconnection gives up after a while, and may drop jobs on the way.
                self._client = self._connect()
                old_client.close(timeout=_CONNECT_SECONDS)
            self._set_count(sum(self._client.nthreads().values()))
        except Exception:
            self._set_count(0)

    def _set_count(self, thread_count: int) -> None:
        if (count := min(thread_count, _MAX_JOBS)) != self.count:
            self.count = count
            self.on_change()

    def _monitor_connection(self) -> None:
        while not self._closed.wait(_POLL_SECONDS):
            self._refresh_connection()

    def _run_job[T](self, job: Callable[[], T]) -> T:
        task = partial(_run_on_worker, __version__, self._timeout, *self._process_context, job)
        while not self._closed.is_set():
            client = self._client
            try:
                result, error = self._await_result(client, task)
            except KilledWorker:
                raise WorkerLostError("it took down several Dask workers in turn") from None
            except ModuleNotFoundError:
                raise ClusterError("scanwarden is not installed on a Dask worker") from None
            except Exception as failure:
                if _is_connected(client) and not isinstance(failure, CancelledError | OSError):
                    raise
                self._closed.wait(_POLL_SECONDS)  # the job was lost with the scheduler
                continue
            if error:
                raise error
            typed_result: T = result
            return typed_result
        raise CancelledError

    def _await_result(self, client: Any, task: Callable[[], object]) -> Any:
        if _is_connected(client):
            future = client.submit(task, pure=False)
            while _is_connected(client):
                with suppress(TimeoutError):
                    return future.result(_POLL_SECONDS)
        raise CancelledError


def _is_connected(client: Any) -> bool:
    """A scheduler that shuts down may end the stream of results, and leave the status as it is."""
    return client.status == "running" and not client._handle_report_task.done()


def _run_on_worker[T](
    version: str,
    timeout: float,
    cwd: Path,
    shared_directory: Path,
    umask: int,
    job: Callable[[], T],
) -> tuple[T | None, Exception | None]:
    """Run `job` in a subprocess, because Dask cannot stop a job that hangs.

    An error is returned, not raised: Dask would log it, and it may quote a header.
    """
    try:
        if version != __version__:
            raise ClusterError(f"a Dask worker has scanwarden {__version__}, not {version}")
        if not shared_directory.is_dir():
            raise ClusterError("a Dask worker does not see our files at the same path")
        with _POOL_LOCK:
            pool = _get_local_pool(get_worker().state.nthreads, timeout)
        return pool.submit(_run_in_context, cwd, umask, job).result(), None
    except CancelledError:
        raise
    except Exception as error:
        return None, error


@cache
def _get_local_pool(count: int, timeout: float) -> WorkerPool:
    # Dask's nanny forbids children, which could outlive the worker. These exit with their parent.
    multiprocessing.current_process().daemon = False
    return WorkerPool(count, timeout)


def _run_in_context[T](cwd: Path, umask: int, job: Callable[[], T]) -> T:
    os.umask(umask)
    with suppress(OSError):  # it matters only to relative paths
        os.chdir(cwd)
    return job()
