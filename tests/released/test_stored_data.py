"""All data stored by release 0.1.0 can be opened, on SQLite and on PostgreSQL."""

import csv
import json
from collections import Counter
from datetime import datetime
from io import BytesIO

import pytest
from pydantic import SecretStr
from pydicom import dcmread
from pydicom.uid import ImplicitVRLittleEndian
from sqlalchemy.orm import Session

from scanwarden.demo import anatomy, exams
from scanwarden.demo.datasets import build_exam, build_head_images
from scanwarden.storage.database import open_database
from scanwarden.storage.tables import ScannerRow
from tests.support.dicom import build_uids
from tests.support.records import copy_images, send_and_settle
from tests.support.service import Backend, RunningService, send_datasets, wait_until


@pytest.fixture(params=["sqlite", "postgresql"])
def site(request, released):
    """The site's directory, its database URL, and the API responses of release 0.1.0."""
    directory, url = released / request.param, None
    if request.param == "postgresql":
        url = request.getfixturevalue("postgres").create_database(directory / "database.sql")
    return directory, url, json.loads((directory / "expected.json").read_text())


@pytest.fixture
def service(site, orthanc, webhook):
    directory, url, _ = site
    settings = {
        "storage__image_days": 0,
        "outbox__max_retry_seconds": 1,
        "destinations": json.dumps([orthanc.destination]),
        "alerts__channels": json.dumps([{"name": "physics", "url": webhook.url}]),
    }
    backend = Backend({"storage__database_url": url} if url else {})
    yield (running_service := RunningService(directory, settings, "site.toml", backend))
    running_service.kill()


def assert_contains(actual, expected, path):
    """Assert that `actual` equals `expected` recursively, ignoring additional dict keys."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_contains(actual[key], value, f"{path}.{key}")
    elif isinstance(expected, list):
        for index, pair in enumerate(zip(actual, expected, strict=True)):
            assert_contains(*pair, f"{path}[{index}]")
    else:
        assert actual == expected, path


def read_worklist(text):
    return {row["id"]: row for row in csv.DictReader(text.lstrip("\ufeff").splitlines())}


def test_every_stored_record_is_found(site, service):
    directory, url, expected = site
    for path, resource in expected["resources"].items():
        resource.pop("usable_studies", None)  # a count of today's scans, to which the inbox adds
        assert_contains(service.http.get(f"/api/v1/{path}").json(), resource, path)
        for link in resource.get("files", {}).values():
            assert service.http.get(link).is_success, link
    for report_id in expected["reports"]:
        assert service.http.get(f"/reports/{report_id}").is_success
        assert service.http.get(f"/api/v1/reports/{report_id}/pdf").content.startswith(b"%PDF")

    # Two objects were acknowledged and not yet indexed.
    (new_report,) = wait_until(lambda: service.list_reports(study_uid="1.5"))
    assert new_report["source"]["instances"] == 2
    assert {report["id"] for report in service.list_reports()} == {
        new_report["id"],
        *expected["reports"],
    }
    rows = read_worklist(expected["worklist"])
    # The release listed two patients who share a Study Instance UID under the later one's name.
    (first_row,) = (row for row in rows.values() if row["series_uids"] == "1.4.1")
    first_row |= {"patient_id": "DEMO-FIRST", "patient_name": "Generated First"}
    assert_contains(read_worklist(service.http.get("/api/v1/worklist.csv").text), rows, "worklist")
    assert [row["comment"] for row in rows.values() if row["decision"]] == ["Repeat it"]

    wait_until(
        lambda: str(service.list_studies(study_uid="1.4")).count("study.patient_conflict") == 2
    )

    # The API shows a mute only until it ends.
    (mute,) = (mute for mute in expected["mutes"] if mute["muted_until"])
    database = open_database(directory / "data" / "scanwarden.sqlite", url and SecretStr(url))
    with Session(database) as session:
        end = datetime.fromisoformat(mute["muted_until"]).timestamp()
        assert session.get(ScannerRow, mute["scanner"]).muted_until == pytest.approx(end, abs=1e-3)
    database.dispose()


def test_pending_deliveries_arrive_and_stored_models_score_new_scans(
    site, service, orthanc, webhook
):
    *_, expected = site
    pending = Counter(item["kind"] for item in expected["deliveries"] if item["state"] == "waiting")
    webhook.start()
    with orthanc.run_server():
        wait_until(lambda: not service.read_metric("outbox_messages"), 120)
        ids = orthanc.http.get("/instances").json()
        files = [orthanc.http.get(f"/instances/{id}/file").content for id in ids]
    results = [dcmread(BytesIO(file)) for file in files]
    assert Counter(result.Modality for result in results) == {
        "SR": pending["sr"],
        "DOC": pending["pdf"],
        "KO": pending["kos"],
        "SEG": 2 * pending["seg"],
    }
    assert all(result.PatientID.startswith("DEMO-") for result in results)
    assert len(webhook.messages) >= pending["alert"] > 0

    phantom = build_exam("Phantom", anatomy.generate_phantom()[None, None], 5, exams._PHANTOM)
    head = build_head_images("Head", anatomy.generate_head(), exams._SCANNER_3T)
    for images in (phantom, head):
        send_datasets(service.port, images)
    (phantom_report,), (head_report,) = (
        wait_until(lambda images=images: service.list_reports(study_uid=images[0].StudyInstanceUID))
        for images in (phantom, head)
    )
    resources = expected["resources"].values()
    (approved,) = (item for item in resources if item.get("active_version"))
    (stored_head_report,) = (
        item for item in resources if item.get("route") == "brain-t1" and "source" in item
    )
    assert phantom_report["versions"]["scanner_baseline"] == f"{approved['id']}-v1"
    assert phantom_report["protocol"]["checked_against"][0] == "daily-phantom"
    assert head_report["versions"]["brain-t1"] == stored_head_report["versions"]["brain-t1"]


def test_stored_studies_accept_resends_and_can_be_erased(site, service):
    directory, *_ = site
    (rejected,) = service.list_reports(study_uid="1.3")
    images = [dcmread(directory / "data" / path) for path in rejected["source"]["paths"]]
    send_and_settle(service, copy_images(images, ImplicitVRLittleEndian))
    assert service.list_reports(study_uid="1.3") == [rejected]

    expired = service.list_reports(study_uid="1.1")
    late_images = copy_images(
        images[:1], **build_uids(1), PatientName="Generated^Expired", PatientID="DEMO-EXPIRED"
    )
    send_and_settle(service, late_images)
    assert service.list_reports(study_uid="1.1") == expired

    for name in ("FIRST", "EXPIRED"):
        response = service.http.post("/api/v1/erasures", json={"patient_id": f"DEMO-{name}"})
        assert response.json() == {"studies": 1}
    assert [r["source"]["series_uids"] for r in service.list_reports(study_uid="1.4")] == [
        ["1.4.2"]
    ]
    stored = b"".join(p.read_bytes() for p in (directory / "data").rglob("*") if p.is_file())
    assert [name in stored for name in (b"DEMO-FIRST", b"DEMO-EXPIRED", b"DEMO-SECOND")] == [
        False,
        False,
        True,
    ]
