"""The service's components in this process, stepped by the test, on fake clocks."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

from sqlalchemy import select
from sqlalchemy.orm import Session

from scanwarden.checks.protocol_files import load_protocols
from scanwarden.network.transfer import Transfer
from scanwarden.runtime.alerts.channels import create_alert_senders
from scanwarden.runtime.baselines.fitter import Fitter
from scanwarden.runtime.coordinator import Coordinator
from scanwarden.runtime.dispatch import Dispatcher
from scanwarden.runtime.intake import Intake
from scanwarden.runtime.metrics import Metrics
from scanwarden.runtime.outbox import Outbox
from scanwarden.runtime.publishing import Publisher
from scanwarden.runtime.service import Service
from scanwarden.storage.data_directory import open_data_directory
from scanwarden.storage.tables import StudyRow
from tests.support.records import encode_file


class FakeTime:
    """A replacement for the `time` module, whose wall and monotonic clocks the test sets."""

    def __init__(self):
        self.wall_seconds, self.monotonic_seconds = time.time(), 0.0

    def time(self):
        return self.wall_seconds

    def monotonic(self):
        return self.monotonic_seconds

    def advance(self, seconds):
        self.wall_seconds += seconds
        self.monotonic_seconds += seconds


class _ThreadPool(ThreadPoolExecutor):
    count = 1


class _SteppedCoordinator(Coordinator):
    is_alive = True


class SteppedService:
    """A service without a main loop. `close` simulates a crash: no queue is drained."""

    def __init__(self, settings, fake_time, readers):
        self._time, self._stack = fake_time, ExitStack()
        self.receiving_since = {}
        enter = self._stack.enter_context
        self.data = data = enter(open_data_directory(settings.storage, fake_time))
        metrics, threads = Metrics(data, settings), enter(_ThreadPool(2))
        protocols = load_protocols(settings.analysis.protocols_dir)
        senders = {d.name: Publisher(data, d, settings, threads) for d in settings.destinations}
        senders |= create_alert_senders(settings)
        self.dispatcher = Dispatcher(data, settings, protocols, threads, metrics)
        self._coordinator = _SteppedCoordinator(
            data=data,
            settings=settings,
            protocols=protocols,
            intake=Intake(data, readers, readers, gather_seconds=0),
            dispatcher=self.dispatcher,
            fitter=enter(Fitter(data, settings)),
            outbox=enter(Outbox(data, senders, settings.outbox.max_retry_seconds, metrics)),
            metrics=metrics,
            receiving_since=lambda: self.receiving_since,
        )
        self.components = Service(
            settings=settings,
            protocols=protocols,
            data=data,
            metrics=metrics,
            listener=SimpleNamespace(port=settings.dicom.port),
            coordinator=self._coordinator,
            dispatcher=self.dispatcher,
            renderer=threads,
            workers=threads,
            starting_workers=[],
        )

    def receive(self, images, is_bulk=False):
        for image in images:
            transfer = Transfer(self.data.spool, None, 1 << 30, is_bulk=is_bulk)
            transfer.write(encode_file(image))
            assert transfer.finish() is None

    def run_until(self, condition, seconds_per_step=10):
        """Advance the clocks and step the coordinator until `condition` is true."""
        deadline = time.monotonic() + 60
        while True:
            self._time.advance(seconds_per_step)
            self.data.spool.wake_event.clear()
            self._coordinator.run_step()
            if condition():
                return
            assert time.monotonic() < deadline, "the service has stalled"
            self.data.spool.wake_event.wait(0.01)

    def advance(self, seconds):
        """Move the clocks by `seconds`, and do all the work that is then due."""
        self._time.advance(seconds)
        for _ in range(2):  # a report that one step stores becomes final in the next
            self.run_until(
                lambda: not (self.data.spool.count_pending() or self.dispatcher.active_job_count), 0
            )

    def is_settled(self):
        return not (self.data.spool.count_pending() or self.select(StudyRow, is_open=True))

    def select(self, table, **filters):
        with Session(self.data.database) as session:
            return session.scalars(select(table).filter_by(**filters)).all()

    def close(self):
        self._stack.close()
