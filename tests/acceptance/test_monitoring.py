"""The files of deploy/, against real Prometheus, Alertmanager and systemd."""

import json
import re
import subprocess
from pathlib import Path

import numpy as np

from scanwarden.pipeline.settings import load_settings
from scanwarden.utils.credentials import hash_token
from tests.support.dicom import build_image
from tests.support.peers import DEPLOY, find_free_port, run_server
from tests.support.processes import SCANWARDEN
from tests.support.prometheus import PANEL_QUERIES, TOKEN, run_prometheus
from tests.support.service import send_datasets, wait_until


def test_the_alert_rules_fire_when_they_should(promtool):
    subprocess.run(
        [promtool, "test", "rules", Path(__file__).with_name("alert_rules.yml")], check=True
    )


def test_make_secrets_writes_settings_that_load(tmp_path, monkeypatch):
    for name in ("make-secrets", "scanwarden.toml"):
        (tmp_path / name).write_bytes((DEPLOY / name).read_bytes())
    monkeypatch.setenv("PATH", str(Path(SCANWARDEN).parent), prepend=":")
    command = ["bash", tmp_path / "make-secrets"]
    subprocess.run(command, check=True, capture_output=True)
    http = load_settings(tmp_path / "secrets" / "scanwarden.toml").http
    assert http.tokens[0].token_hash == hash_token(
        (tmp_path / "secrets" / "prometheus-token").read_text()
    )
    assert subprocess.run(command, capture_output=True).returncode == 1


def test_the_systemd_unit_verifies(systemd_analyze, tmp_path):
    unit = (DEPLOY / "scanwarden.service").read_text()
    path = tmp_path / "scanwarden.service"
    path.write_text(unit.replace("/opt/scanwarden/bin/scanwarden", SCANWARDEN))
    result = subprocess.run([systemd_analyze, "verify", path], capture_output=True, text=True)
    # An unknown key is only a warning.
    assert (result.returncode, "scanwarden" in result.stderr) == (0, False), result.stderr


def test_a_refused_image_reaches_a_receiver_through_alertmanager(
    serve_locally, promtool, alertmanager, webhook, tmp_path
):
    dead = {"name": "pacs", "ae_title": "PACS", "host": "127.0.0.1", "port": find_free_port()}
    token = {"name": "prometheus", "role": "viewer", "token_hash": hash_token(TOKEN)}
    service = serve_locally(
        destinations=json.dumps([dead]), http__tokens=json.dumps([token]), dicom__max_object_mb=1
    )
    config = (DEPLOY / "alertmanager.yml").read_text()
    config = config.replace("  repeat_interval", "  group_wait: 0s\n  repeat_interval")
    config += f"    webhook_configs: [{{ url: '{webhook.url}' }}]\n"
    (tmp_path / "alertmanager.yml").write_text(config)
    command = [
        alertmanager,
        f"--config.file={tmp_path}/alertmanager.yml",
        f"--storage.path={tmp_path}/alertmanager",
        f"--web.listen-address=127.0.0.1:{(port := find_free_port())}",
        "--cluster.listen-address=",
    ]
    webhook.start()
    with (
        run_server(command, port),
        run_prometheus(promtool, tmp_path, service.http.base_url.port, port) as prometheus,
    ):
        wait_until(lambda: prometheus.has_data("scanwarden_ready"))
        assert send_datasets(service.port, [build_image(np.zeros((1024, 1024)))]) == [0xC000]
        (notification,) = wait_until(lambda: webhook.bodies)
        # The demo has no destination, so it leaves these panels empty.
        assert all(prometheus.has_data(query) for query in PANEL_QUERIES if "outbox" in query)
        rules = "".join(r["query"] for r in prometheus.get_data("rules")["groups"][0]["rules"])
    assert notification["commonAnnotations"] == {"summary": "Images are being refused: too_large."}
    service.http.headers["Authorization"] = f"Bearer {TOKEN}"
    metrics = service.http.get("/metrics").text
    assert {name for name in re.findall(r"scanwarden_\w+", rules) if name not in metrics} == set()
