"""Naming, merging, splitting and assigning scanners through the API."""

from io import BytesIO
from itertools import count

import pytest
from pypdf import PdfReader
from sqlalchemy.orm import Session

from scanwarden.schemas.baseline import BaselineKind
from scanwarden.schemas.drift import DriftOutcome
from scanwarden.storage.baseline_lookup import ensure_baseline
from scanwarden.storage.equipment.journal import list_tables
from scanwarden.storage.tables import (
    Base,
    BaselineRow,
    BaselineScanRow,
    DriftEventRow,
    ReportRow,
    ReportSourceRow,
)
from tests.support.scanners import approve_protocol, configure_aliases, send_scan


@pytest.fixture
def service(start_service, monkeypatch):
    monkeypatch.setattr("tests.support.scanners._STUDY_NUMBERS", count(123))  # ids break ties
    configure_aliases(monkeypatch, {f"mr/{name}": {"station": name} for name in ("east", "west")})
    return start_service()


@pytest.fixture
def api(service, open_api):
    client = open_api(service)
    client.base_url = client.base_url.join("/api/v1/")
    return client


def get_scanner_id(api, report_id):
    return api.get(f"reports/{report_id}").json()["scanner"]["id"]


def post_change(api, path, **body):
    response = api.post(path, json=body)
    assert response.is_success, response.text
    return response.json()


def list_finding_codes(api, report_id):
    return [finding["code"] for finding in api.get(f"reports/{report_id}").json()["findings"]]


def add_drift_event(service, scanner):
    """Store a drift that has ended, so that no later check changes it."""
    attributes = {"scanner": scanner, "route": "none", "protocol": "t2 tra"}
    with service.data.transaction() as session:
        baseline = ensure_baseline(session, BaselineKind.SCANNER, **attributes)
        event = DriftEventRow(baseline_id=baseline.id, severity="review", shifts="[]", **attributes)
        event.start_key, event.end_key, event.detected_at, event.ended_at = "", "", 1, 2
        event.outcome = next(iter(DriftOutcome))
        session.add(event)


def dump_tables(service):
    """Return every row that a merge may change, except the log of changes."""
    tables = {*list_tables("scanner"), *list_tables("baseline_id"), *list_tables("protocol_id")}
    tables |= {Base.metadata.tables[name] for name in ("scanners", "reports")}
    with Session(service.data.database) as session:
        return {
            table.name: sorted(map(str, session.execute(table.select())))
            for table in tables
            if table.name != "scanner_changes"
        }


def test_a_name_is_unique_and_appears_in_the_pdf(service, api):
    reports = [send_scan(service, serial) for serial in ("45001", "45002")]
    first, second = (get_scanner_id(api, report_id) for report_id in reports)
    assert post_change(api, f"scanners/{first}/name", name=" Room  1 ")["name"] == "Room 1"
    pdf = PdfReader(BytesIO(api.get(f"reports/{reports[0]}/pdf").content))
    assert "Room 1" in pdf.pages[0].extract_text()
    for name, status in (("room 1", 409), ("a\nb", 422), ("x" * 61, 422)):
        assert api.post(f"scanners/{second}/name", json={"name": name}).status_code == status
    assert post_change(api, f"scanners/{first}/name")["name"] == "Siemens Prisma, 45001"
    assert api.get("scanners/unknown").status_code == 404


def test_a_merge_moves_everything_and_a_split_restores_it(service, api):
    reports = [send_scan(service, station=name) for name in ("MR1", "MR2")]
    first, second = (get_scanner_id(api, report_id) for report_id in reports)
    kept_id, _ = (approve_protocol(service, *item) for item in ((first, 10), (second, 30)))
    for scanner in (first, second):
        add_drift_event(service, scanner)
    post_change(api, "alerts/mute", scanner=second, hours=2)
    post_change(api, f"scanners/{second}/name", name="Room 2")
    service.advance(0)
    before = dump_tables(service)

    for _ in range(2):  # the repetition changes nothing
        merged = post_change(api, f"scanners/{first}/merge", other=second)
    assert (merged["name"], merged["stations"]) == ("Room 2", ["MR1", "MR2"])
    change, _ = merged["changes"]
    assert (change["action"], change["user"], change["can_undo"]) == ("merge", "local", True)
    tables = dump_tables(service)
    assert [name for name, rows in tables.items() if second in str(rows)] == ["scanner_redirects"]
    assert api.get(f"scanners/{second}").json()["id"] == first
    assert api.get("baselines", params={"scanner": second}).json()["items"][0]["scanner"] == first
    assert api.get(api.base_url.join(f"/scanners/{second}")).is_success
    mutes = api.get("alerts").json()["scanners"]
    assert [mute["scanner"] for mute in mutes if mute["muted_until"]] == [first]
    versions = api.get(f"baselines/{kept_id}").json()["versions"]
    states = [(version["model_version"], version["state"]) for version in versions]
    assert states == [("te-10", "active"), ("te-30", "withdrawn")]
    assert "te_ms = 30" in (service.data.baselines / f"{kept_id}-v2" / "protocol.toml").read_text()

    assert post_change(api, f"scanners/{first}/split", merge=change["id"])["id"] == second
    service.advance(0)
    for name, rows in dump_tables(service).items():
        assert rows == before[name], name
    assert api.post(f"scanners/{first}/split", json={"merge": change["id"]}).status_code == 409
    assert not api.get("scanners").json()["suggestions"]


def test_an_approval_of_the_merged_record_applies_and_later_scans_follow_a_split(service, api):
    first, second = (get_scanner_id(api, send_scan(service, station=s)) for s in ("MR1", "MR2"))
    baseline_id = approve_protocol(service, second, echo_time=30)
    merged = post_change(api, f"scanners/{first}/merge", other=second)
    reports = [send_scan(service, station=name) for name in ("MR1", "MR2")]
    assert "protocol.deviation" in list_finding_codes(api, reports[0])

    post_change(api, f"scanners/{first}/split", sources=[merged["sources"][1]["key"]])
    assert [get_scanner_id(api, report_id) for report_id in reports] == [first, second]
    assert [row.scanner for row in service.select(BaselineRow, id=baseline_id)] == [second]
    scanners = {row.id: row.scanner for row in service.select(BaselineRow)}
    for scan in service.select(BaselineScanRow):
        assert scanners[scan.baseline_id] == get_scanner_id(api, scan.report_id)
    assert "protocol.deviation" not in list_finding_codes(api, send_scan(service, station="MR1"))


def test_a_split_separates_scanners_that_share_a_serial_number(service, api):
    reports = [send_scan(service, "45001", name) for name in ("MR1", "MR2")]
    first = get_scanner_id(api, reports[1])
    keys = [source["key"] for source in api.get(f"scanners/{first}").json()["sources"]]
    assert api.post(f"scanners/{first}/split", json={"sources": keys}).status_code == 409
    second = post_change(api, f"scanners/{first}/split", sources=keys[1:], name="Room 2")["id"]
    assert [get_scanner_id(api, report_id) for report_id in reports] == [first, second]
    assert get_scanner_id(api, send_scan(service, "45001", "MR2", "OTHER")) == second
    assert get_scanner_id(api, send_scan(service, "45001", "MR3")) not in (first, second)


def test_a_configured_id_is_kept(service, api):
    *_, other = (get_scanner_id(api, send_scan(service, station=s)) for s in ("east", "west", "B"))
    assert api.post("scanners/mr/east/merge", json={"other": "mr/west"}).status_code == 409
    merged = post_change(api, f"scanners/{other}/merge", other="mr/east")
    assert merged["id"] == "mr/east"
    refusal = api.post("scanners/mr/east/split", json={"sources": [merged["sources"][0]["key"]]})
    assert "[[scanners]]" in refusal.json()["detail"]


def test_an_assigned_sender_brings_its_past_and_future_scans(service, api):
    reports = [send_scan(service, "ANON", "ANON", "GATEWAY")]
    assert get_scanner_id(api, reports[0]) is None
    scanner = post_change(api, "scanners/assignments", sender="GATEWAY", name="Trial")["id"]
    reports.append(send_scan(service, None, None, "GATEWAY"))
    assert [get_scanner_id(api, report_id) for report_id in reports] == [scanner] * 2
    other_model = send_scan(service, None, None, "GATEWAY", ManufacturerModelName="Skyra")
    assert get_scanner_id(api, other_model) is None

    post_change(api, f"scanners/{scanner}/unassign", sender="GATEWAY")
    assert [get_scanner_id(api, report_id) for report_id in reports] == [None] * 2
    assert not service.select(BaselineScanRow)


def test_erasure_deletes_the_link_to_the_source(service, api):
    post_change(api, "erasures", report_id=send_scan(service, "45001"))
    assert not service.select(ReportSourceRow)


def test_exam_protocols_follow_a_merge_and_a_split(service, api):
    reports = [send_scan(service, station=name) for name in ("MR1", "MR2")]
    first, second = (get_scanner_id(api, report_id) for report_id in reports)
    (row,) = service.select(ReportRow, id=reports[0])
    post_change(api, f"protocols/exams/{row.study_key}/approve")

    def list_protocols():
        items = api.get("protocols").json()["items"]
        return {(item["scanner"], item["is_approved"], item["exam_count"]) for item in items}

    merged = post_change(api, f"scanners/{second}/merge", other=first)
    assert list_protocols() == {(second, True, 2)}
    assert "protocol.deviation" in list_finding_codes(
        api, send_scan(service, None, "MR2", EchoTime=30)
    )
    post_change(api, f"scanners/{second}/split", merge=merged["changes"][0]["id"])
    assert list_protocols() == {(first, True, 1), (second, False, 2)}
