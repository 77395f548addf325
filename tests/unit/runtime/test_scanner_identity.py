"""A scanner keeps its record, with its approvals, mute and history, when its headers change."""

import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest
from sqlalchemy.orm import Session

from scanwarden.analysis.scanner import derive_legacy_scanner_id
from scanwarden.imaging.instance import Equipment
from scanwarden.storage.equipment.listing import describe_scanner, list_scanners
from scanwarden.storage.mutes import get_mute_end, mute_scanner
from scanwarden.storage.reports import get_report
from scanwarden.storage.scanners import resolve_scanner_id
from scanwarden.storage.tables import BaselineVersionRow, ScannerRow, WorklistRow
from tests.support.scanners import approve_protocol, configure_aliases, send_scan

UPGRADE = {
    "Manufacturer": "Siemens Healthineers",
    "ManufacturerModelName": "MAGNETOM Prisma Fit",
    "SoftwareVersions": "syngo MR XA30",
}


def query_database(service, function, *arguments):
    with Session(service.data.database) as session:
        return function(session, *arguments)


def get_scanner_id(service, report_id):
    return query_database(service, get_report, report_id).scanner.id


def set_up_scanner(service, **identity):
    """Return the id of a muted scanner with an approved protocol, and that of its report."""
    scanner = get_scanner_id(service, report_id := send_scan(service, **identity))
    approve_protocol(service, scanner, echo_time=10)
    with service.data.transaction() as session:
        mute_scanner(session, service.data.clock, scanner, 24, ())
    return scanner, report_id


def assert_survives(service, scanner, **identity):
    report = query_database(service, get_report, send_scan(service, EchoTime=30, **identity))
    assert report.scanner.id == scanner
    assert "protocol.deviation" in [finding.code for finding in report.faults]
    assert query_database(service, get_mute_end, service.data.clock, scanner)
    assert [row.id for row in service.select(ScannerRow)] == [scanner]
    assert {row.scanner for row in service.select(WorklistRow)} == {scanner}


@pytest.mark.parametrize(
    ("before", "after", "name"),
    [
        ({"serial": "45001"}, {"station": "EAST"}, "Siemens Prisma, EAST"),
        ({"sender": "MR1"}, {"station": "EAST"}, "Siemens Prisma, EAST"),
        ({"serial": "45001"}, UPGRADE | {"station": "A"}, "Siemens MAGNETOM Prisma Fit, A"),
        ({}, UPGRADE, "Siemens MAGNETOM Prisma Fit, MR1"),
    ],
)
def test_a_record_survives_a_new_station_name_and_an_upgrade(start_service, before, after, name):
    service, before = start_service(), {"station": "MR1"} | before
    scanner, _ = set_up_scanner(service, **before)
    assert_survives(service, scanner, **before | after)
    record = query_database(service, describe_scanner, scanner, ())
    assert record.name == name
    assert record.stations == tuple(dict.fromkeys(("MR1", after.get("station", "MR1"))))
    assert record.software_versions[-1] == after.get("SoftwareVersions", "syngo MR E11")
    assert record.first_seen < record.last_seen
    assert [change.action for change in record.changes] == ["match"]


def test_a_record_survives_being_named_in_the_settings(start_service, monkeypatch):
    service, identity = start_service(), {"serial": "45001", "station": "MR1"}
    former_id, report_id = set_up_scanner(service, **identity)
    for scanner in ("east", "prisma/east"):
        service.close()
        configure_aliases(monkeypatch, {scanner: {"station": "MR1"}})
        service = start_service()
        assert get_scanner_id(service, report_id) == scanner
        assert query_database(service, resolve_scanner_id, former_id) == scanner
    assert_survives(service, scanner, **identity | {"station": "UNLISTED"})
    legacy = Equipment(vendor="Siemens", model="Prisma", **identity)
    assert query_database(service, resolve_scanner_id, derive_legacy_scanner_id(legacy)) == scanner


def test_a_stray_scan_through_a_configured_sender_does_not_bring_its_history(
    start_service, monkeypatch
):
    configure_aliases(monkeypatch, {"west": {"sender": "WEST"}})
    service = start_service()
    send_scan(service, "45002", sender="WEST")
    own_id = get_scanner_id(service, report_id := send_scan(service, "45001"))
    assert get_scanner_id(service, send_scan(service, "45001", sender="WEST")) == "west"
    assert get_scanner_id(service, report_id) == own_id != "west"


def test_scanners_of_one_model_behind_a_pacs_stay_apart(start_service):
    service = start_service()
    headers = [("45001", "MR"), ("45002", "MR"), (None, "MR")]
    assert len({get_scanner_id(service, send_scan(service, *item)) for item in headers}) == 3
    names = [item.name for item in query_database(service, list_scanners, ()).items]
    assert names == [f"Siemens Prisma, MR{suffix}" for suffix in ("", " (2)", " (3)")]


def test_a_likely_new_station_name_is_suggested_until_both_are_in_use(start_service):
    service = start_service()
    ids = [get_scanner_id(service, send_scan(service, station=name)) for name in ("MR1", "MR2")]
    (suggestion,) = query_database(service, list_scanners, ()).suggestions
    assert [suggestion.scanner, suggestion.other] == ids
    send_scan(service, station="MR1")
    assert not query_database(service, list_scanners, ()).suggestions


@pytest.mark.parametrize("has_expired", [False, True])
def test_scanners_of_the_first_release_migrate(start_service, monkeypatch, tmp_path, has_expired):
    with tarfile.open(Path(__file__).parents[2] / "released" / "0.1.0.tar.xz") as archive:
        names = ("sqlite/data/scanwarden", "sqlite/data/baselines")
        archive.extractall(tmp_path, (item for item in archive if item.name.startswith(names)))
    directory, scanner = tmp_path / "sqlite" / "data", "generated-none-a7963f"
    if has_expired:
        with closing(sqlite3.connect(directory / "scanwarden.sqlite")) as database, database:
            database.execute("UPDATE studies SET has_images = 0")
    configure_aliases(monkeypatch, {"demo-3t": {"station": "demo-3t"}})
    service = start_service(storage={"data_dir": directory})
    records = {item.id: item for item in query_database(service, list_scanners, ()).items}
    assert records.keys() == {"demo-3t", scanner, "none-none-d40590"}
    assert records[scanner].senders == ("MR1",)
    assert records[scanner].stations == (() if has_expired else ("demo-1.5t",))
    assert len(service.select(BaselineVersionRow, state="ACTIVE")) == 1

    model = {"Manufacturer": "Generated", "ManufacturerModelName": "", "MagneticFieldStrength": 1.5}
    assert get_scanner_id(service, send_scan(service, None, "demo-1.5t", "MR1", **model)) == scanner
    assert query_database(service, describe_scanner, scanner, ()).name == "Generated, demo-1.5t"
    assert len(service.select(ScannerRow)) == len(records)
