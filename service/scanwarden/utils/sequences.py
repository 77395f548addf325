"""Sequences and iterators for more items than fit in memory."""

import os
import pickle
import tempfile
import weakref
from array import array
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

# Enough to keep the workers busy while one of them is blocked on a slow item.
_PREFETCH_COUNT = 256


class DiskBackedList[T](Sequence[T]):
    """An append-only list in an anonymous temporary file, private to this process."""

    def __init__(self, items: Iterable[T] = ()) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._ends = array("Q", [0])
        for item in items:
            self.append(item)

    def append(self, item: T) -> None:
        """Pickle `item` to the end of the file."""
        self._ends.append(self._ends[-1] + self._file.write(pickle.dumps(item)))

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __getitem__(self, index: Any) -> Any:
        position = range(len(self))[index]
        start, end = self._ends[position : position + 2]
        self._file.flush()
        return pickle.loads(os.pread(self._file.fileno(), end - start, start))


class LazySequence[U](Sequence[U]):
    """A sequence that calls `load(sources[index])` on every access, without caching."""

    def __init__[T](self, load: Callable[[T], U], sources: Sequence[T]) -> None:
        self._load, self._sources = load, sources

    def __len__(self) -> int:
        return len(self._sources)

    def __getitem__(self, index: Any) -> Any:
        return self._load(self._sources[index])


def prefetch_jobs[T, U](submit: Callable[[T], U], items: Iterable[T]) -> Iterator[tuple[T, U]]:
    """Yield `(item, submit(item))` in order, submitting a bounded number of `items` in advance."""
    jobs: deque[tuple[T, U]] = deque()
    for item in items:
        jobs.append((item, submit(item)))
        if len(jobs) > _PREFETCH_COUNT:
            yield jobs.popleft()
    while jobs:
        yield jobs.popleft()
