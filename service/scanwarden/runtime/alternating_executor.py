"""Shares jobs between two executors."""

from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import Any


class AlternatingExecutor(Executor):
    """Submits every other job to `spare` while it is free, so that a backlog uses two cores."""

    def __init__(self, main: Executor, spare: Executor, is_spare_free: Callable[[], bool]) -> None:
        self._main, self._spare, self._is_spare_free = main, spare, is_spare_free
        self._main_job: Future[Any] | None = None

    def submit[**P, T](self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        """Schedule `fn`. Call it from one thread at a time."""
        main_job, self._main_job = self._main_job, None
        if main_job and not main_job.done() and self._is_spare_free():
            return self._spare.submit(fn, *args, **kwargs)
        self._main_job = job = self._main.submit(fn, *args, **kwargs)
        return job
