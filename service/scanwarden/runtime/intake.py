"""Moves received objects from the inbox into the database.

Slow objects, whose header is large or whose pixels must be compared with a stored copy, are
deferred to a second reader, so that they delay only their own series.
"""

import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from sqlalchemy.orm import Session

from scanwarden.errors import WorkerLostError
from scanwarden.imaging.content import ImageContent, read_content
from scanwarden.imaging.instance import Instance
from scanwarden.inputs.discovery import read_instances
from scanwarden.runtime.alternating_executor import AlternatingExecutor
from scanwarden.runtime.completion import CompletionDetector
from scanwarden.runtime.header_reader import NOT_READ, read_entry, read_entry_quickly
from scanwarden.storage.data_directory import DataDirectory
from scanwarden.storage.files import purge_deleted_files
from scanwarden.storage.index_entries import IndexEntry, create_index_entry
from scanwarden.storage.indexing import ContentsByPath, Disposition, index_instances
from scanwarden.storage.instances import find_copies, select_versions
from scanwarden.storage.spool import Arrival

_FILES_PER_JOB, _MAX_BATCH_SIZE, _MAX_DEFERRED_BATCH_SIZE = 128, 1024, 64
_POLL_SECONDS = 0.03


class _Batch(NamedTuple):
    entries: dict[Arrival, IndexEntry]
    contents: ContentsByPath


class Intake:
    """Indexes the inbox in batches, with readers that do not share the analysis workers."""

    def __init__(
        self,
        data: DataDirectory,
        readers: Executor,
        slow_readers: Executor,
        gather_seconds: float = 0.3,
    ) -> None:
        self._data, self._slow_readers = data, slow_readers
        self._readers = AlternatingExecutor(readers, slow_readers, lambda: not self.deferred)
        self._gather_seconds = gather_seconds
        self._threads = ThreadPoolExecutor(2, thread_name_prefix="intake")
        self._fast: Future[_Batch] | None = None
        self._slow: Future[_Batch] | None = None
        self._unindexed: _Batch | None = None
        self.deferred: dict[Arrival, IndexEntry] = {}
        self.completion = CompletionDetector()

    def run_step(self) -> None:
        """Index the batches that have been read, and start reading the next, without blocking."""
        self._index_fast_batch()  # if the last attempt failed
        if (fast := self._fast) and fast.done():
            self._fast = None
            self._unindexed = self._defer_slow_objects(fast.result())
        self._start_fast_read()
        self._index_fast_batch()
        if (slow := self._slow) and slow.done():
            self._slow = None if slow.exception() else slow
            self._index_batch(slow.result())
            self._slow = None
        if self._slow is None and self.deferred:
            self._slow = self._submit_read(partial(self._read_slow_batch, self._select_deferred()))

    def index_all(self) -> None:
        """Index the whole inbox. Use only on a data directory that no service is using."""
        while self._data.spool.count_pending():
            wait(filter(None, (self._fast, self._slow)), return_when=FIRST_COMPLETED)
            self.run_step()

    def _index_fast_batch(self) -> None:
        if self._unindexed:
            self._index_batch(self._unindexed)
            self._unindexed = None

    def _start_fast_read(self) -> None:
        # A running read wakes the coordinator when it ends, so arrivals need not.
        spool = self._data.spool
        spool.wakes_on_arrival = self._fast is None
        excluded = {*self.deferred, *(self._unindexed.entries if self._unindexed else ())}
        if self._fast is None and spool.count_pending() > len(excluded):
            spool.wakes_on_arrival = False
            self._fast = self._submit_read(partial(self._read_fast_batch, excluded))

    def _submit_read(self, read: Callable[[], _Batch]) -> Future[_Batch]:
        future = self._threads.submit(read)
        future.add_done_callback(lambda _: self._data.spool.wake_event.set())
        return future

    def _select_deferred(self) -> dict[Arrival, IndexEntry]:
        """Return the oldest deferred objects, up to the first large header, to limit memory."""
        selected = {}
        for arrival, entry in islice(self.deferred.items(), _MAX_DEFERRED_BATCH_SIZE):
            selected[arrival] = entry
            if entry.damage == NOT_READ:
                break
        return selected

    def _read_fast_batch(self, excluded: set[Arrival]) -> _Batch:
        """Read objects as they arrive, until the senders pause or `gather_seconds` have passed."""
        # Each batch costs a commit and several syncs, which delay the listener's syncs.
        deadline, entries = time.monotonic() + self._gather_seconds, dict[Arrival, IndexEntry]()
        list_pending = self._data.spool.list_pending
        while arrivals := list_pending(_MAX_BATCH_SIZE - len(entries), excluded | entries.keys()):
            next_poll = time.monotonic() + _POLL_SECONDS
            entries |= self._read_entries(arrivals, self._readers, read_entry_quickly)
            if time.monotonic() >= deadline:
                break
            time.sleep(max(next_poll - time.monotonic(), 0))
        return _Batch(entries, {})

    def _read_entries(
        self, arrivals: list[Arrival], readers: Executor, read: Callable[[str, Path], IndexEntry]
    ) -> dict[Arrival, IndexEntry]:
        paths, entries = (arrival.inbox_path for arrival in arrivals), {}
        items = read_instances(paths, self._data.spool.root, readers, read, _FILES_PER_JOB)
        for arrival, item in zip(arrivals, items, strict=True):
            if isinstance(item, Instance):  # it crashed the reader
                item = create_index_entry(item.model_copy(update={"path": arrival.final_path}))
            entries[arrival] = item
        return entries

    def _read_slow_batch(self, entries: dict[Arrival, IndexEntry]) -> _Batch:
        unread = [arrival for arrival, entry in entries.items() if entry.damage == NOT_READ]
        entries |= self._read_entries(unread, self._slow_readers, read_entry)
        counts = Counter(entry.uid_key for entry in entries.values())
        with Session(self._data.database) as session:
            copies = find_copies(session, counts.keys())
        files: dict[str, str] = {}
        for arrival, entry in entries.items():
            versions = select_versions(copies[entry.uid_key], entry.record)
            files = {copy.path: copy.path for copy in versions} | files
            if versions or counts[entry.uid_key] > 1:
                files[entry.path] = arrival.inbox_path
        contents = {path: self._read_content(file) for path, file in files.items()}
        return _Batch(entries, contents)

    def _read_content(self, path: str) -> ImageContent | None:
        with suppress(WorkerLostError):
            return self._slow_readers.submit(read_content, self._data.spool.root / path).result()
        return None

    def _defer_slow_objects(self, batch: _Batch) -> _Batch:
        """Return the fast objects. Defer copies of a deferred object too, so the later one wins."""
        keys = {entry.uid_key for entry in self.deferred.values()}
        remaining: dict[Arrival, IndexEntry] = {}
        for arrival, entry in batch.entries.items():
            is_slow = entry.damage == NOT_READ or (keys and entry.uid_key in keys)
            (self.deferred if is_slow else remaining)[arrival] = entry
        return _Batch(remaining, batch.contents)

    def _index_batch(self, batch: _Batch) -> None:
        with self._data.transaction() as session:
            dispositions = index_instances(session, self._data, *batch)
        # After a crash at this point, the files are still in the inbox and are indexed again.
        kept, dropped, postponed = (
            [arrival for arrival, found in dispositions.items() if found is disposition]
            for disposition in Disposition
        )
        self._data.spool.move_from_inbox(kept, dropped)
        self.completion.add_entries(batch.entries[arrival] for arrival in kept)
        for arrival in (*kept, *dropped):
            self.deferred.pop(arrival, None)
        self.deferred |= {arrival: batch.entries[arrival] for arrival in postponed}
        if batch.contents:
            purge_deleted_files(self._data)
