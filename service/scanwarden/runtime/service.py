"""Starts and stops the components of the service, except the HTTP server."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial

from scanwarden.analysis.protocol.rules import AcquisitionProtocol
from scanwarden.checks.protocol_files import load_protocols
from scanwarden.network.listener import Listener
from scanwarden.network.tls import create_listener_context
from scanwarden.pipeline.models import load_models
from scanwarden.runtime.alerts.channels import create_alert_senders
from scanwarden.runtime.baselines.fitter import Fitter
from scanwarden.runtime.coordinator import Coordinator
from scanwarden.runtime.dispatch import Dispatcher
from scanwarden.runtime.erasure import HEADER_TIMEOUT_SECONDS
from scanwarden.runtime.intake import Intake
from scanwarden.runtime.metrics import Metrics
from scanwarden.runtime.outbox import Outbox
from scanwarden.runtime.publishing import Publisher
from scanwarden.settings import Settings
from scanwarden.storage.data_directory import DataDirectory, open_data_directory
from scanwarden.utils.logs import log
from scanwarden.workers.factory import Workers, count_local_workers, create_worker_pool
from scanwarden.workers.jobs import start_service_worker
from scanwarden.workers.pool import WorkerPool, lower_process_priority

_RENDER_SECONDS, _PUBLISH_SECONDS = 60, 600


@dataclass(frozen=True, kw_only=True)
class Service:
    """The components of a running service."""

    settings: Settings
    protocols: Sequence[AcquisitionProtocol]
    data: DataDirectory
    metrics: Metrics
    listener: Listener
    coordinator: Coordinator
    dispatcher: Dispatcher
    # Renders images and PDFs in a separate process, because a decoder may crash.
    renderer: WorkerPool
    workers: Workers
    starting_workers: list[Future[int]]

    def drain(self) -> None:
        """Close the listener, and wait up to `drain_seconds` for received scans to be analyzed."""
        self.listener.close()
        is_done = self.coordinator.drain(self.settings.workers.drain_seconds)
        log.info("drained" if is_done else "drain_timed_out")

    def list_problems(self) -> list[str]:
        """Return the reasons why the service is not ready; an empty list if it is."""
        checks = {
            "the workers are starting": not all(start.done() for start in self.starting_workers),
            "the cluster has no worker": not self.workers.count,
            "the disk is nearly full": not self.data.spool.has_free_space(),
            "received images cannot be processed; see the log": self.coordinator.is_failing
            or not self.coordinator.is_alive,
        }
        return [problem for problem, applies in checks.items() if applies]


def count_processes(settings: Settings) -> int:
    """Return the number of analysis workers, publishers, header readers (2) and renderers (1)."""
    return count_local_workers(settings) + len(settings.destinations) + 3


@contextmanager
def start_service(settings: Settings) -> Iterator[Service]:
    """Start and yield the service. Work unfinished at exit is stored, and resumes on restart."""
    load_models(settings.analysis.models_dir)  # fail at startup, not on each scan
    protocols, senders = (
        load_protocols(settings.analysis.protocols_dir),
        create_alert_senders(settings),
    )
    with ExitStack() as stack:
        data = stack.enter_context(open_data_directory(settings.storage))
        metrics = Metrics(data, settings)
        publishers = {
            d.name: Publisher(data, d, settings, WorkerPool(1, _PUBLISH_SECONDS))
            for d in settings.destinations
        }
        listener = stack.enter_context(
            Listener(
                settings.dicom,
                create_listener_context(settings),
                data.spool,
                metrics.count_received_object,
            )
        )
        readers, slow_readers = (
            stack.enter_context(WorkerPool(1, HEADER_TIMEOUT_SECONDS, lower_process_priority))
            for _ in range(2)
        )
        initializer = partial(start_service_worker, settings)
        stack.enter_context(workers := create_worker_pool(settings, data.results, initializer))
        starting_workers = readers.warm_up()
        if isinstance(workers, WorkerPool):
            starting_workers += workers.warm_up()
        else:
            workers.on_change = data.spool.wake_event.set
        max_retry_seconds = settings.outbox.max_retry_seconds
        outbox = stack.enter_context(Outbox(data, senders | publishers, max_retry_seconds, metrics))
        for publisher in publishers.values():
            stack.callback(publisher.close)  # first, so the outbox does not wait for a dead PACS
        dispatcher = Dispatcher(data, settings, protocols, workers, metrics)
        coordinator = Coordinator(
            data=data,
            settings=settings,
            protocols=protocols,
            intake=Intake(data, readers, slow_readers),
            dispatcher=dispatcher,
            fitter=stack.enter_context(Fitter(data, settings)),
            outbox=outbox,
            metrics=metrics,
            receiving_since=listener.get_transfer_start_times,
        )
        yield Service(
            settings=settings,
            protocols=protocols,
            data=data,
            metrics=metrics,
            listener=listener,
            coordinator=stack.enter_context(coordinator),
            dispatcher=dispatcher,
            renderer=stack.enter_context(WorkerPool(1, _RENDER_SECONDS)),
            workers=workers,
            starting_workers=starting_workers,
        )
