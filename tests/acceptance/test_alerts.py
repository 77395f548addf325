"""From a wrong protocol at the listener to a real webhook and mail server."""

import json
import re
import subprocess

import pytest
from pydicom import uid

from tests.support.dicom import PATIENT_ID, PATIENT_NAME, build_axial_series, save_datasets
from tests.support.service import run_cli, send_datasets, use_backend, wait_until
from tests.support.validation import check_schema

PROTOCOL = """
name = "dwi"
required_series = ["*adc*"]
[applies_to]
protocol_name = "dwi*"
[parameters]
te_ms = { min = 60, max = 90 }
coil = "Head"
PatientID = "trial-*"
"""
# Every free text of a header may hold a name.
SCAN = dict.fromkeys(("StationName", "ReceiveCoilName"), PATIENT_ID) | {
    "ProtocolName": f"dwi {PATIENT_NAME}",
    "Manufacturer": "SIEMENS",
    "SeriesNumber": 7,
    "EchoTime": 120,
}


@pytest.fixture
def protocols(tmp_path):
    (directory := tmp_path / "protocols").mkdir()
    (directory / "dwi.toml").write_text(PROTOCOL)
    return directory


def build_alert_settings(protocols, *channels):
    return {
        "analysis__protocols_dir": protocols,
        "alerts__channels": json.dumps(channels),
        "alerts__group_seconds": 2,
        "outbox__max_retry_seconds": 0.5,
    }


def send_study(service, **attributes):
    """Returns once the study's report is final."""
    study = uid.generate_uid()
    uids = {"StudyInstanceUID": study, "SeriesInstanceUID": uid.generate_uid()}
    send_datasets(service.port, build_axial_series([0, 5], **SCAN | uids | attributes))
    wait_until(lambda: [s for s in service.list_studies(study_uid=study) if s["status"] == "final"])
    return study


@use_backend("distributed")
def test_an_alert_outlives_dead_servers_and_a_crash(
    serve, protocols, webhook, mail_server, promtool
):
    settings = build_alert_settings(
        protocols, {"name": "hook", "url": webhook.url}, {"name": "mail", "url": mail_server.url}
    )
    service = serve(**settings)
    study = send_study(service)
    for name in ("hook", "mail"):
        wait_until(
            lambda n=name: service.read_metric("deliveries_total", destination=n, result="failed")
        )
    assert service.read_metric("findings_total", code="protocol.deviation", severity="review") == 3
    told = service.log + service.http.get("/metrics").text
    service.kill()

    webhook.status = 500
    webhook.start()
    mail_server.start()
    service = serve(**settings)
    wait_until(lambda: "study.missing_series" in "".join(mail_server.messages))
    wait_until(lambda: service.read_metric("deliveries_total", destination="hook", result="failed"))
    assert service.read_metric("outbox_messages", destination="hook") == 1
    assert service.read_metric("outbox_oldest_seconds", destination="hook") > 0
    webhook.status = 200
    wait_until(lambda: "study.missing_series" in "".join(webhook.messages))
    wait_until(lambda: not service.read_metric("outbox_messages"))

    for messages in (webhook.messages, mail_server.messages):
        text = "\n".join(messages)
        assert text.count("Echo time is 120 ms; protocol dwi allows 60 to 90 ms.") == 1
        links = re.findall(rf"{service.http.base_url}(/\S+)", text)
        assert all("Secret Patient" in service.http.get(link).text for link in links)
        assert all(part in messages[0] for part in ("Series 7", "in coil", "in PatientID"))
        report, study_report = (service.http.get(f"/api/v1{link}").json() for link in links)
        assert (report["study_uid"], study_report["verdict"]) == (study, "review")
        check_schema(report)
        check_schema(study_report, "study")
        told += text
    metrics = service.http.get("/metrics")
    subprocess.run([promtool, "check", "metrics"], input=metrics.content, check=True)
    for secret in (PATIENT_ID, "Secret", study, "s3cr3t"):
        assert secret not in told + service.log + metrics.text


@use_backend("local")
def test_alerts_are_filtered_not_repeated_and_muted(serve, protocols, webhook):
    webhook.start()
    channels = [
        {"name": "hook", "url": webhook.url, "codes": ["protocol.*"]},
        {"name": "severe", "url": webhook.url, "min_severity": "fail"},
        {"name": "elsewhere", "url": webhook.url, "scanners": ["ge-*"]},
    ]
    service = serve(**build_alert_settings(protocols, *channels) | {"alerts__group_seconds": 0})

    def command(*arguments):
        return run_cli("alerts", *arguments, "--http-port", service.http.base_url.port)

    send_study(service)
    send_study(service)
    send_study(service, EchoTime=130)
    wait_until(lambda: len(webhook.messages) == 2)
    (scanner,) = json.loads(command("status", "--json").stdout)["scanners"]
    assert "no scanner with this id" in command("mute", "typo", "--hours", 1).stderr
    assert "muted until" in command("mute", scanner["scanner"], "--hours", 1).stdout
    send_study(service, EchoTime=140)
    send_study(service, EchoTime=140, StationName="OTHER")
    assert "not muted" in command("mute", scanner["scanner"], "--hours", 0).stdout
    send_study(service, EchoTime=140)
    wait_until(lambda: len(webhook.messages) == 4)
    assert [
        (scanner["scanner"] in text, re.search(r"time is (\d+)", text)[1], text.count("- ["))
        for text in webhook.messages
    ] == [(True, "120", 3), (True, "130", 1), (False, "140", 3), (True, "140", 1)]


def test_channels_can_be_tried_and_a_wrong_url_stops_the_start(webhook, mail_server, tmp_path):
    def config(**urls):
        tables = (f'[[alerts.channels]]\nname = "{n}"\nurl = "{url}"\n' for n, url in urls.items())
        (tmp_path / "site.toml").write_text("".join(tables))
        return "--config", tmp_path / "site.toml"

    webhook.start()
    result = run_cli("alerts", "test", *config(up=webhook.url, down=mail_server.url))
    assert (result.returncode, len(webhook.messages)) == (1, 1)
    assert result.stdout == "Channel up: delivered.\nChannel down: not delivered.\n"
    result = run_cli("serve", "--http-port=0", *config(odd="nothing://s3cr3t"), cwd=tmp_path)
    assert (result.returncode, "channel odd" in result.stderr) == (2, True)
    assert "s3cr3t" not in result.stderr


def test_screen_reports_a_missing_series_and_follows_an_edited_protocol(protocols, tmp_path):
    good = {"PatientID": "trial-1", "ReceiveCoilName": "Head", "EchoTime": 70}
    save_datasets(build_axial_series([0, 5], **SCAN | good), tmp_path / "in")
    command = ("screen", tmp_path / "in", "--out", tmp_path / "out", "--protocols", protocols)
    result = run_cli(*command, "--json")
    assert (result.returncode, json.loads(result.stdout)["verdict"]) == (1, "pass")
    assert "study.missing_series" in result.stderr
    (study,) = (tmp_path / "out" / "studies").iterdir()
    assert json.loads(study.read_text())["findings"][0]["parameter"] == "*adc*"

    adc = {"SeriesInstanceUID": "1.9", "ProtocolName": "ADC", "PatientID": "trial-1"}
    save_datasets(build_axial_series([0], **SCAN | adc), tmp_path / "in")
    assert run_cli(*command).returncode == 0
    (protocols / "dwi.toml").write_text(PROTOCOL.replace("min = 60", "min = 80"))
    assert "Echo time is 70 ms" in run_cli(*command, "--json").stdout
    (protocols / "dwi.toml").write_text(PROTOCOL.replace("te_ms", "te"))
    result = run_cli(*command)
    assert result.returncode == 2
    assert re.search(r"dwi\.toml: parameters: te: unknown key", result.stderr)
