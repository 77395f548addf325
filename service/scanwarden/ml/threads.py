"""Lets one analysis use the cores that other workers leave idle."""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache

_MAX_THREADS = 4
_THREAD_PREFIX = "analysis"


def map_in_threads[T, R](function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Map `function` over `items` in threads that never busy-wait. A nested call is serial."""
    # Waiting for the pool from one of its own threads could deadlock.
    is_nested = threading.current_thread().name.startswith(_THREAD_PREFIX)
    return list((map if is_nested else _get_executor().map)(function, items))


def start_in_thread[R](function: Callable[[], R]) -> Future[R]:
    """Start `function` beside the calling thread, which must not be one of `map_in_threads`."""
    return _get_executor().submit(function)


@cache
def _get_executor() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(min(os.process_cpu_count() or 1, _MAX_THREADS), _THREAD_PREFIX)
