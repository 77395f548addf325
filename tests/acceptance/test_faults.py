"""A disk that fills, a database that restarts, a PACS that stalls, and endless header values."""

import errno
import json
import random
import signal
import time
from contextlib import contextmanager

import psutil
import pytest

from tests.support.dicom import build_axial_series, build_uids, save_datasets
from tests.support.peers import Postgres
from tests.support.service import run_cli, send_datasets, use_backend, wait_until


def build_small_series(number, **attributes):
    return build_axial_series([0, 5], SliceThickness=5, **build_uids(number) | attributes)


@contextmanager
def fill_disk(directory):
    with (ballast := directory / "ballast").open("wb", buffering=0) as file:
        with pytest.raises(OSError, match=str(errno.ENOSPC)):
            file.writelines(iter(lambda: bytes(4096), None))
        yield
    ballast.unlink()


@use_backend("local")
def test_a_disk_that_fills_during_an_analysis_costs_no_result(serve, small_disk):
    service = serve()
    service.wait_until_ready()
    (analyst := service.find_analysis_process()).suspend()
    try:
        assert send_datasets(service.port, build_small_series(1)) == [0, 0]
        wait_until(lambda: service.read_metric("stacks", state="running"))
        with fill_disk(small_disk):
            analyst.resume()
            wait_until(
                lambda: service.read_metric("analysis_seconds_count") or '"error"' in service.log
            )
            assert send_datasets(service.port, later := build_small_series(2)) == [0xA700] * 2
            assert "the disk is nearly full" in service.http.get("/readyz").text
            assert (service.list_reports(), service.http.get("/").status_code) == ([], 200)
    finally:
        analyst.resume()
    assert send_datasets(service.port, later) == [0, 0]
    reports = service.wait_for_final_reports(4)
    assert [(r["verdict"], r["findings"], "sr" in r["files"]) for r in reports] == [
        ("skipped", [], True)
    ] * 2
    service.wait_until_ready()


def test_screen_names_a_full_disk_and_then_takes_up(small_disk, tmp_path):
    command = (
        "screen",
        *save_datasets(build_small_series(1), tmp_path / "in"),
        "--out",
        small_disk / "out",
        "--json",
    )
    with fill_disk(small_disk):
        result = run_cli(*command)
    assert (result.returncode, "is full" in result.stderr) == (2, True)
    assert "sr" in json.loads(run_cli(*command).stdout)["files"]


def test_images_are_taken_while_the_database_is_away(serve_locally, postgresql_programs):
    postgres = Postgres(postgresql_programs)
    with postgres.run_server():
        service = serve_locally(storage__database_url=postgres.create_database())
        service.wait_until_ready()
        (analyst := service.find_analysis_process()).suspend()
        send_datasets(service.port, build_small_series(1))
        wait_until(lambda: service.read_metric("stacks", state="running"))
    analyst.resume()
    assert send_datasets(service.port, build_small_series(2)) == [0, 0]
    wait_until(lambda: service.http.get("/readyz").status_code == 503)
    for path, accepted in (("/api/v1/reports", "*/*"), ("/", "text/html")):
        answer = service.http.get(path, headers={"Accept": accepted})
        assert (answer.status_code, "database does not answer" in answer.text) == (503, True)
    assert (service.read_metric("inbox_objects"), service.read_metric("ready")) == (2, 0)

    rng = random.Random(0)
    for number in range(3, 6):
        with postgres.run_server():
            assert send_datasets(service.port, build_small_series(number)) == [0, 0]
            time.sleep(rng.uniform(0, 3))
    with postgres.run_server():
        service.wait_until_ready()
        reports = service.wait_for_final_reports(10)
    assert sorted(report["study_uid"] for report in reports) == [f"1.{n}" for n in range(1, 6)]
    assert {(report["verdict"], report["supersedes"]) for report in reports} == {("skipped", None)}


def test_a_stalled_pacs_holds_up_no_verdict_and_no_stop(serve_locally, orthanc):
    pacs = orthanc.destination | {"objects": ["sr"], "verdicts": ["skipped"]}
    settings = {"destinations": json.dumps([pacs]), "outbox__max_retry_seconds": 1}
    service = serve_locally(**settings)
    with orthanc.run_server() as process:
        (stalled := psutil.Process(process.pid)).suspend()
        send_datasets(service.port, build_small_series(1))
        wait_until(lambda: any(worker.net_connections() for worker in service.list_workers()))
        send_datasets(service.port, build_small_series(2))
        service.wait_for_final_reports(4)
        assert service.read_metric("outbox_messages") == 2
        service.process.send_signal(signal.SIGTERM)
        assert service.process.wait(30) == 0

        service = serve_locally(**settings)
        wait_until(lambda: any(worker.net_connections() for worker in service.list_workers()))
        stalled.resume()
        wait_until(lambda: not service.read_metric("outbox_messages"))
        assert [len(orthanc.fetch_results(study)) for study in ("1.1", "1.2")] == [1, 1]


def test_texts_far_too_long_stop_nothing(serve):
    service, rng = serve(), random.Random(0)
    digits = "".join(rng.choices("123456789", k=20_000))
    letters = "".join(map(chr, rng.choices(range(0x20000, 0x2A000), k=5000)))
    texts = dict.fromkeys(("StudyInstanceUID", "SeriesInstanceUID"), digits)
    texts |= dict.fromkeys(("PatientID", "SeriesDescription", "DeviceSerialNumber"), letters)
    send_datasets(
        service.port,
        build_small_series(1, SpecificCharacterSet="ISO_IR 192", **texts) + build_small_series(2),
    )
    assert [report["verdict"] for report in service.wait_for_final_reports(4)] == ["skipped"] * 2
