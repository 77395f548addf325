"""Credentials, roles, TLS, cross-site requests, the audit log, STOW-RS, and `doctor`."""

import json
import socket
import ssl
import subprocess
import time

import httpx
import pytest

from scanwarden.network.stow import encode_multipart
from tests.support.dicom import PATIENT_ID, build_image, save_datasets
from tests.support.peers import create_certificates, find_free_port, run_server
from tests.support.service import run_cli, wait_until

PASSWORD = "a long pässword"


@pytest.fixture(scope="module")
def logins(tmp_path_factory):
    """The settings that `credentials` prints, and the token."""
    user = run_cli("credentials", "ada", "--reviewer", input=f"{PASSWORD}\n")
    token = run_cli("credentials", "monitor", "--token")
    return user.stdout + token.stdout, token.stderr.split()[-1]


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    return create_certificates(tmp_path_factory.mktemp("pki"))


def post_stow(client, files, **options):
    body, headers = encode_multipart(files)
    return client.post("/dicomweb/studies", content=body, headers=headers, **options)


def test_each_path_needs_credentials_and_each_change_a_reviewer(
    serve_locally, logins, tmp_path, monkeypatch
):
    (config := tmp_path / "site.toml").write_text(logins[0])
    service = serve_locally(config=config)
    http, viewer, ada = service.http, {"Authorization": f"Bearer {logins[1]}"}, ("ada", PASSWORD)
    assert (
        post_stow(
            http, [save_datasets([build_image()], tmp_path / "in")[0].read_bytes()], auth=ada
        ).status_code
        == 200
    )
    (report,) = wait_until(lambda: http.get("/api/v1/reports", headers=viewer).json()["items"])

    described = http.get("/openapi.json", headers=viewer).json()["paths"]
    calls = [(method, path) for path, methods in described.items() for method in methods]
    pages = ["/", "/scanners", "/baselines", "/deliveries", "/upload", f"/reports/{report['id']}"]
    assert len(calls) > 25
    for method, path in [*calls, *(("get", page) for page in pages)]:
        anonymous = http.request(method, path, headers={"Authorization": "Bearer wrong"})
        assert (anonymous.status_code == 401) == (path not in ("/healthz", "/readyz")), path
        assert (http.request(method, path, headers=viewer).status_code == 403) == (
            method == "post"
        ), path

    decisions, body = f"/api/v1/reports/{report['id']}/decisions", {"decision": "accepted"}
    for headers, status in (
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Host": "other.example"}, 400),
        ({"Origin": str(http.base_url).rstrip("/")}, 201),
    ):
        assert http.post(decisions, json=body, auth=ada, headers=headers).status_code == status
    assert http.post(decisions, json={"comment": "x" * 70_000}, auth=ada).status_code == 413
    assert http.get("/", params={"search": PATIENT_ID}, auth=ada).status_code == 200

    port = ("--http-port", http.base_url.port)
    assert "SCANWARDEN_TOKEN" in run_cli("alerts", "status", *port).stderr
    monkeypatch.setenv("SCANWARDEN_TOKEN", logins[1])
    assert run_cli("alerts", "status", *port).returncode == 0

    guesses = [http.get("/", auth=("ada", str(n))).status_code for n in range(11)]
    assert (guesses, http.get("/", auth=ada).status_code) == ([401] * 10 + [429], 429)
    text = "".join(file.read_text() for file in (service.data / "audit").iterdir())
    entries = [
        (e["user"], e["path"], e.get("decision")) for e in map(json.loads, text.splitlines())
    ]
    assert {("monitor", pages[-1], None), ("ada", decisions, "accepted")} <= set(entries)
    assert not any(secret in text + service.log for secret in (PATIENT_ID, logins[1], "ssword"))


def test_stow_keeps_what_is_whole_and_says_what_is_not(serve_locally, tmp_path):
    service = serve_locally(dicom__max_object_mb=1)
    good, other = (
        path.read_bytes() for path in save_datasets([build_image(), build_image()], tmp_path / "in")
    )
    mixed = post_stow(service.http, [good, b"not DICOM", other + bytes(2 << 20)])
    stored, failed = (mixed.json()[tag]["Value"] for tag in ("00081199", "00081198"))
    assert (mixed.status_code, len(stored), len(failed)) == (202, 1, 2)
    assert stored[0]["00081155"]["Value"][0].encode() in good
    assert "larger than" in mixed.headers["warning"]
    body, headers = encode_multipart([other])
    for content, kind, status in (
        (body[:-60], headers["Content-Type"], 400),
        (b"", headers["Content-Type"], 400),
        (body, "multipart/related", 400),
        (other, "application/json", 415),
    ):
        refused = service.http.post(
            "/dicomweb/studies", content=content, headers={"Content-Type": kind}
        )
        assert refused.status_code == status
    (report,) = service.wait_for_final_reports(1)
    assert (service.data / report["source"]["paths"][0]).read_bytes() == good
    assert list((service.data / "partial").iterdir()) == []


def build_tls_settings(pki):
    return {
        "tls__certificate": pki / "ours.crt",
        "tls__key": pki / "ours.key",
        "tls__trusted": pki / "ca.crt",
    }


def test_tls_in_both_directions_and_https(serve_locally, pki, dcmtk, tmp_path, monkeypatch):
    def as_party(name):
        return ["+tls", pki / f"{name}.key", pki / f"{name}.crt", "+cf", pki / "ca.crt"]

    (archive := tmp_path / "archive").mkdir()
    pacs = {
        "name": "pacs",
        "ae_title": "PACS",
        "host": "127.0.0.1",
        "port": find_free_port(),
        "tls": True,
    }
    settings = build_tls_settings(pki) | {"dicom__tls": True, "http__tls": True}
    settings["destinations"] = json.dumps([pacs | {"objects": ["sr"], "verdicts": ["skipped"]}])
    service = serve_locally(**settings)
    file = save_datasets([build_image()], tmp_path / "in")[0]

    def send(*options):
        command = [dcmtk / "storescu", *options, "127.0.0.1", str(service.port), file]
        return subprocess.run(command, capture_output=True, timeout=20).returncode == 0

    storescp = [dcmtk / "storescp", *as_party("theirs"), "-od", archive, pacs["port"]]
    with run_server(storescp, pacs["port"]), socket.create_connection(("127.0.0.1", service.port)):
        started = time.monotonic()  # while that client says nothing
        assert not any((send(), send(*as_party("stranger")), send("+tla", "+cf", pki / "ca.crt")))
        assert send(*as_party("theirs"))
        assert time.monotonic() - started < 15
        wait_until(lambda: list(archive.glob("SR*")))

    port = service.http.base_url.port
    trusting = ssl.create_default_context(cafile=pki / "ca.crt")
    answer = httpx.get(f"https://127.0.0.1:{port}/api/v1/reports", verify=trusting, trust_env=False)
    assert len(answer.json()["items"]) == 1
    with pytest.raises(httpx.TransportError):
        service.http.get("/healthz")
    for name, value in settings.items():
        monkeypatch.setenv(f"SCANWARDEN_{name.upper()}", str(value))
    assert run_cli("alerts", "status", "--http-port", port).returncode == 0


def test_doctor_explains_each_problem(pki, dcmtk, tmp_path, monkeypatch):
    ports = {name: find_free_port() for name in ("plain", "stranger", "absent")}
    peers = [
        {
            "name": name,
            "ae_title": "PACS",
            "host": "127.0.0.1",
            "port": port,
            "tls": name == "stranger",
        }
        for name, port in ports.items()
    ]
    web = {"name": "web", "url": f"http://127.0.0.1:{ports['absent']}"}
    settings = build_tls_settings(pki) | {
        "destinations": json.dumps([*peers, web]),
        "sources": json.dumps(peers[:1]),
        "analysis__protocols_dir": tmp_path,
        "storage__min_free_mb": 1 << 40,
    }
    for name, value in settings.items():
        monkeypatch.setenv(f"SCANWARDEN_{name.upper()}", str(value))
    (tmp_path / "scanwarden.sqlite").write_text("not a database" * 100)
    stranger = ["+tls", pki / "stranger.key", pki / "stranger.crt", "-ic"]
    with (
        run_server([dcmtk / "storescp", "--fork", ports["plain"]], ports["plain"]),
        run_server([dcmtk / "storescp", *stranger, ports["stranger"]], ports["stranger"]),
    ):
        taken = ("--dicom-port", ports["plain"], "--http-port", ports["absent"])
        result = run_cli("doctor", "--data-dir", tmp_path, *taken, "--json")
    problems = {
        line["check"]: line["problem"] for line in map(json.loads, result.stdout.splitlines())
    }
    expected = {
        "protocols": "holds no protocol",
        "data folder": "min_free_mb",
        "database": "not a database",
        "ports": "already in use",
        "destination stranger": "self-signed certificate",
        "destination absent": "Connection refused",
        "destination web": "Connection refused",
        "source plain": "does not offer Study Root",
    }
    assert result.returncode == 1
    assert {name for name, problem in problems.items() if not problem} == {
        "models",
        "TLS files",
        "destination plain",
    }
    assert {
        name: problems[name] for name, text in expected.items() if text not in problems[name]
    } == {}
