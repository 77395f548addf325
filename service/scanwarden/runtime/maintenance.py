"""Expiry and other periodic tasks. Each is independent of the others and of the coordinator."""

import time
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager

from sqlalchemy import select
from sqlalchemy.orm import Session

from scanwarden.errors import ModelError
from scanwarden.runtime.alerts.digest import queue_digests
from scanwarden.runtime.alerts.queue import queue_drift_alerts, queue_overdue_alerts
from scanwarden.runtime.baselines.drift_events import check_drift
from scanwarden.schemas.baseline import VersionState
from scanwarden.settings import Settings
from scanwarden.storage.data_directory import DataDirectory
from scanwarden.storage.database import truncate_log
from scanwarden.storage.deliveries import expire_deliveries
from scanwarden.storage.erasure import complete_erasures
from scanwarden.storage.files import delete_orphaned_results, purge_deleted_files
from scanwarden.storage.retention import ExpiryStage, list_expiry_stages
from scanwarden.storage.tables import BaselineRow, BaselineVersionRow, StudyRow
from scanwarden.utils.logs import log

_EXPIRY_INTERVAL_SECONDS, _HOUSEKEEPING_INTERVAL_SECONDS = 5, 60
# The time limit for expiry in one step, so that it does not delay reports.
_BUDGET_SECONDS = 0.2


class Maintenance:
    """Schedules and runs the periodic tasks, logging their failures."""

    def __init__(
        self,
        data: DataDirectory,
        settings: Settings,
        list_running_reports: Callable[[], Collection[str]],
    ) -> None:
        self._data, self._settings = data, settings
        self._list_running_reports = list_running_reports
        self._expiry_due_at = self._housekeeping_at = data.clock.now()
        self._pending: deque[tuple[ExpiryStage, str]] = deque()
        self._has_deleted_orphans = False
        self._clock_offset_at_start = data.clock.get_offset()

    def run_step(self) -> float:
        """Run the due tasks without raising, and return the seconds until the next is due."""
        now = self._data.clock.now()
        if now >= self._housekeeping_at:
            self._housekeeping_at = now + _HOUSEKEEPING_INTERVAL_SECONDS
            self._run_housekeeping()
        has_unchecked = self._check_drifts()
        if not self._pending and now >= self._expiry_due_at:
            self._expiry_due_at = now + _EXPIRY_INTERVAL_SECONDS
            with _log_failure("expiry"):
                self._find_due_studies(now)
        if self._pending and self._expire_pending():
            self._expiry_due_at = now  # their next stage may be due
        is_busy = self._pending or has_unchecked
        return 0 if is_busy else min(self._expiry_due_at, self._housekeeping_at) - now

    def _run_housekeeping(self) -> None:
        data = self._data
        with _log_failure("deleted_files"):
            purge_deleted_files(data)
        with _log_failure("erasure"):
            if not complete_erasures(data, self._list_running_reports()):
                log.warning("erasure_blocked_by_reader")
        with _log_failure("clock"), data.transaction() as session:
            data.clock.save(session)
        with _log_failure("overdue_tests"), data.transaction() as session:
            queue_overdue_alerts(session, data.clock, self._settings.alerts)
        with _log_failure("digests"), data.transaction() as session:
            queue_digests(session, data.clock, self._settings, self._clock_offset_at_start)
        with _log_failure("deliveries"), data.transaction() as session:
            if count := expire_deliveries(session, data.clock.now()):
                log.error("deliveries_expired", deliveries=count)

    def _check_drifts(self) -> bool:
        """Update the drift events of changed baselines. Return whether time ran out first."""
        data, deadline = self._data, time.monotonic() + _BUDGET_SECONDS
        fitting = select(BaselineVersionRow.baseline_id).filter_by(state=VersionState.FITTING)
        query = select(BaselineRow.id).filter_by(needs_drift_check=True)
        with _log_failure("drift"):
            with Session(data.database) as session:
                ids = session.scalars(query.where(BaselineRow.id.not_in(fitting))).all()
            for baseline_id in ids:
                if time.monotonic() > deadline:
                    return True
                with _log_failure("drift"), data.transaction() as session:
                    baseline = session.get_one(BaselineRow, baseline_id)
                    baseline.needs_drift_check = False
                    try:
                        check_drift(session, data, baseline, self._settings)
                    except ModelError as error:  # a retry would fail too
                        log.error("drift_check_failed", baseline=baseline_id, error=error)
                    queue_drift_alerts(session, data.clock, baseline_id, self._settings.alerts)
        return False

    def _find_due_studies(self, now: float) -> None:
        destinations = [destination.name for destination in self._settings.destinations]
        with Session(self._data.database) as session:
            for stage in list_expiry_stages(self._settings.storage, destinations, now):
                keys = session.scalars(select(StudyRow.key).where(stage.is_due))
                self._pending.extend((stage, key) for key in keys)

    def _expire_pending(self) -> bool:
        """Return whether any study advanced a stage. A failing study does not block the others."""
        deadline, counts = time.monotonic() + _BUDGET_SECONDS, Counter[str]()
        while self._pending and time.monotonic() < deadline:
            stage, key = self._pending.popleft()
            with _log_failure("expiry"):
                with self._data.transaction() as session:
                    query = select(StudyRow).filter_by(key=key).where(stage.is_due)
                    if study := session.scalar(query):
                        stage.apply(session, self._data, study)
                counts[stage.event] += study is not None
        if +counts:
            with _log_failure("expiry"):
                truncate_log(self._data.database)
                # Not at startup: with an accidentally empty database, every file is an orphan.
                if not self._has_deleted_orphans:
                    delete_orphaned_results(self._data, self._list_running_reports())
                    self._has_deleted_orphans = True
        for event, count in (+counts).items():
            log.info(event, studies=count)
        return bool(+counts)


@contextmanager
def _log_failure(task: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # such as a full disk; each task is retried
        log.error("maintenance_failed", task=task, error=error)
