"""File writes that survive a power failure."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from scanwarden.errors import InputError, ScanwardenError


def sync_directory(directory: Path | str) -> None:
    """Fsync `directory`, which makes the names of its files durable."""
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class SharedDirectorySync:
    """Fsyncs one directory for many threads. Concurrent callers share the next fsync."""

    def __init__(self, directory: Path) -> None:
        self._directory, self._lock = directory, threading.Lock()
        self._tickets, self._synced_ticket = count(1), 0

    def __call__(self) -> None:
        """Block until an fsync that started after this call has completed."""
        ticket = next(self._tickets)
        with self._lock:
            if ticket > self._synced_ticket:
                last = next(self._tickets)
                sync_directory(self._directory)
                self._synced_ticket = last


def write_durably(path: Path, content: bytes) -> None:
    """Write `content` to `path` atomically, and fsync the file and its directory."""
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    sync_directory(path.parent)


def create_directory(directory: Path) -> Path:
    """Create `directory` and its parents, for this user only. Raises `InputError`."""
    with translate_write_errors(directory):
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    return directory


def write_file(path: Path, content: bytes, error_type: type[ScanwardenError] = InputError) -> None:
    """Create the parents of `path`, and write it durably. Raises `error_type`."""
    with translate_write_errors(path, error_type):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_durably(path, content)


@contextmanager
def translate_write_errors(
    path: Path, error_type: type[ScanwardenError] = InputError
) -> Iterator[None]:
    """Raise `error_type`, naming `path`, in place of an `OSError`."""
    try:
        yield
    except OSError as error:
        raise error_type(f"Cannot write to {path}: {error.strerror}.") from None
