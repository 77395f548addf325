"""A result belongs to the patient in its own images, and the same images keep their result."""

import json
import shutil
import subprocess

import pytest
from pydicom import dcmread, uid

from tests.support.dicom import build_cine_slice, save_datasets
from tests.support.records import (
    build_series,
    configure_destination,
    copy_images,
    erase_patient,
    find_traces,
    identify_patient,
    list_decisions,
    list_deliveries,
    post_decision,
    read_corpus_series,
    read_pdf_text,
    read_worklist,
    send_and_settle,
    wait_until_settled,
)
from tests.support.service import run_cli, run_storescu, send_datasets, use_backend, wait_until

CONFLICT = "study.patient_conflict"


@pytest.fixture(scope="module")
def phantom(corpus):
    return read_corpus_series(corpus, "siemens_phantom-acr-t1_1", "A")


def list_study_findings(service):
    return [[finding["code"] for finding in study["findings"]] for study in service.list_studies()]


def test_two_patients_with_one_study_uid_stay_apart(serve, webhook):
    webhook.start()
    channels = json.dumps([{"name": "physics", "url": webhook.url}])
    service = serve(alerts__channels=channels, alerts__group_seconds=0)
    (of_a,) = send_and_settle(service, build_series("A"))
    of_b, _ = send_and_settle(service, build_series("B", SeriesInstanceUID="1.1.2"))
    rows = read_worklist(service)
    assert [rows[r["id"]]["patient_id"] for r in (of_a, of_b)] == ["ID-PtAx", "ID-PtBx"]
    assert ["PtAx" in read_pdf_text(service, r) for r in (of_a, of_b)] == [True, False]
    assert "PtBx" not in service.http.get(f"/reports/{of_a['id']}").text
    assert list_study_findings(service) == [[CONFLICT]] * 2
    (message,) = wait_until(lambda: webhook.messages)
    assert (CONFLICT in message, "PtAx" in message or "PtBx" in message) == (True, False)

    assert service.http.post("/api/v1/erasures", json={"study_uid": "1.1"}).status_code == 409
    assert erase_patient(service, "A").json() == {"studies": 1}
    wait_until_settled(service)
    assert (service.list_reports(), list_study_findings(service)) == ([of_b], [[]])
    assert erase_patient(service, "B").json() == {"studies": 1}
    assert find_traces(service.data, "A") + find_traces(service.data, "B") == []


def test_two_patients_with_one_series_uid_get_a_stack_each(serve_locally, phantom, tmp_path):
    service = serve_locally()
    images = phantom[::2], copy_images(phantom[1::2], **identify_patient("B"))
    reports = send_and_settle(service, *images)
    rows = read_worklist(service)
    counts = {rows[r["id"]]["patient_id"]: r["source"]["instances"] for r in reports}
    assert (counts, list_study_findings(service)) == (
        {"ID-PtAx": 6, "ID-PtBx": 5},
        [[CONFLICT]] * 2,
    )


def test_screen_keeps_two_patients_apart(tmp_path):
    save_datasets(build_series("A") + build_series("B", depths=(10, 15, 20)), tmp_path / "in")
    result = run_cli("screen", tmp_path / "in", "--out", tmp_path / "out", "--json")
    reports = list(map(json.loads, result.stdout.splitlines()))
    patients = {dcmread(r["files"]["sr"]).PatientID: r["source"]["instances"] for r in reports}
    assert (patients, result.returncode) == ({"ID-PtAx": 2, "ID-PtBx": 3}, 1)
    assert result.stderr.count(CONFLICT) == 2


def test_equal_uids_are_no_correction_if_the_pixels_differ_or_no_one_is_named(serve_locally):
    service, images = serve_locally(), build_series("A")
    other = copy_images(images, PixelData=bytes(128), **identify_patient("B"))
    send_and_settle(service, images, other)
    reports = send_and_settle(service, copy_images(images, PatientName="", PatientID=""))
    rows = read_worklist(service)
    assert sorted(rows[r["id"]]["patient_id"] for r in reports) == ["", "ID-PtAx", "ID-PtBx"]


@use_backend("distributed")
def test_a_correction_replaces_the_name_in_undelivered_results(serve, phantom, archive):
    service = serve(**configure_destination(archive))
    (wrong,) = send_and_settle(service, phantom)
    post_decision(service, wrong, "accepted")
    wait_until(lambda: [bool(d["attempts"]) for d in list_deliveries(service)] == [True] * 2)
    (right,) = send_and_settle(service, copy_images(phantom, **identify_patient("B")))
    archive.start()
    wait_until(lambda: not service.read_metric("outbox_messages"))
    assert [result.PatientID for result in archive.received] == ["ID-PtBx"] * 2
    assert (right["supersedes"], list_study_findings(service)) == (wrong["id"], [[]])
    assert read_worklist(service)[right["id"]]["decision"] == "accepted"
    assert "PtBx" in read_pdf_text(service, wrong)
    assert [row["patient_id"] for row in read_worklist(service, search="PtAx").values()] == [
        "ID-PtBx"
    ]

    assert erase_patient(service, "A").status_code == 200
    assert (find_traces(service.data, "A"), service.list_reports()) == ([], [right])
    assert all((service.data / path).exists() for path in right["source"]["paths"])


def test_a_cine_is_corrected_series_by_series_and_stays_rejected(serve_locally):
    service = serve_locally()
    slices = [
        build_cine_slice(n, SeriesInstanceUID=f"1.2.3.{n}", SeriesNumber=n, **identify_patient("A"))
        for n in (1, 2)
    ]
    (report,) = send_and_settle(service, *slices)
    post_decision(service, report, "rejected")
    send_and_settle(service, copy_images(slices[0], **identify_patient("B")))
    assert list_study_findings(service) == [[CONFLICT]] * 2
    (report,) = send_and_settle(service, copy_images(slices[1], **identify_patient("B")))
    (row,) = read_worklist(service).values()
    assert (report["source"]["instances"], row["patient_id"], row["decision"]) == (
        20,
        "ID-PtBx",
        "rejected",
    )
    assert list(service.data.glob("results/*.sr.dcm")) != []
    assert [name for name in find_traces(service.data, "A") if name.endswith(".dcm")] == []


def test_a_resend_in_any_lossless_form_changes_nothing(
    serve_locally, phantom, archive, dcmtk, tmp_path
):
    archive.start()
    service = serve_locally(**configure_destination(archive))
    (report,) = send_and_settle(service, phantom)
    post_decision(service, report, "rejected")
    originals = save_datasets(phantom, tmp_path / "in")
    for program in ("dcmcjpeg", "dcmcjpls", "dcmcrle"):
        files = [path.with_suffix(f".{program}") for path in originals]
        for source, target in zip(originals, files, strict=True):
            subprocess.run([dcmtk / program, source, target], check=True)
        run_storescu(dcmtk, service.port, files)
    added = {"IssuerOfPatientID": "PACS", "AccessionNumber": "A77", "BodyPartExamined": "HEAD"}
    resends = copy_images(phantom, uid.ImplicitVRLittleEndian), copy_images(phantom, **added)
    assert send_and_settle(service, *resends) == [report]
    (row,) = read_worklist(service, search="a77").values()
    wait_until(lambda: not service.read_metric("outbox_messages"))
    assert (row["decision"], len(archive.received)) == ("rejected", 2)

    (changed,) = send_and_settle(service, copy_images(phantom, EchoTime=33))
    assert (changed["supersedes"], changed["protocol"]["parameters"]["te_ms"]) == (report["id"], 33)


def test_a_rejection_outlasts_its_report_until_it_is_lifted(serve_locally):
    service, images = serve_locally(), build_series("A", depths=range(0, 25, 5))
    (first,) = send_and_settle(service, images[:2])
    post_decision(service, first, "rejected", "Wrong coil")
    (second,) = send_and_settle(service, images[2:3])
    (decision,) = list_decisions(service, second)
    assert (decision["decision"], decision["inherited_from"]) == ("rejected", first["id"])
    assert read_worklist(service)[second["id"]]["comment"] == "Wrong coil"
    assert "Rejected by local" in read_pdf_text(service, second)
    assert ["Superseded" in read_pdf_text(service, r) for r in (first, second)] == [True, False]

    post_decision(service, second, "accepted")
    (third,) = send_and_settle(service, images[3:])
    assert list_decisions(service, third) == []


def test_a_decision_on_a_study_survives_its_becoming_final(serve_locally):
    service = serve_locally(assembly__study_settle_seconds=600)
    send_datasets(service.port, build_series("A") + build_series("B"))
    (study, *_) = wait_until(lambda: [s for s in service.list_studies() if s["findings"]])
    post_decision(service, study, "rejected")
    service.kill()
    wait_until_settled(service := serve_locally())
    assert read_worklist(service)[study["id"]]["decision"] == "rejected"


def test_no_result_is_made_without_its_patient(serve_locally, archive):
    service = serve_locally(assembly__settle_seconds=600)
    send_datasets(service.port, build_series("A"))
    wait_until(service.list_reports)
    service.kill()
    shutil.rmtree(service.data / "objects")
    archive.start()
    wait_until_settled(service := serve_locally(**configure_destination(archive)))
    wait_until(lambda: not service.read_metric("outbox_messages"))
    assert [(item.Modality, item.PatientID) for item in archive.received] == [("SR", "ID-PtAx")]
    assert {d["kind"]: d["state"] for d in list_deliveries(service)}["pdf"] == "expired"
    before = service.list_reports()
    assert send_and_settle(service, build_series("A", depths=[10])) == before


def test_uids_that_an_anonymizer_damaged_lose_no_image(serve_locally):
    service, images = serve_locally(), build_series("A", depths=(0, 5, 10, 15))
    for number, item in enumerate(images, 1):
        item.SOPInstanceUID, item.InstanceNumber = "1.2.9", number
    for number, item in enumerate(fragments := build_series("A", depths=(0, 5, 10, 15))):
        item.SeriesInstanceUID = f"1.2.9.{number}"
    send_and_settle(service, images[:2], fragments[:2])
    reports = send_and_settle(service, images[2:], fragments[2:])
    summaries = [(r["source"]["instances"], r["findings"][0]["code"]) for r in reports]
    assert summaries == [(4, "input.inconsistent")] * 2
    resends = copy_images(images + fragments, uid.ImplicitVRLittleEndian)
    assert send_and_settle(service, resends) == reports
