"""Checks an installation. No check modifies local state or stores an object in a peer."""

import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

from scanwarden.checks.protocol_files import load_protocols
from scanwarden.errors import ClusterError, PeerError, ScanwardenError, StartupError, StorageError
from scanwarden.network.dicom_client import send_echo
from scanwarden.network.ports import open_port
from scanwarden.network.retrieve import check_services
from scanwarden.network.stow import probe_destination
from scanwarden.network.tls import create_client_context
from scanwarden.pipeline.models import load_models
from scanwarden.runtime.alerts.channels import create_alert_senders
from scanwarden.runtime.alerts.messages import Alert, Notice
from scanwarden.schemas.report import Severity
from scanwarden.settings import Settings
from scanwarden.storage.data_directory import DATABASE_FILE_NAME
from scanwarden.storage.database import check_database
from scanwarden.workers.factory import create_worker_pool
from scanwarden.workers.jobs import prepare_worker
from scanwarden.workers.pool import WorkerPool

# Raises `ScanwardenError` or `OSError` on failure.
type Check = Callable[[], object]
# Returns the running service's readiness problems, or None if no service responds.
type ReadinessProbe = Callable[[Settings], list[str] | None]


def run_diagnostics(
    settings: Settings, fetch_problems: ReadinessProbe
) -> Iterator[tuple[str, str | None]]:
    """Run all checks concurrently, and yield each one's name with its problem, if any."""
    checks = dict(_list_checks(settings, fetch_problems))
    with ThreadPoolExecutor(len(checks)) as threads:
        yield from zip(checks, threads.map(_run_check, checks.values()), strict=True)


def send_test_alert(senders: Mapping[str, Callable[[str], object]]) -> dict[str, bool]:
    """Send a test alert through `senders`, and return whether each channel delivered it."""
    notice = Notice(subject="A test", link="/", severity=Severity.INFO, text="This channel works.")
    alert = Alert(scanner="no scanner", notices=(notice,)).model_dump_json()
    results = dict.fromkeys(senders, False)
    for name, send in senders.items():
        with suppress(PeerError):
            results[name] = bool(send(alert))
    return results


def _run_check(check: Check) -> str | None:
    try:
        check()
    except ScanwardenError as error:
        return str(error)
    except OSError as error:
        return f"{error.strerror}: {error.filename}"
    return None


def _list_checks(settings: Settings, fetch_problems: ReadinessProbe) -> Iterator[tuple[str, Check]]:
    storage = settings.storage
    yield "models", partial(_check_models, settings)
    yield "protocols", partial(load_protocols, settings.analysis.protocols_dir)
    yield "data folder", partial(_check_data_directory, settings)
    yield (
        "database",
        partial(check_database, storage.data_dir / DATABASE_FILE_NAME, storage.database_url),
    )
    yield "ports", partial(_check_ports, settings, fetch_problems)
    if settings.cluster.address:
        yield "cluster", partial(_check_cluster, settings)
    if any(dict(settings.tls).values()):
        yield "TLS files", partial(create_client_context, settings.tls)
    if settings.alerts.channels:
        yield "alert URLs", partial(create_alert_senders, settings)
    for destination in settings.destinations:
        check = (
            partial(probe_destination, destination)
            if destination.url
            else partial(send_echo, destination.peer)
        )
        yield f"destination {destination.name}", partial(check, settings)
    for source in settings.sources:
        yield f"source {source.name}", partial(check_services, source, settings)


def _check_models(settings: Settings) -> None:
    """Load the models, and warm them up in a worker as the service does at startup."""
    load_models(settings.analysis.models_dir)
    with WorkerPool(1, settings.workers.timeout_seconds) as pool:
        pool.submit(prepare_worker, settings).result()


def _check_cluster(settings: Settings) -> None:
    directory = settings.storage.data_dir.resolve()
    with create_worker_pool(settings, directory if directory.is_dir() else None) as workers:
        if not workers.count:
            raise ClusterError("The scheduler at cluster.address responds, but has no worker.")
        workers.submit(prepare_worker, settings).result()


def _check_data_directory(settings: Settings) -> None:
    """Check the data directory or, if it does not exist, its nearest existing ancestor."""
    target = settings.storage.data_dir.resolve()
    directory = next(path for path in (target, *target.parents) if os.path.exists(path))  # noqa: PTH110
    if not (directory.is_dir() and os.access(directory, os.W_OK | os.X_OK)):
        raise StorageError(f"{directory} is not a directory that this user can write to.")
    if (free := shutil.disk_usage(directory).free >> 20) < settings.storage.min_free_mb:
        raise StorageError(
            f"{directory} has {free} MB free, under storage.min_free_mb. Senders will be refused."
        )


def _check_ports(settings: Settings, fetch_problems: ReadinessProbe) -> None:
    """Check that both ports are free, or that a ready service is using them."""
    try:
        for name, section in (("dicom", settings.dicom), ("http", settings.http)):
            open_port(name, section).close()
    except StartupError:
        if (problems := fetch_problems(settings)) is None:
            raise
        if problems:
            raise StartupError(f"The service runs, but {' and '.join(problems)}.") from None
