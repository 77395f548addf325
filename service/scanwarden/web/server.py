"""Runs the service and its HTTP interface until a signal stops them."""

import gc
import os
import signal
import socket
from collections.abc import Callable

import uvicorn

from scanwarden.network.ports import open_port
from scanwarden.network.tls import create_https_context
from scanwarden.runtime.service import Service, count_processes, start_service
from scanwarden.settings import Settings
from scanwarden.utils.logs import log
from scanwarden.web.app import create_app
from scanwarden.web.connections import MAX_CONNECTIONS, IdleClosingProtocol
from scanwarden.workers.pool import fork_spare_workers


def run_server(settings: Settings, start_demo: Callable[[Service], None] | None = None) -> None:
    """Serve until SIGINT or SIGTERM. `start_demo` is called once the service has started."""
    tls = create_https_context(settings.tls) if settings.http.tls else None
    os.umask(0o077)  # everything that the service writes is patient data
    with (
        fork_spare_workers(count_processes(settings)),
        open_port("http", settings.http) as http,
        start_service(_apply_bound_port(settings, http)) as service,
    ):
        app = create_app(service, is_demo=start_demo is not None)
        # The access log would hold the UIDs in each query.
        config = uvicorn.Config(
            app,
            log_config=None,
            access_log=False,
            server_header=False,
            http=IdleClosingProtocol,
            limit_concurrency=MAX_CONNECTIONS,
            timeout_graceful_shutdown=5,
        )
        config.load()
        config.ssl = tls
        server = uvicorn.Server(config)
        signals = []

        def handle_signal(number: int, _: object) -> None:
            signals.append(number)
            server.should_exit = True

        # uvicorn re-raises the signal after it stops, which must not abort the service's shutdown.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, handle_signal)
        log.info(
            "listening",
            ae_title=settings.dicom.ae_title,
            dicom_port=service.listener.port,
            http_port=http.getsockname()[1],
            data_dir=str(service.data.spool.root),
        )
        gc.freeze()  # otherwise a full collection scans all libraries and pauses all threads
        if start_demo:
            start_demo(service)
        server.run(sockets=[http])
        if signals == [signal.SIGTERM]:
            service.drain()
    log.info("stopped")


def _apply_bound_port(settings: Settings, http: socket.socket) -> Settings:
    """Store the bound port in `settings`: alert links need it when http.port is 0."""
    bound = settings.http.model_copy(update={"port": http.getsockname()[1]})
    return settings.model_copy(update={"http": bound})
