"""Stores what discovery found in files, for as long as they are unchanged."""

import hashlib
import os
import sqlite3
import time
import zlib
from contextlib import closing, suppress
from pathlib import Path
from typing import Self

from scanwarden.utils.sequences import DiskBackedList
from scanwarden.version import __version__

FILENAME = ".discovery.sqlite"
_SCHEMA = """CREATE TABLE IF NOT EXISTS items (
    scope, key, stamp, value, checksum, PRIMARY KEY (scope, key)
) WITHOUT ROWID"""
_VERSION_CHECKSUM = zlib.crc32(__version__.encode())
_LOCK_TIMEOUT_SECONDS = 1
# The coarsest steps of file times: a kernel tick, and FAT's, which has no fractions of a second.
_FINE_TICK_NS, _COARSE_TICK_NS = 20_000_000, 2_000_000_000


def hash_text(text: str) -> bytes:
    """Return a 16-byte digest of `text`, which may be a path that is not UTF-8."""
    return hashlib.sha256(text.encode("utf-8", "surrogatepass")).digest()[:16]


def build_stamp(label: str, status: os.stat_result) -> str | None:
    """Return text that changes with `label`, and when the file of `status` is written or replaced.

    Return None if the file changed so recently that another write could keep its times.
    """
    changed_ns = status.st_ctime_ns
    tick_ns = _FINE_TICK_NS if changed_ns % 1_000_000_000 else _COARSE_TICK_NS
    if abs(time.time_ns() - changed_ns) <= tick_ns:
        return None
    return f"{label}\0{status.st_size} {status.st_mtime_ns} {changed_ns} {status.st_ino}\0"


class DiscoveryCache:
    """Values by scope and key, in `directory`. Each is valid for one stamp and version.

    Only the values are stored as text, and the rest as digests. New values are written on close. A
    database that is damaged, locked or read-only gives misses, and no error.
    """

    def __init__(self, directory: Path) -> None:
        self._path = directory / FILENAME
        self._new_rows: DiskBackedList[tuple[bytes, bytes, bytes, bytes, int]] = DiskBackedList()
        self._reader = self._connect() if os.path.isfile(self._path) else None  # noqa: PTH113

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._close_reader()
        if self._new_rows and not self._write_rows():
            self._write_rows()  # the failed attempt has deleted a damaged database

    def load_values(self, scope: str, key: str | None = None) -> dict[bytes, str]:
        """Return the values in `scope`, or only that of `key`, by the `hash_text` of the stamp."""
        if self._reader is None:
            return {}
        query, names = "SELECT stamp, value, checksum FROM items WHERE scope = ?", [scope]
        if key is not None:
            query, names = f"{query} AND key = ?", [scope, key]
        try:
            return {
                stamp: value.decode()
                for stamp, value, checksum in self._reader.execute(query, [*map(hash_text, names)])
                if zlib.crc32(value, _VERSION_CHECKSUM) == checksum
            }
        except (sqlite3.Error, TypeError, ValueError) as error:  # damage may change a type
            self._handle_error(error)
            return {}

    def save_value(self, scope: str, key: str, stamp: str, value: str) -> None:
        """Replace the value of `key` in `scope`."""
        content = value.encode()
        checksum = zlib.crc32(content, _VERSION_CHECKSUM)
        self._new_rows.append(
            (hash_text(scope), hash_text(key), hash_text(stamp), content, checksum)
        )

    def delete_database(self) -> None:
        """Delete all values that have been written."""
        self._close_reader()
        with suppress(OSError):
            self._path.unlink()

    def _connect(self) -> sqlite3.Connection | None:
        with suppress(sqlite3.Error):
            # One transaction for all reads, so that each does not lock the file again.
            return sqlite3.connect(
                self._path, timeout=_LOCK_TIMEOUT_SECONDS, autocommit=False, check_same_thread=False
            )
        return None

    def _close_reader(self) -> None:
        if self._reader:
            self._reader.close()
        self._reader = None

    def _write_rows(self) -> bool:
        with suppress(OSError):
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if (connection := self._connect()) is None:
            return False
        try:
            with closing(connection), connection:
                connection.execute(_SCHEMA)
                connection.executemany("REPLACE INTO items VALUES (?, ?, ?, ?, ?)", self._new_rows)
        except (sqlite3.Error, ValueError) as error:
            self._handle_error(error)
            return False
        return True

    def _handle_error(self, error: Exception) -> None:
        self._close_reader()
        if getattr(error, "sqlite_errorcode", None) != sqlite3.SQLITE_BUSY:
            self.delete_database()
