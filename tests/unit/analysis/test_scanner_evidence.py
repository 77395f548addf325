import pytest

from scanwarden.analysis.scanner import derive_legacy_scanner_id, derive_scanner_id
from scanwarden.analysis.scanner_evidence import Evidence, compare_equipment
from scanwarden.imaging.instance import Equipment

PRISMA = {"vendor": "Siemens", "model": "Prisma", "field_t": 3, "sender": "PACS", "station": "MR1"}
SERIAL = {"serial": "45001"}


@pytest.mark.parametrize(
    ("known", "changes", "expected"),
    [
        (SERIAL, {"sender": "MR1"}, Evidence.IDENTICAL),
        (SERIAL, {"station": "EAST"}, Evidence.SERIAL),
        (SERIAL, {"serial": "000045001", "station": "EAST"}, Evidence.SERIAL),
        (SERIAL, {"model": "MAGNETOM Prisma Fit"}, Evidence.SERIAL_AND_STATION),
        (SERIAL, {"model": "Cima.X", "station": "EAST"}, Evidence.SERIAL),
        (SERIAL | {"vendor": "UIH"}, {"vendor": "United", "station": "EAST"}, Evidence.SERIAL),
        (SERIAL, {"serial": None}, Evidence.STATION),
        (SERIAL, {"serial": None, "station": "AWP45001", "sender": "X"}, Evidence.SERIAL),
        (SERIAL, {"serial": "45002"}, Evidence.NONE),
        (SERIAL, {"station": "EAST", "field_t": 1.5}, Evidence.NONE),
        (SERIAL, {"vendor": "Philips", "model": "Ingenia", "station": "EAST"}, Evidence.LIKELY),
        (SERIAL, {"serial": "ANON", "station": "ANON"}, Evidence.NONE),
        ({"serial": "99999"}, {"station": "EAST"}, Evidence.LIKELY),
        ({}, {"model": "Prisma_fit"}, Evidence.STATION),
        ({}, {"model": "Skyra"}, Evidence.LIKELY),
        ({}, {"station": "MR2"}, Evidence.LIKELY),
        ({}, {"sender": "OTHER"}, Evidence.LIKELY),
        ({}, {"station": "MR2", "sender": "OTHER"}, Evidence.NONE),
        ({"sender": "MR1"}, {"station": "EAST"}, Evidence.CONSOLE),
        ({"sender": "MR1"}, {"station": "EAST", "model": "Skyra"}, Evidence.NONE),
        ({"station": "MRC45001"}, {"station": "AWP45001"}, Evidence.SERIAL),
        ({"station": "MRC45001"}, {"station": "MRC45002"}, Evidence.LIKELY),
        ({"station": None}, {"station": "ANONYMIZED"}, Evidence.CONSOLE),
        ({"station": None}, {"model": "Skyra"}, Evidence.NONE),
    ],
)
def test_evidence_for_changed_headers(known, changes, expected):
    old, new = Equipment(**PRISMA | known), Equipment(**PRISMA | known | changes)
    assert compare_equipment(new, old) is expected


@pytest.mark.parametrize(("serial", "id_count"), [("45001", 1), ("1", 2), ("99999", 2), (None, 2)])
def test_only_a_distinctive_serial_makes_the_id_independent_of_the_station(serial, id_count):
    headers = [Equipment(**PRISMA | {"serial": serial, "station": name}) for name in ("A", "B")]
    assert len(set(map(derive_scanner_id, headers))) == id_count


def test_the_legacy_id_is_that_of_the_released_fixture():
    equipment = Equipment(vendor="Generated", station="demo-1.5t", sender="MR1", field_t=1.5)
    assert derive_legacy_scanner_id(equipment) == "generated-none-a7963f"
