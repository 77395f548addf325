"""Receives one object into the spool."""

import threading
from collections.abc import Sequence
from enum import StrEnum

from scanwarden.storage.spool import Spool, Upload

_BYTES_BETWEEN_SPACE_CHECKS = 1 << 20


class RefusalReason(StrEnum):
    """The reason why an object was not stored."""

    DISK_FULL = "disk_full"
    QUEUE_FULL = "queue_full"
    WRITE_FAILED = "write_failed"
    TOO_LARGE = "too_large"
    EMPTY = "empty"
    NOT_DICOM = "not_dicom"
    INTERRUPTED = "interrupted"


class Transfer:
    """An incoming object. After a refusal, data is discarded until the sender can be answered."""

    def __init__(
        self,
        spool: Spool,
        sender: str | None,
        max_bytes: int,
        preamble: bytes = b"",
        identity: bytes = b"",
        *,
        is_bulk: bool,
    ) -> None:
        self.sender, self._is_bulk = sender, is_bulk
        self.started_at = spool.clock.now()
        self._spool, self._bytes_left, self._max_bytes = spool, max_bytes, max_bytes
        self._bytes_until_check = 0
        # A connection can close in one thread while its last object is synced in another.
        self._lock = threading.RLock()
        self._state: Upload | RefusalReason
        try:
            self._state = RefusalReason.QUEUE_FULL
            if not spool.is_congested(is_bulk):
                self._state = Upload(spool.root, preamble, identity)
        except OSError:
            self._state = RefusalReason.WRITE_FAILED

    def write(self, data: bytes | memoryview) -> None:
        """Append `data`, or refuse the object if it exceeds a limit or the write fails."""
        with self._lock:
            self._bytes_left -= len(data)
            self._bytes_until_check -= len(data)
            if isinstance(self._state, RefusalReason):
                return
            try:
                if self._bytes_left < 0:
                    self.refuse(RefusalReason.TOO_LARGE)
                elif not self._check_free_space():
                    self.refuse(RefusalReason.DISK_FULL)
                else:
                    self._state.write(data)
            except OSError:
                self.refuse(RefusalReason.WRITE_FAILED)

    def _check_free_space(self) -> bool:
        if self._bytes_until_check > 0:
            return True
        self._bytes_until_check = _BYTES_BETWEEN_SPACE_CHECKS
        return self._spool.has_free_space()

    def seal(self) -> RefusalReason | None:
        """End the object, ready for `commit_transfers`. Return the reason if it is refused."""
        with self._lock:
            if self._bytes_left == self._max_bytes:
                self.refuse(RefusalReason.EMPTY)
            try:
                if isinstance(self._state, Upload):
                    self._state.seal()
            except OSError:
                self.refuse(RefusalReason.WRITE_FAILED)
            return self._state if isinstance(self._state, RefusalReason) else None

    def finish(self) -> RefusalReason | None:
        """Seal and commit the object. Return None once it is durable, or else the reason."""
        with self._lock:
            return self.seal() or commit_transfers(self._spool, [self], is_bulk=self._is_bulk)

    @property
    def upload(self) -> Upload | None:
        """The file being written, or None if the object is refused."""
        return self._state if isinstance(self._state, Upload) else None

    def refuse(self, reason: RefusalReason) -> None:
        """Discard the object for `reason`, unless it is already refused."""
        with self._lock:
            if isinstance(self._state, Upload):
                upload, self._state = self._state, reason
                upload.discard()


def commit_transfers(
    spool: Spool, sealed: Sequence[Transfer], *, is_bulk: bool
) -> RefusalReason | None:
    """Move the `sealed` objects to the inbox together. Return None once they are durable."""
    start = (sealed[0].sender, sealed[0].started_at) if sealed else None
    try:
        spool.accept([transfer.upload for transfer in sealed if transfer.upload], is_bulk, start)
    except OSError:
        for transfer in sealed:
            transfer.refuse(RefusalReason.WRITE_FAILED)
        return RefusalReason.WRITE_FAILED
    return None
