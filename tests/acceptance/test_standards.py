"""HTTP, DICOM and PostgreSQL peers are met as their specifications say."""

import json
import re
import subprocess
import urllib.request
from pathlib import Path

import numpy as np
import tomlkit
from pydantic import SecretStr

import scanwarden
from scanwarden.errors import StorageError
from scanwarden.network.stow import encode_multipart
from scanwarden.storage.database import open_database
from scanwarden.utils.credentials import hash_password
from tests.support.dicom import build_image, save_datasets
from tests.support.peers import DEPLOY, Postgres, create_certificates
from tests.support.records import (
    configure_destination,
    list_deliveries,
    send_and_settle,
)
from tests.support.service import run_cli


def test_an_image_that_does_not_decode_gets_no_note_in_the_pacs(
    serve_locally, archive, dcmtk, tmp_path
):
    (source,) = save_datasets([build_image(np.arange(4096).reshape(64, 64))], tmp_path / "in")
    subprocess.run([dcmtk / "dcmcjpeg", "+ee", source, source], check=True)
    archive.start()
    service = serve_locally(**configure_destination(archive))
    body, headers = encode_multipart([source.read_bytes()])
    headers["Content-Type"] = headers["Content-Type"].replace(
        "application/dicom", "Application/DICOM"
    )
    assert service.http.post("/dicomweb/studies", content=body, headers=headers).status_code == 200
    (report,) = send_and_settle(service)
    assert (report["verdict"], "plugins" in str(report["findings"])) == ("error", False)
    assert {delivery["kind"] for delivery in list_deliveries(service)} == {"sr", "pdf"}


def test_a_client_that_waits_for_a_basic_challenge_gets_in(serve_locally):
    user = {"name": "ada", "role": "viewer", "password_hash": hash_password("right")}
    service = serve_locally(http__users=json.dumps([user]))
    passwords = urllib.request.HTTPPasswordMgrWithDefaultRealm()
    passwords.add_password(None, url := str(service.http.base_url), "ada", "right")
    handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPBasicAuthHandler(passwords)
    assert urllib.request.build_opener(*handlers).open(f"{url}/api/v1/reports").status == 200


def test_a_webhook_gets_its_url_unchanged(webhook, tmp_path):
    webhook.start()
    suffix = "/a%2Fb/?token=a%2Bc&flag&x=1&x=2"
    channel = {"name": "hook", "url": webhook.url + suffix}
    (config := tmp_path / "site.toml").write_text(
        tomlkit.dumps({"alerts": {"channels": [channel]}})
    )
    assert run_cli("alerts", "test", "--config", config).returncode == 0
    assert webhook.paths == [f"/hook/s3cr3t{suffix}"]


def test_every_finding_has_a_metric_from_the_start(serve_locally):
    metrics = serve_locally().http.get("/metrics").text
    codes = set(re.findall(r'findings_total{code="([\w.]+)",severity="review"} 0.0', metrics))
    package = Path(scanwarden.__file__).parent
    source = "".join(path.read_text() for path in package.rglob("*.py"))
    areas = "|".join({code.partition(".")[0] for code in codes} | {"quality"})
    assert set(re.findall(rf'"((?:{areas})\.[a-z_]+)"', source)) - codes == {
        "protocol.toml",
        "series.key",
    }


def test_postgresql_is_reached_as_sslmode_says(postgresql_programs, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    pki, postgres = create_certificates(tmp_path), Postgres(postgresql_programs)

    def connect(query, host="127.0.0.1"):
        """Return whether the connection is encrypted, or the error."""
        try:
            engine = open_database(tmp_path, SecretStr(f"{url}?{query}".replace("127.0.0.1", host)))
        except StorageError as error:
            return str(error)
        with engine.connect() as connection:
            statement = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
            is_encrypted = connection.exec_driver_sql(statement).scalar()
        engine.dispose()
        return is_encrypted

    with postgres.run_server():
        url = postgres.create_database()
        assert connect("sslmode=prefer") is False
        assert "refuses SSL" in connect("sslmode=require")
    trusted, stranger = (f"sslrootcert={pki}/{name}.crt" for name in ("ca", "stranger"))
    with postgres.run_server(pki / "theirs"):
        assert [connect(f"sslmode={mode}") for mode in ("disable", "prefer", "require")] == [
            False,
            True,
            True,
        ]
        assert connect(f"sslmode=verify-full&{trusted}") is True
        assert connect(f"sslmode=verify-ca&{trusted}", "localhost") is True
        assert "Hostname mismatch" in connect(f"sslmode=verify-full&{trusted}", "localhost")
        assert "certificate" in connect(f"sslmode=require&{stranger}")
        assert "sslrootcert" in connect("sslmode=verify-full")
        assert "sslmode must be" in connect("sslmode=yes")
        assert "has the parameter ssl;" in connect("ssl=true")


def test_the_export_fails_before_its_first_byte_while_the_database_is_down(
    serve_locally, postgresql_programs
):
    with Postgres(postgresql_programs).run_server() as postgres:
        service = serve_locally(storage__database_url=postgres.create_database())
    assert service.http.get("/api/v1/worklist.csv").status_code == 503


def test_the_compose_images_are_of_current_major_releases():
    minimum = {"postgres": 18, "orthanc": 26, "prometheus": 3, "alertmanager": 0.35, "grafana": 13}
    tags = dict(
        re.findall(
            r"image: (?:\w+/)?(\w+):v?(\d+(?:\.\d+)?)", (DEPLOY / "compose.yaml").read_text()
        )
    )
    assert [name for name, version in minimum.items() if float(tags[name]) < version] == []
