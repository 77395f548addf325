"""A real Prometheus on loopback, with the configuration, rules and Grafana panels of deploy/."""

import json
from contextlib import contextmanager
from pathlib import Path

import httpx

from tests.support.peers import DEPLOY, find_free_port, run_server

TOKEN = "secret"
_DASHBOARD = json.loads((DEPLOY / "grafana" / "dashboards" / "scanwarden.json").read_text())
PANEL_QUERIES = [target["expr"] for panel in _DASHBOARD["panels"] for target in panel["targets"]]


class Prometheus:
    def __init__(self, port):
        self._http = httpx.Client(base_url=f"http://127.0.0.1:{port}/api/v1", trust_env=False)

    def get_data(self, path, **params):
        """Return the `data` of an API response, or {} during startup. An invalid query raises."""
        response = self._http.get(path, params=params)
        return {} if response.status_code == 503 else response.raise_for_status().json()["data"]

    def has_data(self, query):
        samples = self.get_data("query", query=query).get("result", ())
        return any(sample["value"][1] != "NaN" for sample in samples)


@contextmanager
def run_prometheus(promtool, directory, service_port, alertmanager_port=None):
    """Yield a `Prometheus` that scrapes `service_port` every second."""
    (directory / "token").write_text(TOKEN)
    config = (DEPLOY / "prometheus" / "prometheus.yml").read_text()
    for old, new in (
        ("15s", "1s"),
        ("scanwarden:8080", f"127.0.0.1:{service_port}"),
        ("alertmanager:9093", f"127.0.0.1:{alertmanager_port or find_free_port()}"),
        ("/run/scanwarden-token", directory / "token"),
        ("rules.yml", DEPLOY / "prometheus" / "rules.yml"),
    ):
        config = config.replace(old, str(new))
    (directory / "prometheus.yml").write_text(config)
    command = [
        Path(promtool).with_name("prometheus"),
        f"--config.file={directory}/prometheus.yml",
        f"--storage.tsdb.path={directory}/tsdb",
        f"--web.listen-address=127.0.0.1:{(port := find_free_port())}",
    ]
    with run_server(command, port):
        yield Prometheus(port)
