"""Stores received DICOM objects on disk, unmodified.

An object is written to partial/, synced and moved to inbox/ before it is acknowledged. Once it is
indexed in the database, it moves to objects/ under its content hash. No path has a header value.
The paths of single objects are strings, because pathlib takes longer than the system calls.
"""

import hashlib
import io
import os
import shutil
import threading
from collections.abc import Collection, Container, Sequence
from itertools import count, islice
from pathlib import Path
from typing import NamedTuple, Self

from scanwarden.storage.clock import ServiceClock
from scanwarden.utils.filesystem import SharedDirectorySync, sync_directory

# A pull is throttled to the indexing rate, so that live scans do not queue behind it in the inbox.
_BULK_BACKLOG, _BULK_WAIT_SECONDS = 512, 5
_MAX_BACKLOG = 100_000
_upload_numbers = count()
# A sender, and the service time at which its transfer began.
type TransferStart = tuple[str | None, float]


class Arrival(NamedTuple):
    """An object in the inbox."""

    nanoseconds: int
    content_hash: str
    is_bulk: bool = False  # pulled from an archive, so lower in priority than a live scan

    @classmethod
    def from_path(cls, path: str) -> Self:
        """Parse the `path` of a file in the inbox."""
        nanoseconds, content_hash, *bulk = path.rpartition("/")[2].removesuffix(".dcm").split("-")
        return cls(int(nanoseconds), content_hash, bool(bulk))

    @property
    def received_at(self) -> float:
        """The arrival time in seconds of service time."""
        return self.nanoseconds / 1e9

    @property
    def inbox_path(self) -> str:
        """The path before indexing, relative to the data directory."""
        return f"inbox/{self.nanoseconds}-{self.content_hash}{'-bulk' * self.is_bulk}.dcm"

    @property
    def final_path(self) -> str:
        """The path after indexing, relative to the data directory."""
        return f"objects/{self.content_hash[:2]}/{self.content_hash}.dcm"


class Upload:
    """An object that is being written to partial/."""

    def __init__(self, root: Path, preamble: bytes, identity: bytes) -> None:
        """Start the file. The content hash covers `identity` and the data, but not `preamble`."""
        self._path = f"{root}/partial/{next(_upload_numbers)}"
        self._hash = hashlib.sha256(identity)
        self._file = io.BufferedWriter(io.FileIO(self._path, "x"))
        self._file.write(preamble)

    @property
    def path(self) -> Path:
        """The file in partial/."""
        return Path(self._path)

    def write(self, data: bytes | memoryview) -> None:
        """Append `data` to the file and to the content hash."""
        self._file.write(data)
        self._hash.update(data)

    def seal(self) -> None:
        """Sync and close the file. It stays in partial/ until `move_to_inbox`."""
        with self._file:
            self._file.flush()
            os.fsync(self._file.fileno())

    def move_to_inbox(self, root: Path, nanoseconds: int, is_bulk: bool) -> Arrival:
        """Rename the file into inbox/. It is durable once that directory is synced."""
        arrival = Arrival(nanoseconds, self._hash.hexdigest()[:32], is_bulk)
        os.rename(self._path, f"{root}/{arrival.inbox_path}")  # noqa: PTH104
        return arrival

    def discard(self) -> None:
        """Delete and close the partial file."""
        self.path.unlink(missing_ok=True)
        # Closing the raw file skips the buffer flush, which would fail on a full disk.
        self._file.raw.close()


def list_inbox(root: Path) -> list[Arrival]:
    """Return the objects in the inbox, oldest first."""
    return sorted(Arrival.from_path(file.name) for file in root.glob("inbox/[0-9]*-*.dcm"))


def _move_file(source: str, target: str) -> None:
    """Move `source` unless it is already gone, and create the directory of `target` if needed."""
    try:
        os.replace(source, target)  # noqa: PTH105
    except FileNotFoundError:
        Path(target).parent.mkdir(exist_ok=True)
        if Path(source).exists():
            Path(source).replace(target)


class Spool:
    """The object directories under `root`, and a thread-safe list of the inbox's contents."""

    def __init__(self, root: Path, min_free_bytes: int, clock: ServiceClock) -> None:
        self.root, self.clock = root, clock
        self.wake_event = threading.Event()
        self.wakes_on_arrival = True
        self.queue_utilization = 0.0  # the fraction of the analysis queue in use
        self._min_free_bytes = min_free_bytes
        self._lock = threading.Condition()
        self._sync_inbox = SharedDirectorySync(root / "inbox")
        # Files in partial/ were never acknowledged, so their senders still have them.
        shutil.rmtree(root / "partial", ignore_errors=True)
        for name in ("partial", "inbox", "objects"):
            (root / name).mkdir(exist_ok=True)
        sync_directory(root)
        self._pending: dict[Arrival, TransferStart | None] = dict.fromkeys(list_inbox(root))
        self._last_nanoseconds = 0

    def has_free_space(self) -> bool:
        """Return whether the disk has more than `min_free_bytes` free."""
        return shutil.disk_usage(self.root).free > self._min_free_bytes

    def is_congested(self, is_bulk: bool) -> bool:
        """Return whether a queue is full. Half of each is reserved for live scans."""
        return max(self.queue_utilization, self.count_pending() / _MAX_BACKLOG) >= (
            0.5 if is_bulk else 1
        )

    def accept(
        self, uploads: Sequence[Upload], is_bulk: bool, start: TransferStart | None = None
    ) -> None:
        """Move sealed uploads to the inbox, and return once they are durable."""
        arrivals = []
        try:
            for upload in uploads:
                arrivals.append(upload.move_to_inbox(self.root, self._get_timestamp(), is_bulk))
            self._sync_inbox()
        finally:
            with self._lock:
                self._pending |= dict.fromkeys(arrivals, start)
                if self.wakes_on_arrival:
                    self.wake_event.set()
        if is_bulk:
            with self._lock:
                self._lock.wait_for(
                    lambda: self.count_pending() < _BULK_BACKLOG, _BULK_WAIT_SECONDS
                )

    def list_pending(self, limit: int | None, excluded: Container[Arrival] = ()) -> list[Arrival]:
        """Return the oldest `limit` objects in the inbox that are not in `excluded`."""
        with self._lock:
            return list(islice((item for item in self._pending if item not in excluded), limit))

    def list_transfer_starts(self, excluded: Container[Arrival]) -> list[TransferStart]:
        """Return when the transfers of the inbox's objects began, except those in `excluded`."""
        with self._lock:
            pending = self._pending.copy()
        return [start for arrival, start in pending.items() if start and arrival not in excluded]

    def count_pending(self) -> int:
        """Return the number of objects in the inbox."""
        return len(self._pending)

    def wait_until_indexed(self, timeout_seconds: float) -> bool:
        """Return whether the inbox's current objects are all indexed within the timeout."""
        with self._lock:
            pending = set(self._pending)
            return self._lock.wait_for(lambda: pending.isdisjoint(self._pending), timeout_seconds)

    def move_from_inbox(self, kept: Collection[Arrival], dropped: Collection[Arrival]) -> None:
        """Move `kept` to objects/, and delete `dropped`. Safe to repeat after a failure."""
        root = self.root
        directories = {f"{root}/objects", f"{root}/inbox"}
        for arrival in kept:
            target = f"{root}/{arrival.final_path}"
            directories.add(target.rpartition("/")[0])
            _move_file(f"{root}/{arrival.inbox_path}", target)
        for arrival in dropped:
            (self.root / arrival.inbox_path).unlink(missing_ok=True)
        for directory in directories:
            sync_directory(directory)
        with self._lock:
            for arrival in (*kept, *dropped):
                self._pending.pop(arrival, None)
            self._lock.notify_all()

    def _get_timestamp(self) -> int:
        """Return strictly increasing nanoseconds, so that no two arrivals share a file name."""
        with self._lock:
            self._last_nanoseconds = max(int(self.clock.now() * 1e9), self._last_nanoseconds + 1)
            return self._last_nanoseconds
