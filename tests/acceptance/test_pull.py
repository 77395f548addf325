"""`scanwarden pull` against archives that compress, cap their answers and break off."""

import json
from io import BytesIO

import numpy as np
import pytest
import tomlkit
from PIL import Image
from pydicom import dcmread, uid
from pydicom.encaps import encapsulate

from tests.support.dicom import build_image, build_uids, save_datasets
from tests.support.records import (
    build_series,
    configure_destination,
    copy_images,
    erase_patient,
    find_traces,
    list_deliveries,
    send_and_settle,
    wait_until_settled,
)
from tests.support.service import run_cli


@pytest.fixture
def pull(tmp_path):
    """Runs the command, and returns its exit status and its counts."""

    def run_pull(service, source, *options):
        (config := tmp_path / "pull.toml").write_text(tomlkit.dumps({"sources": [source]}))
        port = ("--http-port", service.http.base_url.port)
        result = run_cli(
            "pull", *(options or ["--date=2025-07-01"]), *port, "--config", config, "--json"
        )
        assert result.stdout, result.stderr
        wait_until_settled(service)
        return result.returncode, json.loads(result.stdout)

    return run_pull


def build_dated_series(label, number=1, **attributes):
    return copy_images(build_series(label, number, **{"StudyDate": "20250701"} | attributes))


def test_another_patients_series_with_the_same_uids_is_pulled(serve_locally, archive, pull):
    service, archive.images = serve_locally(), build_dated_series("A")
    archive.start()
    assert pull(service, archive.peer)[1]["objects"] == 2
    for label, study_uid in (("B", "1.2"), ("C", "1.1")):
        archive.images = build_dated_series(label, StudyInstanceUID=study_uid)
        assert [pull(service, archive.peer)[1]["objects"] for _ in range(2)] == [2, 0]
    assert len(service.list_reports(series_uid="1.1.1")) == 3


def test_a_pull_does_not_bring_an_erased_patient_back(serve_locally, orthanc, pull, tmp_path):
    service = serve_locally(dicom__port=orthanc.scanwarden_ports[0])
    with orthanc.run_server():
        orthanc.upload(
            save_datasets(build_dated_series("A") + build_dated_series("B", 2), tmp_path / "in")
        )
        assert pull(service, orthanc.destination)[1]["objects"] == 4
        erase_patient(service, "A").raise_for_status()
        orthanc.upload(save_datasets(build_dated_series("A", 3), tmp_path / "older"))
        status, counts = pull(service, orthanc.destination)
        assert (status, counts["objects"], counts["erased"]) == (0, 0, 2)

        # Nor does a C-MOVE that another program asks for.
        move = {"LocalAet": "ORTHANC", "MoveOriginatorAet": "VIEWER", "MoveOriginatorID": 1}
        move["Resources"] = orthanc.http.get("/studies").json()
        orthanc.http.post("/modalities/scanwarden/store", json=move).raise_for_status()
        wait_until_settled(service)
        assert (len(service.list_reports()), find_traces(service.data, "A")) == (1, [])

        orthanc.upload(
            save_datasets(build_dated_series("A", 4, StudyDate="29990101"), tmp_path / "later")
        )
        assert pull(service, orthanc.destination, "--date=2999-01-01")[1]["objects"] == 2
    assert len(service.list_reports()) == 2


def test_compressed_series_are_pulled_as_they_are(serve_locally, archive, pull, corpus):
    files = [next(path.iterdir()) for path in sorted((corpus / "dicom").glob("siemens_ts-*"))]
    archive.images = [dcmread(file) for file in files]
    (
        lossy := build_image(np.arange(4096).reshape(64, 64))
    ).file_meta.TransferSyntaxUID = uid.JPEG2000
    Image.fromarray(np.arange(4096, dtype=np.uint16).reshape(64, 64)).save(
        codestream := BytesIO(), "JPEG2000", no_jp2=True, irreversible=True
    )
    lossy.PixelData = encapsulate([codestream.getvalue()])
    archive.images += copy_images([lossy])
    for number, item in enumerate(archive.images):
        item.update(build_uids(number) | {"StudyDate": "20250701"})
    syntaxes = {item.file_meta.TransferSyntaxUID for item in archive.images}
    assert {uid.JPEGLosslessSV1, uid.JPEGLSLossless} <= syntaxes
    archive.start()
    status, counts = pull(service := serve_locally(), archive.peer)
    stored = [dcmread(path) for path in service.data.glob("objects/*/*")]
    assert (status, counts["objects"]) == (0, len(archive.images))
    assert {item.file_meta.TransferSyntaxUID for item in stored} == syntaxes
    assert service.list_reports(verdict="error") == []


def test_a_partial_series_is_completed_without_a_stated_count(serve_locally, archive, pull):
    archive.images = build_dated_series("A", depths=range(0, 55, 5))
    archive.returns_counts, archive.get_limit = False, 4
    archive.start()
    assert pull(service := serve_locally(), archive.peer)[0] == 1
    archive.get_limit = None
    assert [pull(service, archive.peer)[1]["new"] for _ in range(2)] == [1, 0]
    assert service.list_reports()[0]["source"]["instances"] == 11


def build_busy_days():
    moments = [("20250701", f"{hour:02}3000") for hour in range(7, 12)] + [("20250703", "0900")]
    return [
        item
        for number, (day, time) in enumerate(moments)
        for item in build_dated_series("A", number, StudyDate=day, StudyTime=time, depths=[0])
    ]


def test_a_capped_query_is_narrowed(serve_locally, orthanc, pull, tmp_path):
    with orthanc.run_server(LimitFindResults=2):
        orthanc.upload(save_datasets(build_busy_days(), tmp_path / "in"))
        status, counts = pull(serve_locally(), orthanc.destination, "--date=2025-06-01..2025-07-31")
    assert (status, counts["objects"], counts["truncated"]) == (0, 6, False)


def test_what_cannot_be_narrowed_is_pulled_in_part_and_says_so(serve_locally, archive, pull):
    archive.images, archive.supports_time_matching = build_busy_days(), False
    archive.find_limit, archive.truncation_status = 2, 0xA700
    archive.start()
    status, counts = pull(serve_locally(), archive.peer, "--date=2025-07-01..2025-07-03")
    assert (status, counts["objects"], counts["truncated"]) == (1, 3, True)


def test_results_of_a_pull_are_not_written_back_unless_asked(serve_locally, archive, pull):
    archive.images = build_dated_series("A")
    archive.start()
    pull(service := serve_locally(**configure_destination(archive)), archive.peer)
    send_and_settle(service, build_series("A", SeriesInstanceUID="1.1.2"))
    (live,) = service.list_reports(series_uid="1.1.2")
    assert {delivery["report_id"] for delivery in list_deliveries(service)} == {live["id"]}
