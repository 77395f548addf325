"""Reads a header within a CPU time budget, so that one large object does not delay others."""

import signal
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from pydicom.config import disable_value_validation

from scanwarden.imaging.files import read_identifiers
from scanwarden.imaging.header import Header
from scanwarden.imaging.incremental_parsing import clear_header_cache
from scanwarden.imaging.instance import Instance
from scanwarden.imaging.reading import read_instance_and_header
from scanwarden.imaging.series_size import read_image_count
from scanwarden.storage.index_entries import IndexEntry, create_index_entry
from scanwarden.storage.spool import Arrival

NOT_READ = "its header has not been read yet"
# CPU time, which is independent of system load. A single-frame image takes under a millisecond.
_BUDGET_SECONDS = 0.5


class _BudgetExceeded(BaseException):
    """Not an `Exception`, because the readers would report that as a damaged file."""


def read_entry(path: str, root: Path) -> IndexEntry:
    """Read the file `path` in the inbox. The entry has the file's final path."""
    instance, header = read_instance_and_header(root / path, Arrival.from_path(path).final_path)
    try:
        image_count = header.get_frame_header(None).compute_cached(read_image_count)
    except Exception:  # malformed functional groups, which `instance.damage` reports
        image_count = None
    return create_index_entry(instance, image_count)


def read_entry_quickly(path: str, root: Path) -> IndexEntry:
    """Read `path`, or over budget only its UIDs, with damage `NOT_READ`. Main thread only."""
    with disable_value_validation():  # it only warns, and takes a tenth of the time
        if entry := _call_within_budget(lambda: read_entry(path, root)):
            return entry

    def read_uids() -> dict[str, str | None]:
        header = Header(read_identifiers(root / path))
        study_uid, series_uid = map(header.get_text, ("StudyInstanceUID", "SeriesInstanceUID"))
        return {"study_uid": study_uid, "series_uid": series_uid}

    instance = Instance(path=Arrival.from_path(path).final_path, uid=path, damage=NOT_READ)
    return create_index_entry(instance.model_copy(update=_call_within_budget(read_uids)))


def _call_within_budget[T](function: Callable[[], T]) -> T | None:
    is_exceeded, is_running, result = False, True, None

    def interrupt(*_: object) -> None:
        nonlocal is_exceeded
        if is_running:
            is_exceeded = True
            raise _BudgetExceeded

    signal.signal(signal.SIGVTALRM, interrupt)
    with suppress(_BudgetExceeded):
        try:
            # The timer repeats, because pydicom may swallow the exception.
            signal.setitimer(signal.ITIMER_VIRTUAL, _BUDGET_SECONDS, _BUDGET_SECONDS / 10)
            result = function()
        finally:
            is_running = False
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    if is_exceeded:
        clear_header_cache()  # a swallowed interrupt may have left an incomplete value
    return None if is_exceeded else result
