"""Worker processes that can crash or hang without affecting other jobs."""

import gc
import math
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import (
    BrokenExecutor,
    CancelledError,
    Executor,
    Future,
    ThreadPoolExecutor,
    wait,
)
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing.context import BaseContext
from queue import LifoQueue

import loky
import psutil
from loky.process_executor import ShutdownExecutorError
from threadpoolctl import threadpool_limits

from scanwarden.errors import WorkerLostError
from scanwarden.settings import Settings
from scanwarden.utils.logs import configure_logging, log

MAX_ATTEMPTS = 2
_MAX_DEFAULT_WORKERS = 8
_NICENESS = 10
_START_SECONDS, _START_RETRIES = 120, 3
# Multithreaded numerical libraries in several processes would oversubscribe the cores.
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_MAX_IDLE_BYTES = 2.5e9
_spare_workers: list[_Worker] = []


def get_worker_count(settings: Settings) -> int:
    """Return the configured number of workers, or a default from the CPU count."""
    return settings.workers.count or min(int(loky.cpu_count()), _MAX_DEFAULT_WORKERS)


def lower_process_priority() -> None:
    """Lower this process's priority, so that the listener acknowledges objects without delay."""
    os.nice(max(_NICENESS - os.nice(0), 0))


@contextmanager
def fork_spare_workers(count: int) -> Iterator[None]:
    """Fork `count` processes for the next pools, which saves each a second of imports.

    Call it before opening any file or socket. It does nothing where forking is unsafe.
    """
    can_fork = sys.platform == "linux" and threading.active_count() == 1
    gc.freeze()  # a collection would copy the shared pages, and takes 0.4 s at exit
    workers = [_Worker() for _ in range(count * can_fork)]
    for worker in workers:
        worker.fork()
    for worker in workers:
        worker.start()  # this starts threads, so it follows all forks
    _spare_workers.extend(workers)
    try:
        yield
    finally:
        _spare_workers.clear()
        for worker in workers:
            worker.close()


class WorkerPool(Executor):
    """An executor that retries a lost worker's job in a new one, then raises `WorkerLostError`."""

    def __init__(
        self, count: int, timeout_seconds: float, prepare: Callable[[], object] | None = None
    ) -> None:
        """`prepare` runs once in each new process, and does not count toward `timeout_seconds`."""
        self.count = count
        self._timeout = timeout_seconds
        self._threads = ThreadPoolExecutor(count, thread_name_prefix="worker")
        self._workers = [
            _spare_workers.pop() if _spare_workers else _Worker() for _ in range(count)
        ]
        # Last in, first out: a single scan stays in the process that is already warm.
        self._idle: LifoQueue[_Worker] = LifoQueue()
        for worker in self._workers:
            worker.prepare = prepare
            self._idle.put(worker)

    def submit[**P, T](self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        """Schedule `fn` in a worker process."""
        return self._threads.submit(self._run_with_retry, partial(fn, *args, **kwargs))

    def warm_up(self) -> list[Future[int]]:
        """Start every process in advance."""
        return [self.submit(os.getpid) for _ in self._workers]

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Stop the workers. With `cancel_futures`, running jobs are killed too."""
        self._threads.shutdown(wait=not cancel_futures, cancel_futures=cancel_futures)
        for worker in self._workers:
            worker.close()
        self._threads.shutdown(wait=wait)

    def __exit__(self, *_: object) -> None:
        self.shutdown(cancel_futures=True)

    def _run_with_retry[T](self, job: Callable[[], T]) -> T:
        worker = self._idle.get()
        try:
            for attempt in range(1, MAX_ATTEMPTS):
                try:
                    return worker.run(job, self._timeout)
                except WorkerLostError as error:
                    log.warning("worker_lost", attempt=attempt, cause=str(error))
            return worker.run(job, self._timeout)
        finally:
            self._idle.put(worker)


class _Worker:
    """One process in an executor of its own, because a dead process breaks its whole executor.

    loky, unlike multiprocessing, does not run the caller's script again in the new process.
    All use of its internals is here.
    """

    def __init__(self) -> None:
        self.prepare: Callable[[], object] | None = None
        self._is_prepared = False
        self._executor: loky.ProcessPoolExecutor | None = None
        self._closed = False
        self._lock = threading.RLock()

    def fork(self) -> None:
        self._executor = _create_executor(multiprocessing.get_context("fork"))
        self._executor._adjust_process_count()
        self._executor._result_queue._writer.close()  # or the next fork would inherit it

    def start(self) -> None:
        self._submit(os.getpid)

    def run[T](self, job: Callable[[], T], timeout: float) -> T:
        if self._is_prepared:
            try:
                if self._call(_get_resident_bytes, timeout) > _MAX_IDLE_BYTES:
                    self._kill()
            except WorkerLostError:
                log.warning("idle_worker_lost")  # not caused by this job, so not an attempt
        for _ in range(_START_RETRIES):
            with suppress(WorkerLostError):  # nor is a crash while loading the models
                self._ensure_prepared()
        self._ensure_prepared()
        return self._call(job, timeout)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._kill()

    def _ensure_prepared(self) -> None:
        if not self._is_prepared:
            self._call(partial(_prepare_worker, self.prepare), _START_SECONDS)
            self._is_prepared = True

    def _call[T](self, job: Callable[[], T], timeout: float) -> T:
        try:
            future, deadline = self._submit(job), time.monotonic() + timeout
            # In some builds of Python, a step of the wall clock ends a timed wait early.
            while not future.done() and (remaining := deadline - time.monotonic()) > 0:
                wait([future], remaining)
            result: T = future.result(0)
        except (BrokenExecutor, ShutdownExecutorError, TimeoutError) as error:
            self._kill()
            if self._closed:
                raise CancelledError from None
            is_timeout = isinstance(error, TimeoutError)
            failure = f"hung and timed out after {timeout:g} s" if is_timeout else "crashed"
            raise WorkerLostError(f"its worker process {failure}") from None
        return result

    def _submit[T](self, job: Callable[[], T]) -> Future[T]:
        with self._lock:
            if self._closed:
                raise CancelledError
            self._executor = self._executor or _create_executor()
            future: Future[T] = self._executor.submit(job)
            # While this end is open, loky waits forever for the rest of a dead worker's result.
            self._executor._result_queue._writer.close()
            return future

    def _kill(self) -> None:
        with self._lock:
            if self._executor is not None:
                feeder = self._executor._call_queue._thread
                self._executor.shutdown(kill_workers=True)
                # The thread frees a semaphore as it ends. Exiting before that causes a warning.
                if feeder:
                    feeder.join(1)
            self._executor, self._is_prepared = None, False


def _create_executor(context: BaseContext | None = None) -> loky.ProcessPoolExecutor:
    return loky.ProcessPoolExecutor(
        1, context=context, initializer=_initialize_worker, initargs=(os.getpid(),), env=_ONE_THREAD
    )


def _get_resident_bytes() -> int:
    return int(psutil.Process().memory_info().rss)


def _initialize_worker(parent_pid: int) -> None:
    os.environ.update(_ONE_THREAD)
    threadpool_limits(1)  # for the libraries that a forked process has inherited
    # With its pipe closed, loky cannot replace a worker that leaks memory. `_Worker` does that.
    loky.process_executor._MAX_MEMORY_LEAK_SIZE = math.inf
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle
    os.dup2(2, 1)  # decoders print, and the parent's stdout may be a stream of JSON
    configure_logging("error")
    parent = psutil.Process(parent_pid)
    threading.Thread(target=_exit_with_parent, args=(parent,), daemon=True).start()


def _prepare_worker(prepare: Callable[[], object] | None) -> None:
    if prepare:
        prepare()
        gc.freeze()  # otherwise each full collection scans the libraries


def _exit_with_parent(parent: psutil.Process) -> None:
    """Exit when `parent` does, since a killed parent cannot stop its workers."""
    parent.wait()
    os._exit(1)
