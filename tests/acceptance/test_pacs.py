"""With a real Orthanc: studies are pushed and pulled, and their results join them there."""

import json
import re
from collections import Counter
from io import BytesIO

import pytest
import tomlkit
from pydicom import dcmread, uid
from pypdf import PdfReader

from scanwarden.network.query import Query, find_series
from scanwarden.pipeline.settings import load_settings
from tests.support.dicom import build_axial_series, save_datasets
from tests.support.peers import DEPLOY
from tests.support.records import wait_until_settled
from tests.support.service import run_cli, send_datasets, use_backend, wait_until
from tests.support.validation import list_iod_errors

BRAIN, HEART = "siemens_t1-2dflash-hfs_1", "siemens_cine-sax-series-per-slice_1"
# The cine has wide gaps, which are a fault of the acquisition.
EXPECTED = {BRAIN: {"SR": 1, "DOC": 1}, HEART: {"SR": 1, "DOC": 1, "SEG": 2, "KO": 1}}


@pytest.fixture(scope="module")
def studies(corpus):
    files = {name: sorted((corpus / "dicom" / name).rglob("*.dcm")) for name in EXPECTED}
    return {name: (dcmread(own[0]), own) for name, own in files.items()}


def start_service(serve, orthanc, *destinations, **more):
    ports = dict(zip(("dicom__port", "http__port"), orthanc.scanwarden_ports, strict=True))
    quick = {"outbox__max_retry_seconds": 1, "assembly__study_settle_seconds": 3}
    return serve(destinations=json.dumps(destinations), **ports | quick | more)


def fetch_deliveries(service):
    return service.http.get("/api/v1/deliveries").json()["items"]


def wait_until_delivered(service, count):
    wait_until(
        lambda: [d["state"] for d in fetch_deliveries(service)] == ["delivered"] * count, 120
    )


def list_result_kinds(orthanc, source):
    return Counter(
        dcmread(BytesIO(f)).Modality for f in orthanc.fetch_results(source.StudyInstanceUID)
    )


@use_backend("distributed")
def test_pushed_studies_get_valid_results_after_an_outage_and_cause_no_loop(
    serve, orthanc, studies, dciodvfy, tmp_path
):
    # No result is final until the restart, by when Orthanc is down.
    service = start_service(serve, orthanc, orthanc.destination, assembly__settle_seconds=600)
    with orthanc.run_server(LuaScripts=[str(DEPLOY / "forward.lua")]):
        orthanc.upload(file for _, files in studies.values() for file in files)
        wait_until(lambda: service.read_metric("instances_received_total") == 185, 120)
    service.kill()
    service = start_service(serve, orthanc, orthanc.destination)
    wait_until(lambda: len([d for d in fetch_deliveries(service) if d["attempts"]]) == 6, 120)
    assert "Connection refused" in fetch_deliveries(service)[0]["failure"]
    service.kill()

    service = start_service(serve, orthanc, orthanc.destination)
    with orthanc.run_server():
        wait_until_delivered(service, 6)
        for delivery in fetch_deliveries(service):
            service.http.post(f"/api/v1/deliveries/{delivery['id']}/retry").raise_for_status()
        wait_until_delivered(service, 6)
        assert {
            name: list_result_kinds(orthanc, source) for name, (source, _) in studies.items()
        } == EXPECTED
        assert orthanc.http.get("/statistics").json()["CountStudies"] == 2
        for source, _ in studies.values():
            for file in orthanc.fetch_results(source.StudyInstanceUID):
                (tmp_path / "result.dcm").write_bytes(file)
                result = dcmread(tmp_path / "result.dcm")
                assert list_iod_errors(dciodvfy, tmp_path / "result.dcm") == [], result.Modality
                assert (result.PatientID, result.PatientName) == (
                    source.PatientID,
                    source.PatientName,
                )
                if result.Modality == "KO":
                    assert result.ConceptNameCodeSequence[0].CodeValue == "113010"
                if result.Modality == "DOC":
                    (page,) = PdfReader(BytesIO(result.EncapsulatedDocument)).pages
                    assert (len(page.images), "ACDC" in page.extract_text()) == (1, False)
                    assert re.search("PASS|REVIEW", page.extract_text())

        before, stored = service.list_reports(), set(service.data.rglob("objects/*/*"))
        everything = orthanc.http.get("/studies").json()
        orthanc.http.post("/modalities/scanwarden/store", json=everything).raise_for_status()
        wait_until_settled(service)
        assert service.read_metric("instances_received_total") == 185 + 7
        assert (service.list_reports(), len(fetch_deliveries(service))) == (before, 6)
        assert set(service.data.rglob("objects/*/*")) == stored


@use_backend("local")
def test_pulled_studies_get_their_results_by_stow(serve, orthanc, studies, tmp_path):
    web = {"name": "web", "url": f"{orthanc.url}/dicom-web", "include_pulled": True}
    (config := tmp_path / "site.toml").write_text(tomlkit.dumps({"sources": [orthanc.destination]}))

    def run_pull(*options):
        port = ("--http-port", orthanc.scanwarden_ports[1])
        result = run_cli("pull", *options, *port, "--config", config, "--json")
        return json.loads(result.stdout) if result.stdout else result.stderr

    brain, heart = (source for source, _ in studies.values())
    assert "cannot be reached: Connection refused" in run_pull()
    with orthanc.run_server():
        orthanc.upload(file for _, files in studies.values() for file in files)
        orthanc.upload(
            save_datasets(build_axial_series([0, 5], AccessionNumber="A1"), tmp_path / "small")
        )
        assert "No scanwarden answers" in run_pull("--accession=A1")
        service = start_service(
            serve, orthanc, web, assembly__settle_seconds=4, assembly__study_settle_seconds=6
        )
        assert run_pull()["series"] == 0
        assert run_pull("--station", brain.StationName, "--method=move")["objects"] == 35
        assert run_pull("--date", f"{heart.StudyDate}..{heart.StudyDate}")["objects"] == 150
        wait_until_delivered(service, 6)
        assert {
            name: list_result_kinds(orthanc, source) for name, (source, _) in studies.items()
        } == EXPECTED
        again = run_pull("--date=2019-01-01..today", "--dry-run")
        assert (again["series"], again["new"]) == (7, 0)
        source, query = load_settings(config).sources[0], Query()
        assert {len(find_series(source, load_settings(), query).series) for _ in range(10)} == {8}
        assert [run_pull("--accession=A1", "--out", tmp_path / "out")["objects"] for _ in "12"] == [
            2,
            0,
        ]
        assert "--date takes" in run_pull("--date=01/02/2024")

        # Orthanc's own STOW-RS client.
        (small,) = orthanc.http.post("/tools/lookup", content="1.2.3").json()
        stow = {"Resources": [small["ID"]], "Synchronous": True}
        orthanc.http.post("/dicom-web/servers/qc/stow", json=stow).raise_for_status()
        wait_until(lambda: service.list_reports(study_uid="1.2.3"))


@use_backend("local")
def test_a_destination_chooses_and_a_later_sr_names_the_one_before(serve, orthanc):
    choosy = orthanc.destination | {"objects": ["sr"], "verdicts": ["fail", "skipped"]}
    never = orthanc.destination | {"name": "never", "verdicts": ["review"]}
    wrong = orthanc.destination | {"name": "wrong", "ae_title": "OTHER", "objects": ["kos"]}
    service = start_service(serve, orthanc, choosy, never, wrong)
    *first, late = build_axial_series(
        [0, 5, 15, 20, 10], SliceThickness=5, StudyInstanceUID=uid.generate_uid()
    )
    with orthanc.run_server():
        for count, images in enumerate((first, [late]), 1):
            send_datasets(service.port, images)
            wait_until(lambda n=count: len(orthanc.fetch_results(late.StudyInstanceUID)) == n)
        documents = [
            dcmread(BytesIO(file)) for file in orthanc.fetch_results(late.StudyInstanceUID)
        ]
    old, new = sorted(documents, key=lambda document: "PredecessorDocumentsSequence" in document)
    named = new.PredecessorDocumentsSequence[0].ReferencedSeriesSequence[0].ReferencedSOPSequence[0]
    assert (named.ReferencedSOPInstanceUID, old.SeriesDescription) == (
        old.SOPInstanceUID,
        "scanwarden QC: fail",
    )
    wait_until(lambda: [bool(d["attempts"]) for d in fetch_deliveries(service)] == [True] * 3)
    stuck, *_ = listed = fetch_deliveries(service)
    assert [d["destination"] for d in listed] == ["wrong", "pacs", "pacs"]
    discarded = service.http.post(f"/api/v1/deliveries/{stuck['id']}/discard").json()
    assert (discarded["state"], service.read_metric("outbox_messages")) == ("discarded", 0)
    assert "rejects the call. Check its AE title" in service.log
