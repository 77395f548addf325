"""Rates the evidence that two headers come from the same scanner."""

import re
from enum import IntEnum

from scanwarden.analysis.scanner import (
    derive_legacy_scanner_id,
    is_distinctive_serial,
    is_same_field_strength,
    remove_placeholders,
)
from scanwarden.imaging.instance import Equipment

# Siemens' default station names end in the serial number.
_SERIAL_IN_STATION = re.compile(r"(?:MRC|AWP|MEDPC)(\d{5,})", re.IGNORECASE)
# These name a vendor's whole range or a variant, and so do not relate two models.
_GENERIC_MODEL_WORDS = frozenset({"magnetom", "signa", "vantage", "discovery", "optima", "fit"})


class Evidence(IntEnum):
    """Why two headers may be of one scanner, weakest first. Above `LIKELY`, they are joined."""

    NONE = 0
    LIKELY = 1  # two scanners of one model behind a PACS would look the same
    CONSOLE = 2
    STATION = 3
    SERIAL = 4
    SERIAL_AND_STATION = 5
    IDENTICAL = 6


def compare_equipment(new: Equipment, known: Equipment) -> Evidence:
    """Return the evidence that the headers `new` are from the scanner that wrote `known`."""
    new, known = remove_placeholders(new), remove_placeholders(known)
    if have_different_serials(new, known):
        return Evidence.NONE
    legacy_id = derive_legacy_scanner_id(new)
    is_identical = legacy_id is not None and legacy_id == derive_legacy_scanner_id(known)
    if new.field_t and known.field_t and not is_same_field_strength(known.field_t, new.field_t):
        return Evidence.IDENTICAL if is_identical and new.serial else Evidence.NONE
    if is_identical:
        return Evidence.IDENTICAL
    if new.serial and known.serial:
        return _compare_with_equal_serials(new, known)
    if legacy_id is None:
        # Only a user can have assigned `known`, and that holds for its sender and model.
        is_anonymous = not known.serial and not known.station
        is_assigned = is_anonymous and new.sender == known.sender and _is_same_product(new, known)
        return Evidence.CONSOLE if is_assigned else Evidence.NONE
    return _compare_without_serial(new, known)


def have_different_serials(first: Equipment, second: Equipment) -> bool:
    """Return whether both have a serial number, and these differ. Placeholders must be removed."""
    serials = {normalize_serial(item.serial) for item in (first, second)}
    return len(serials - {None}) == 2


def normalize_serial(serial: str | None) -> str | None:
    """Return `serial` without case and leading zeros, which vary with the software."""
    return serial.casefold().lstrip("0") if serial else None


def _compare_with_equal_serials(new: Equipment, known: Equipment) -> Evidence:
    is_same_station = _is_same_text(new.station, known.station)
    if is_same_station and _is_same_product(new, known):
        return Evidence.SERIAL_AND_STATION
    is_corroborated = (
        is_same_station or _is_same_vendor(new, known) or _is_same_text(new.model, known.model)
    )
    if is_distinctive_serial(new.serial):
        return Evidence.SERIAL if is_corroborated else Evidence.LIKELY
    return _compare_without_serial(new, known)


def _compare_without_serial(new: Equipment, known: Equipment) -> Evidence:
    is_same_station = _is_same_text(new.station, known.station)
    is_same_sender, is_same_product = new.sender == known.sender, _is_same_product(new, known)
    if _is_same_vendor(new, known) and _list_serials(new) & _list_serials(known):
        return Evidence.SERIAL
    if is_same_sender and is_same_station and is_same_product:
        return Evidence.STATION
    # A sender that has the name of the station is that scanner's console, and not a PACS.
    is_console = is_same_sender and _is_same_text(known.sender, known.station)
    if is_console and (is_same_product or is_same_station):
        return Evidence.CONSOLE
    match_count = is_same_sender + is_same_station + is_same_product
    return Evidence.LIKELY if match_count >= 2 else Evidence.NONE


def _list_serials(equipment: Equipment) -> set[str | None]:
    match = _SERIAL_IN_STATION.fullmatch(equipment.station or "")
    serials = (equipment.serial, match[1] if match else None)
    return {normalize_serial(serial) for serial in serials if is_distinctive_serial(serial)}


def _is_same_product(first: Equipment, second: Equipment) -> bool:
    """An upgrade may extend the model name, as `Prisma` to `MAGNETOM Prisma Fit`, or the vendor."""
    if _is_same_text(first.model, second.model):
        return True
    if not first.model and not second.model:
        return first.vendor == second.vendor
    words = [set(_split_words(item.model)) - _GENERIC_MODEL_WORDS for item in (first, second)]
    is_extended = all(words) and (words[0] <= words[1] or words[1] <= words[0])
    return is_extended and _is_same_vendor(first, second)


def _is_same_vendor(first: Equipment, second: Equipment) -> bool:
    return bool(first.vendor) and _split_words(first.vendor)[:1] == _split_words(second.vendor)[:1]


def _is_same_text(first: str | None, second: str | None) -> bool:
    return bool(text := "".join(_split_words(first))) and text == "".join(_split_words(second))


def _split_words(text: str | None) -> list[str]:
    return re.findall(r"[^\W_]+", (text or "").casefold())
