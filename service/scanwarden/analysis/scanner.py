"""Identifies the scanner that a stack came from."""

import re
from collections.abc import Sequence
from itertools import product
from pathlib import Path

from scanwarden.imaging.bids import read_sidecar_header
from scanwarden.imaging.header import matches_all
from scanwarden.imaging.instance import Equipment
from scanwarden.imaging.reading import read_equipment
from scanwarden.imaging.stack import Stack
from scanwarden.inputs.discovery import Scan
from scanwarden.schemas.records import compute_digest
from scanwarden.schemas.report import Scanner
from scanwarden.settings.analysis import ScannerAlias

# The vendors and field strengths that can be predicted from pixels.
SCANNER_CLASSES = tuple(product(("GE", "Philips", "Siemens"), (1.5, 3.0)))
_FIELD_TOLERANCE = 0.15
_MIN_SERIAL_LENGTH = 4
# Placeholders written by anonymizers are identical on every scanner.
_PLACEHOLDER = re.compile(r"anon.*|unknown|none|removed|n/?a|[0x*?_ -]*|1234\d*", re.IGNORECASE)


def read_scan_equipment(scan: Scan) -> Equipment:
    """Return the equipment in the header or the sidecar of `scan`."""
    if isinstance(scan, Stack):
        return scan.equipment
    return read_equipment(read_sidecar_header(Path(scan.path)))


def find_alias(equipment: Equipment, aliases: Sequence[ScannerAlias]) -> ScannerAlias | None:
    """Return the first of `aliases` that matches `equipment`, if any."""
    attributes = equipment.model_dump(exclude={"field_t"})
    return next((alias for alias in aliases if matches_all(alias.match.items(), attributes)), None)


def identify_scanner(equipment: Equipment, aliases: Sequence[ScannerAlias]) -> Scanner:
    """Return the scanner of `equipment`, with its alias's id or else a derived one."""
    alias = find_alias(equipment, aliases)
    return Scanner(
        id=alias.id if alias else derive_scanner_id(equipment),
        vendor=equipment.vendor,
        model=equipment.model,
        field_t=equipment.field_t,
    )


def remove_placeholders(equipment: Equipment) -> Equipment:
    """Return `equipment` without a serial number or station name that an anonymizer wrote."""
    texts = {"serial": equipment.serial, "station": equipment.station}
    removed = {name: None for name, text in texts.items() if _PLACEHOLDER.fullmatch(text or "")}
    return equipment.model_copy(update=removed) if removed else equipment


def is_distinctive_serial(serial: str | None) -> bool:
    """Return whether `serial` identifies a scanner alone, unlike `1`, `99999` or `SerialNumber`."""
    text = (serial or "").lstrip("0")
    has_variety = len(text) >= _MIN_SERIAL_LENGTH and len(set(text)) > 1
    return has_variety and any(map(str.isdigit, text)) and not _PLACEHOLDER.fullmatch(text)


def derive_scanner_id(equipment: Equipment) -> str | None:
    """Return an id for `equipment`. With a distinctive serial number, the station has no effect."""
    if is_distinctive_serial(equipment.serial):
        equipment = equipment.model_copy(update={"station": None})
    return derive_legacy_scanner_id(equipment)


def derive_legacy_scanner_id(equipment: Equipment) -> str | None:
    """Return the id that release 0.1.0 gave to `equipment`."""
    known = remove_placeholders(equipment)
    if not known.serial and not known.station:
        return None  # the sender alone may be a PACS that forwards for many scanners
    # A serial number is independent of the sender; a station name is only locally unique.
    sender = None if known.serial else known.sender
    digest = compute_digest(known.vendor, known.model, known.serial, known.station, sender)
    return format_scanner_id(known, digest)


def format_scanner_id(equipment: Equipment, digest: str) -> str:
    """Return an id made of the vendor and model of `equipment`, and the start of `digest`."""
    label = "-".join(re.findall(r"[a-z0-9]+", f"{equipment.vendor} {equipment.model}".lower()))
    return f"{label[:40]}-{digest[:6]}"


def find_class_index(vendor: str | None, field_t: float | None) -> int | None:
    """Return the index of `vendor` and `field_t` in `SCANNER_CLASSES`, if they are listed."""
    for index, (class_vendor, class_field_t) in enumerate(SCANNER_CLASSES):
        if vendor == class_vendor and field_t and is_same_field_strength(class_field_t, field_t):
            return index
    return None


def is_same_field_strength(nominal_t: float, other_t: float) -> bool:
    """Return whether `other_t` is close to `nominal_t`. Siemens' 3 T magnets have 2.89 T."""
    return abs(other_t - nominal_t) <= _FIELD_TOLERANCE * nominal_t
