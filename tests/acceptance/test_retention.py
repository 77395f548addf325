"""What is deleted, and what never is."""

import csv
import json

from tests.support.dicom import PATIENT_ID, build_axial_series, build_uids
from tests.support.peers import find_free_port
from tests.support.service import run_cli, send_datasets, use_backend, wait_until


def send_study(service, number, depths=(0, 5), **attributes):
    scan = {"SliceThickness": 5, "DeviceSerialNumber": "7", "SeriesDescription": "dwi"}
    send_datasets(
        service.port, build_axial_series(depths, **build_uids(number) | scan | attributes)
    )
    wait_until(
        lambda: [s for s in service.list_studies(study_uid=f"1.{number}") if s["status"] == "final"]
    )
    return service.list_reports(study_uid=f"1.{number}")[0]


def has_images(service, report):
    return all((service.data / path).exists() for path in report["source"]["paths"])


@use_backend("distributed")
def test_images_expire_and_a_patient_is_erased(serve):
    dead = {"name": "pacs", "ae_title": "PACS", "host": "127.0.0.1", "port": find_free_port()}
    settings = {"destinations": json.dumps([dead | {"objects": ["sr"]}])}
    service = serve(**settings)
    done = send_study(service, 1, PatientID="other", PatientName="+cmd()")
    undelivered = send_study(service, 2, depths=(0, 5, 15, 20))
    decision = {"decision": "rejected", "comment": f"{PATIENT_ID} moved"}
    service.http.post(f"/api/v1/reports/{undelivered['id']}/decisions", json=decision)
    rows = list(csv.DictReader(service.http.get("/api/v1/worklist.csv").text.splitlines()))
    assert [(row["patient_name"], row["comment"]) for row in rows] == [
        ("Secret Patient", decision["comment"]),
        ("'+cmd()", ""),
    ]
    assert all(has_images(service, report) for report in (done, undelivered))
    service.kill()

    unsettled = {"assembly__pause_seconds": 600, "assembly__settle_seconds": 600}
    service = serve(**settings | unsettled)
    send_datasets(service.port, build_axial_series([0], StudyInstanceUID="1.3", PatientID="third"))
    wait_until(lambda: len(list(service.data.glob("objects/*/*"))) == 7)
    service.kill()
    service = serve(**settings | unsettled | {"storage__image_days": 1e-9})
    wait_until(lambda: "images_expired" in service.log)
    assert [has_images(service, report) for report in (done, undelivered)] == [False, True]
    assert len(list(service.data.glob("objects/*/*"))) == 5
    assert service.http.get(done["files"]["sr"]).status_code == 200
    assert service.http.get(f"/api/v1/reports/{done['id']}/pdf").content.startswith(b"%PDF")
    wait_until(lambda: "identifiers_expired" in service.log)
    assert "they have expired" in service.http.get(f"/reports/{done['id']}").text
    for page in (
        "/?search=secret&since=2020-01-01",
        "/scanners",
        f"/scanners/{done['scanner']['id']}",
    ):
        assert done["scanner"]["id"] in service.http.get(page).text

    def erase(patient):
        where = ("--data-dir", service.data, "--http-port", service.http.base_url.port)
        return run_cli("erase", patient, *where, env=service.environment)

    assert "no study with this patient ID" in erase("nobody").stderr
    assert erase(PATIENT_ID).stdout == "Studies erased: 1.\n"
    assert ([r["id"] for r in service.list_reports()], len(service.list_studies())) == (
        [done["id"]],
        1,
    )
    assert service.http.get("/api/v1/deliveries").json()["items"] == []
    service.kill()
    assert erase("third").returncode == 0
    kept = b"".join(path.read_bytes() for path in service.data.rglob("*") if path.is_file())
    assert not any(secret in kept for secret in (PATIENT_ID.encode(), b"Secret", b"third"))
    assert done["id"].encode() in kept
