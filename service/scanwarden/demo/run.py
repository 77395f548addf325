"""Runs the service on a temporary directory, and sends it the generated exams over C-STORE."""

import sys
import tempfile
import threading
from pathlib import Path

from scanwarden.demo.exams import PROTOCOL, SCANNERS, generate_exams
from scanwarden.errors import PeerError
from scanwarden.network.dicom_client import store_datasets
from scanwarden.pipeline.settings import load_settings
from scanwarden.runtime.service import Service
from scanwarden.settings import Settings
from scanwarden.settings.network import Peer
from scanwarden.web.server import run_server


def run_demo(user_settings: Settings) -> None:
    """Run the demo with only the ports of `user_settings`, so that no real peer gets a result."""
    with tempfile.TemporaryDirectory(prefix="scanwarden-demo-") as directory:
        (protocol := Path(directory, "demo-t1.toml")).write_text(PROTOCOL)
        overrides: dict[str, dict[str, object]] = {
            "storage": {"data_dir": Path(directory, "data"), "min_free_mb": 100},
            "dicom": {"port": user_settings.dicom.port},
            "http": {"port": user_settings.http.port},
            "assembly": {"pause_seconds": 0.5, "settle_seconds": 2, "study_settle_seconds": 3},
            "analysis": {"protocols_dir": protocol},
            "baselines": {"min_scanner_scans": 10},
        }
        settings = load_settings(None, overrides, use_environment=False)
        run_server(settings.model_copy(update={"scanners": SCANNERS}), _start_sender)


def _start_sender(service: Service) -> None:
    print(f"Open {service.settings.http.local_url} in a browser. Ctrl-C ends the demo.", flush=True)
    threading.Thread(target=_send_exams, args=(service,), daemon=True).start()


def _send_exams(service: Service) -> None:
    settings = service.settings
    peer = Peer(
        name="demo", ae_title=settings.dicom.ae_title, host="127.0.0.1", port=service.listener.port
    )
    try:
        for exam in generate_exams(service):
            store_datasets(peer, settings, exam)
    except PeerError as error:
        print(f"scanwarden: {error}", file=sys.stderr)
    else:
        print("All exams are sent. Their reports follow in a few seconds.", flush=True)
