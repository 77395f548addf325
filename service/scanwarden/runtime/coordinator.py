"""The coordinator thread, which advances each stack from arrival to its final report."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Self

from sqlalchemy.orm import Session

from scanwarden.analysis.protocol.rules import AcquisitionProtocol
from scanwarden.runtime.alerts.queue import group_alerts, queue_alerts
from scanwarden.runtime.baselines.enrollment import queue_initial_fits
from scanwarden.runtime.baselines.fitter import Fitter
from scanwarden.runtime.dispatch import Dispatcher
from scanwarden.runtime.idle_timer import IdleTimer
from scanwarden.runtime.intake import Intake
from scanwarden.runtime.maintenance import Maintenance
from scanwarden.runtime.metrics import Metrics
from scanwarden.runtime.outbox import Outbox
from scanwarden.runtime.publishing import queue_exam_summaries, queue_results
from scanwarden.runtime.settling import advance_idle_stacks, assemble_paused_series
from scanwarden.settings import Settings
from scanwarden.storage.data_directory import DataDirectory
from scanwarden.storage.stacks import count_unfinished_stacks, has_unassembled_series
from scanwarden.storage.tables import StackState
from scanwarden.utils.logs import log

_POLL_SECONDS = 0.01
# A timer that a transfer in progress holds back is always nearly due.
_MIN_TIMER_SECONDS = 0.1
_SECONDS_AFTER_FAILURE = 2


class Coordinator:
    """A context manager that runs the processing loop in a thread."""

    def __init__(
        self,
        *,
        data: DataDirectory,
        settings: Settings,
        protocols: Sequence[AcquisitionProtocol],
        intake: Intake,
        dispatcher: Dispatcher,
        fitter: Fitter,
        outbox: Outbox,
        metrics: Metrics,
        receiving_since: Callable[[], Mapping[str | None, float]],
    ) -> None:
        self._data, self._settings, self._metrics = data, settings, metrics
        self._intake, self._dispatcher, self._receiving_since = intake, dispatcher, receiving_since
        self._protocols, self._fitter, self._outbox = protocols, fitter, outbox
        self._maintenance = Maintenance(data, settings, dispatcher.list_running_reports)
        self._started_at = data.clock.now()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run_loop, name="coordinator")
        self._is_draining, self._drained = False, threading.Event()
        self.is_failing = False

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.join()

    @property
    def is_alive(self) -> bool:
        """Whether the coordinator thread is running."""
        return self._thread.is_alive()

    def drain(self, timeout_seconds: float) -> bool:
        """Return whether all received scans were analyzed in time. Stop all input first."""
        self._is_draining = True
        self._data.spool.wake_event.set()
        return self._drained.wait(timeout_seconds)

    @contextmanager
    def transaction(self) -> Iterator[Session]:
        """Yield a write transaction between two steps, and then trigger the next step."""
        with self._data.transaction() as session:
            yield session
        self._data.spool.wake_event.set()

    def _run_loop(self) -> None:
        # Polling, because in some builds of Python a timed wait on an event follows the wall clock.
        wake_event, clock, due_at = self._data.spool.wake_event, self._data.clock, 0.0
        while not self._stopping.is_set():
            time.sleep(_POLL_SECONDS)
            if clock.now() < due_at and (self.is_failing or not wake_event.is_set()):
                continue
            wake_event.clear()
            try:
                delay, self.is_failing = self.run_step(), False
            except Exception as error:  # such as a full disk; a step is safe to repeat
                log.error("coordinator_failed", error=error)
                delay, self.is_failing = _SECONDS_AFTER_FAILURE, True
            due_at = clock.now() + max(delay, _MIN_TIMER_SECONDS)

    def run_step(self) -> float:
        """Do all work that is due, and return the seconds until more is due."""
        with self._data.write_lock:
            # First, because on a full disk the rest fails until expiry has freed space.
            return min(self._maintenance.run_step(), self._advance_stacks())

    def _advance_stacks(self) -> float:
        data = self._data
        self._intake.run_step()
        timer = self._create_idle_timer()
        with Session(self._data.database) as session, session.begin():
            assemble_paused_series(session, timer, self._settings.assembly, self._intake.completion)
        self._dispatcher.collect_reports(timer)
        with Session(self._data.database) as session, session.begin():
            # A series that the shutdown has truncated must not become final.
            settling = replace(timer, started_at=data.clock.now()) if self._is_draining else timer
            final, studies = advance_idle_stacks(
                session, settling, self._settings.assembly, self._protocols, self._data.results
            )
            queue_initial_fits(session, final, self._settings.baselines)
            # In the same transaction, or a crash could lose an alert or a result.
            queue_results(session, data.clock, final, self._settings.destinations)
            queue_exam_summaries(session, data.clock, studies, self._settings.destinations)
            queue_alerts(
                session, data.clock, final, studies, self._protocols, self._settings.alerts
            )
            until_group = group_alerts(session, data.clock, self._settings.alerts)
        self._metrics.count_final_reports(final, studies)
        for report in final:
            log.info("report_final", report=report.id, route=report.route, verdict=report.verdict)
        until_jobs = self._dispatcher.start_jobs()
        self._update_queue_state()
        self._fitter.run_step()
        until_delivery = self._outbox.run_step()
        return min(timer.min_wait_seconds, until_group, until_jobs, until_delivery)

    def _update_queue_state(self) -> None:
        spool = self._data.spool
        with Session(self._data.database) as session:
            queued = count_unfinished_stacks(session)[StackState.QUEUED]
            spool.queue_utilization = queued / self._settings.workers.max_queued
            is_idle = self._dispatcher.is_idle and not spool.count_pending()
            if self._is_draining and is_idle and not has_unassembled_series(session):
                self._drained.set()

    def _create_idle_timer(self) -> IdleTimer:
        # In this order, an object moving from the network to the inbox is seen in at least one.
        now, deferred = self._data.clock.now(), self._intake.deferred
        receiving_since = dict(self._receiving_since())
        # A transfer holds its sender's series open until its object is indexed.
        for sender, started_at in self._data.spool.list_transfer_starts(deferred):
            receiving_since[sender] = min(started_at, receiving_since.get(sender, started_at))
        oldest = [arrival.received_at for arrival in self._data.spool.list_pending(1, deferred)]
        uid_keys = ((x.series.series_uid_key, x.series.study_uid_key) for x in deferred.values())
        return IdleTimer(
            started_at=self._started_at,
            known_until=min([now, *oldest]),
            receiving_since=receiving_since,
            deferred_uid_keys={key for pair in uid_keys for key in pair},
        )
