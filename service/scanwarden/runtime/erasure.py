"""Performs an erasure, in the running service or on a data directory that is not in use."""

import time
from collections.abc import Callable, Collection
from concurrent.futures import wait
from datetime import datetime

from scanwarden.errors import BusyError
from scanwarden.runtime.dispatch import Dispatcher
from scanwarden.runtime.intake import Intake
from scanwarden.storage.data_directory import DataDirectory
from scanwarden.storage.erasure import Erasure, complete_erasures, erase_studies
from scanwarden.storage.files import purge_deleted_files
from scanwarden.workers.pool import WorkerPool

HEADER_TIMEOUT_SECONDS = 300
_INBOX_TIMEOUT_SECONDS, _JOB_TIMEOUT_SECONDS, _READER_TIMEOUT_SECONDS = 60, 10, 10
_RETRY_SECONDS = 0.1


def erase_in_service(data: DataDirectory, dispatcher: Dispatcher, erasure: Erasure) -> int:
    """Erase the selected studies from disk while the service runs, and return their count."""
    # An object's patient is known only after indexing.
    if not data.spool.wait_until_indexed(_INBOX_TIMEOUT_SECONDS):
        raise BusyError("Nothing was erased: received images still wait to be indexed. Try again.")
    with data.write_lock:
        study_keys = _delete_studies(data, erasure)
        jobs = dispatcher.abandon_jobs(study_keys)
    # With its images deleted, a job can write the name only if it has already read the header.
    wait(jobs, _JOB_TIMEOUT_SECONDS)
    _complete_with_retries(data, dispatcher.list_running_reports)
    data.spool.wake_event.set()
    return len(study_keys)


def erase_in_data_directory(data: DataDirectory, erasure: Erasure) -> int:
    """Erase the selected studies from disk with no service running, and return their count."""
    with WorkerPool(1, HEADER_TIMEOUT_SECONDS) as readers:
        Intake(data, readers, readers, gather_seconds=0).index_all()
    study_keys = _delete_studies(data, erasure)
    _complete_with_retries(data, list)
    return len(study_keys)


def _delete_studies(data: DataDirectory, erasure: Erasure) -> list[str]:
    with data.transaction() as session:
        study_keys = erase_studies(session, erasure, datetime.now().astimezone().date())
    purge_deleted_files(data)
    return study_keys


def _complete_with_retries(
    data: DataDirectory, list_running_reports: Callable[[], Collection[str]]
) -> None:
    deadline = time.monotonic() + _READER_TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        with data.write_lock:
            if complete_erasures(data, list_running_reports()):
                return
        time.sleep(_RETRY_SECONDS)
    raise BusyError(
        "The records are deleted, but the database's files still hold them, because another "
        "program has a transaction open. Close it, and erase again."
    )
