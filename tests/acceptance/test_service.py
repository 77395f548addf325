import json
import os
import random
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import groupby

import psutil
import pytest
from pydicom import dcmread, uid

import scanwarden
from tests.support.dicom import (
    MPRAGE,
    PATIENT_ID,
    PATIENT_NAME,
    build_axial_series,
    build_cine_slice,
    build_image,
    build_synthetic_head,
    build_uids,
    slice_volume,
)
from tests.support.partial import send_partial_object
from tests.support.records import wait_until_settled
from tests.support.service import (
    open_association,
    run_cli,
    run_storescu,
    send_datasets,
    use_backend,
    wait_until,
)
from tests.support.validation import check_schema, list_iod_errors


@pytest.fixture(scope="module")
def head(corpus):
    return sorted((corpus / "dicom" / "siemens_t1-mprage-prisma_1").iterdir())


@pytest.fixture(scope="module")
def expected_measurements(head):
    """The measurements of the same files without the service."""
    return next(scanwarden.screen(head)).model_dump(mode="json")["measurements"]


@use_backend("local")
def test_a_head_in_and_a_verdict_out(
    serve, head, expected_measurements, dcmtk, dciodvfy, promtool, tmp_path
):
    service = serve(
        assembly__settle_seconds=3, assembly__study_settle_seconds=4, workers__warm_up=True
    )
    service.wait_until_ready()
    run_storescu(dcmtk, service.port, head)
    source = dcmread(head[0])

    (early,) = wait_until(lambda: service.list_reports(series_uid=source.SeriesInstanceUID))
    (report,) = service.wait_for_final_reports(192)
    check_schema(report)
    assert report == early | {"status": "final"}
    assert (report["route"], report["verdict"], report["measurements"]) == (
        "brain-t1",
        "pass",
        expected_measurements,
    )
    assert (report["scanner"]["vendor"], report["scanner"]["field_t"]) == ("Siemens", 3)
    assert service.list_reports(series_uid="1.2.3") == []

    (tmp_path / "sr.dcm").write_bytes(service.http.get(report["files"]["sr"]).content)
    assert list_iod_errors(dciodvfy, tmp_path / "sr.dcm") == []
    assert dcmread(tmp_path / "sr.dcm").StudyInstanceUID == source.StudyInstanceUID
    for name, start, kind in (("deviation", b"\x1f\x8b", "gzip"), ("figure", b"\x89PNG", "png")):
        response = service.http.get(report["files"][name])
        assert response.content.startswith(start)
        assert response.headers["content-type"].endswith(kind)

    wait_until(lambda: service.read_metric("reports_total", route="brain-t1", verdict="pass") == 1)
    assert service.read_metric("instances_received_total") == 192
    subprocess.run(
        [promtool, "check", "metrics"], input=service.http.get("/metrics").content, check=True
    )

    (study,) = wait_until(lambda: [s for s in service.list_studies() if s["status"] == "final"])
    check_schema(study, "study")
    assert (study["verdict"], [entry["id"] for entry in study["reports"]]) == (
        "pass",
        [report["id"]],
    )

    # A PACS that forwards our SR back to us starts no loop.
    run_storescu(dcmtk, service.port, [tmp_path / "sr.dcm"])
    wait_until_settled(service)
    assert (service.list_reports(), service.list_studies()) == ([report], [study])


def test_a_provisional_report_is_served_and_not_counted(serve_locally):
    service = serve_locally(assembly__settle_seconds=600)
    send_datasets(service.port, build_axial_series(range(3)))
    (report,) = wait_until(service.list_reports)
    assert (report["status"], service.read_metric("reports_total")) == ("provisional", 0)


@use_backend("distributed")
def test_shuffled_over_several_associations_and_then_again(
    serve, head, expected_measurements, dcmtk
):
    service, shuffled = serve(), random.Random(0).sample(head, len(head))
    with ThreadPoolExecutor(4) as senders:
        list(senders.map(lambda n: run_storescu(dcmtk, service.port, shuffled[n::12]), range(12)))
    (report,) = service.wait_for_final_reports(192)
    assert report["measurements"] == expected_measurements
    counted = service.read_metric("reports_total")

    run_storescu(dcmtk, service.port, head)
    wait_until_settled(service)
    assert (service.wait_for_final_reports(192), service.read_metric("reports_total")) == (
        [report],
        counted,
    )


@use_backend("local")
def test_a_kill_halfway_and_another_during_the_analysis(serve, head, expected_measurements, dcmtk):
    service = serve(assembly__settle_seconds=5)
    run_storescu(dcmtk, service.port, head[:96])
    service.kill()

    service = serve(assembly__settle_seconds=5)
    run_storescu(dcmtk, service.port, head[96:])
    wait_until(
        lambda: (
            not service.read_metric("inbox_objects")
            and service.read_metric("stacks", state="running")
        )
    )
    orphans = service.list_children()
    service.kill()

    service = serve()
    (report,) = service.wait_for_final_reports(192)
    assert (report["measurements"], service.read_metric("reports_total")) == (
        expected_measurements,
        1,
    )
    wait_until(lambda: not any(map(is_alive, orphans)))


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


@use_backend("local")
def test_the_cine_with_one_series_per_slice_gives_one_final_report(serve, corpus, dcmtk):
    service = serve(assembly__settle_seconds=0.5, assembly__study_settle_seconds=6)
    service.wait_until_ready()
    files = (corpus / "dicom" / "siemens_cine-sax-series-per-slice_1").rglob("*.dcm")
    numbered = sorted((dcmread(file).SeriesNumber, file) for file in files)
    slices = [[file for _, file in group] for _, group in groupby(numbered, lambda pair: pair[0])]
    for number in (2, 3, 0, 1, 5, 4):
        run_storescu(dcmtk, service.port, slices[number])
        wait_until(lambda: not service.read_metric("inbox_objects"))
    (report,) = service.wait_for_final_reports(150)
    assert (report["route"], report["verdict"], service.read_metric("reports_total")) == (
        "cardiac-sax",
        "review",
        1,
    )
    assert len(report["source"]["series_uids"]) == 6
    assert report["findings"][0]["code"] == "cardiac.coverage"
    for series_uid in report["source"]["series_uids"]:
        assert service.list_reports(series_uid=series_uid) == [report]


def test_a_gap_is_reported_only_when_settled_and_a_late_image_supersedes_it(serve):
    service = serve(assembly__settle_seconds=3)
    images = build_axial_series(range(6))
    for item in images[:3] + images[4:]:  # one association for each image
        send_datasets(service.port, [item])
    wait_until(lambda: service.read_metric("stacks", state="waiting"))
    assert service.list_reports() == []
    (first,) = service.wait_for_final_reports(5)
    assert (first["verdict"], first["findings"][0]["code"]) == ("fail", "series.incomplete")
    (first_study,) = wait_until(
        lambda: [s for s in service.list_studies() if s["status"] == "final"]
    )

    send_datasets(service.port, [images[3]])
    (second,) = service.wait_for_final_reports(6)
    assert (second["verdict"], second["supersedes"]) == ("skipped", first["id"])
    assert service.http.get(f"/api/v1/reports/{first['id']}").json() == first
    (study,) = wait_until(lambda: [s for s in service.list_studies() if s["status"] == "final"])
    assert (study["verdict"], study["supersedes"]) == ("skipped", first_study["id"])


@use_backend("local")
def test_a_transfer_in_progress_keeps_its_senders_series_open(serve):
    service, images = serve(assembly__settle_seconds=2), build_axial_series(range(4))
    service.wait_until_ready()
    association, send_the_rest = send_partial_object(service.port, images[3])
    send_datasets(service.port, images[:3])
    # Another sender's later series becomes final first, so the settle interval has passed.
    other = open_association(service.port, title="MR2")
    other.send_c_store(build_image(**build_uids(2)))
    other.release()
    (final,) = wait_until(lambda: service.list_reports(status="final"))
    assert final["study_uid"] == "1.2"
    send_the_rest()
    assert len(service.wait_for_final_reports(5)) == service.read_metric("reports_total") == 2
    association.abort()


@use_backend("distributed")
def test_stacks_that_turn_out_to_be_one_leave_one_report(serve):
    service = serve(assembly__study_settle_seconds=3)
    raw = build_image(SOPClassUID=uid.RawDataStorage)
    del raw.PixelData
    send_datasets(service.port, [raw])
    (alone,) = service.wait_for_final_reports(1)
    assert "not an image" in alone["route_reason"]

    second = build_cine_slice(1, SeriesInstanceUID="1.2.3.2")
    send_datasets(service.port, build_cine_slice(0) + second[:2])
    wait_until(
        lambda: sum(report["source"]["instances"] for report in service.list_reports()) == 12
    )
    send_datasets(service.port, second[2:])
    (report,) = service.wait_for_final_reports(21)
    assert (report["source"]["instances"], len(report["source"]["series_uids"])) == (20, 2)


@use_backend("local")
def test_a_truncated_object_is_kept_reported_and_mended_by_a_sound_copy(serve):
    service, images = serve(), build_axial_series(range(3), **MPRAGE)
    sound = images[1].PixelData
    images[1].PixelData = sound[:20]
    assert send_datasets(service.port, images) == [0, 0, 0]
    (report,) = service.wait_for_final_reports(3)
    assert (report["verdict"], report["findings"][0]["code"]) == ("error", "input.unreadable")

    images[1].PixelData = sound
    send_datasets(service.port, [images[1]])
    (report,) = service.wait_for_final_reports(4)
    assert report["verdict"] == "skipped"
    assert all((service.data / path).exists() for path in report["source"]["paths"])


def test_a_worker_that_keeps_crashing_gives_a_report_and_sending_again_retries(serve):
    service = serve(assembly__pause_seconds=3, assembly__settle_seconds=3)
    service.wait_until_ready()
    images = slice_volume(build_synthetic_head(), **MPRAGE)
    send_datasets(service.port, images)
    wait_until(lambda: not service.read_metric("inbox_objects"))

    def kill_workers_until_reported():
        for worker in service.list_workers():
            with suppress(psutil.NoSuchProcess):
                worker.kill()
        return service.list_reports()

    (failed,) = wait_until(kill_workers_until_reported)
    assert (failed["verdict"], "crashed" in failed["findings"][0]["message"]) == ("error", True)
    send_datasets(service.port, images)
    (report,) = wait_until(lambda: service.list_reports(route="brain-t1"))
    assert report["supersedes"] == failed["id"]


def test_a_worker_that_hangs_gives_a_report_and_the_next_scan_is_served(serve):
    service = serve(
        workers__timeout_seconds=3, assembly__pause_seconds=2, assembly__settle_seconds=2
    )
    service.wait_until_ready()
    send_datasets(service.port, build_axial_series([0]))
    (spooled,) = wait_until(lambda: list(service.data.glob("objects/*/*")))
    spooled.unlink()
    os.mkfifo(spooled)  # reading it blocks for ever, as on a stalled network disk
    send_datasets(service.port, build_axial_series([0], SeriesInstanceUID="1.2.3.2"))
    reports = {report["verdict"]: report for report in service.wait_for_final_reports(2)}
    assert reports.keys() == {"error", "skipped"}
    assert "timed out after 3 s" in reports["error"]["findings"][0]["message"]


def test_logs_and_metrics_hold_no_identifier_and_files_are_private(serve):
    service = serve()
    study = "1.2.3.987654321"
    odd = {
        "PatientBirthDate": PATIENT_ID,
        "SeriesInstanceUID": PATIENT_ID,
        "StudyInstanceUID": study,
    }
    send_datasets(
        service.port,
        [build_image(SOPInstanceUID=PATIENT_ID, **odd), build_image(StudyInstanceUID=study)],
    )
    service.wait_for_final_reports(2)
    service.list_reports(study_uid=study)
    metrics = service.http.get("/metrics").text
    service.process.send_signal(signal.SIGTERM)
    assert service.process.wait(20) == 0
    events = [json.loads(line)["event"] for line in service.log.splitlines()]
    assert (events.count("report_final"), events[-1]) == (2, "stopped")
    for secret in (PATIENT_NAME, PATIENT_ID, study):
        assert secret not in service.log + metrics
    assert [path for path in service.data.rglob("*") if path.stat().st_mode & 0o077] == []


def test_the_api_pages_filters_and_refuses(serve):
    service = serve()
    send_datasets(service.port, [build_image(SeriesInstanceUID=f"1.2.3.{n}") for n in range(5)])
    everything, paged, params = service.wait_for_final_reports(5), [], {"limit": 2}
    for _ in range(3):
        page = service.http.get("/api/v1/reports", params=params).json()
        paged += page["items"]
        params["cursor"] = page["next_cursor"]
    assert (paged, page["next_cursor"]) == (everything, None)
    assert (
        service.list_reports(verdict="fail") == service.list_reports(series_uid="' OR 1=1 --") == []
    )
    statuses = {
        "/healthz": 200,
        "/openapi.json": 200,
        "/api/v1/reports?limit=0": 422,
        "/api/v1/reports/unknown": 404,
        f"/api/v1/reports/{everything[0]['id']}/files/scanwarden.sqlite": 404,
    }
    assert {path: service.http.get(path).status_code for path in statuses} == statuses
    assert service.http.get("/api/v1/reports", headers={"Host": "other.example"}).status_code == 400


def test_a_low_disk_is_not_ready(serve_locally):
    service = serve_locally(storage__min_free_mb=1 << 40)
    response = service.http.get("/readyz")
    assert (response.status_code, "the disk is nearly full" in response.json()["problems"]) == (
        503,
        True,
    )
    assert send_datasets(service.port, [build_image()]) == [0xA700]
    assert service.read_metric("instances_refused_total", cause="disk_full") == 1


def test_a_second_service_cannot_take_the_directory_or_the_port(serve_locally, tmp_path):
    service = serve_locally()
    for directory, port, named in (
        (service.data, 0, "Another scanwarden"),
        (tmp_path / "b", service.port, "in use"),
    ):
        result = run_cli("serve", "--data-dir", directory, "--dicom-port", port, "--http-port", 0)
        assert (result.returncode, named in result.stderr) == (2, True)
