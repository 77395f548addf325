from scanwarden.analysis.scanner import identify_scanner
from scanwarden.imaging.instance import Equipment
from scanwarden.settings.analysis import ScannerAlias


def get_scanner_id(aliases=(), **equipment):
    return identify_scanner(Equipment(vendor="GE", model="Artist", **equipment), aliases).id


def test_a_scanner_without_a_real_serial_or_station_is_not_identified():
    assert get_scanner_id(serial="ANONYMIZED", station="Anon", sender="PACS") is None


def test_a_serial_identifies_by_any_path_and_a_station_only_with_its_sender():
    assert get_scanner_id(serial="771", sender="MR1") == get_scanner_id(serial="771", sender="PACS")
    assert get_scanner_id(serial="771") != get_scanner_id(serial="772")
    assert get_scanner_id(station="MR", sender="EAST") != get_scanner_id(
        station="MR", sender="WEST"
    )


def test_an_alias_names_a_scanner():
    aliases = [ScannerAlias(id="east", match={"sender": "mr?"})]
    assert (get_scanner_id(aliases, sender="MR1"), get_scanner_id(aliases, sender="PACS")) == (
        "east",
        None,
    )
