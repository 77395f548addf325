"""Adds, names and looks up scanner records, and logs their changes."""

import time
from collections.abc import Collection, Iterable, Sequence
from itertools import count

from sqlalchemy import select
from sqlalchemy.orm import Session

from scanwarden.analysis.scanner import (
    derive_legacy_scanner_id,
    derive_scanner_id,
    format_scanner_id,
    remove_placeholders,
)
from scanwarden.errors import NotFoundError, StateError
from scanwarden.imaging.instance import Equipment
from scanwarden.schemas.records import compute_digest
from scanwarden.schemas.scanners import ScannerAction
from scanwarden.storage.scanners import get_scanner_name, get_scanner_names, resolve_scanner_id
from scanwarden.storage.tables import (
    ScannerChangeRow,
    ScannerRedirectRow,
    ScannerRow,
    ScannerSourceRow,
)

SERVICE_USER = "scanwarden"  # the author of automatic changes


def get_record(session: Session, scanner: str) -> ScannerRow:
    """Return the record with the current or former id `scanner`, or raise `NotFoundError`."""
    if (row := session.get(ScannerRow, resolve_scanner_id(session, scanner))) is None:
        raise NotFoundError("There is no scanner with this id.")
    return row


def list_sources(session: Session, scanner: str | None) -> Sequence[ScannerSourceRow]:
    """Return the sources of `scanner`, or those without one if it is None, oldest first."""
    query = select(ScannerSourceRow).filter_by(scanner=scanner)
    return session.scalars(query.order_by(ScannerSourceRow.first_seen)).all()


def get_equipment(source: ScannerSourceRow) -> Equipment:
    """Return the attributes of `source`."""
    return Equipment(**{name: getattr(source, name) for name in Equipment.model_fields})


def is_anonymous(source: ScannerSourceRow) -> bool:
    """Return whether the headers of `source` have no serial number and no station name."""
    return not source.legacy_id and derive_scanner_id(get_equipment(source)) is None


def describe_source(source: ScannerSourceRow) -> str:
    """Return the model of `source` and its best identifier, as in `Siemens Prisma, MRC45001`."""
    known = remove_placeholders(get_equipment(source))
    model = " ".join(filter(None, (known.vendor, known.model))) or "Scanner"
    return ", ".join(filter(None, (model, known.station or known.serial or known.sender)))


def add_record(session: Session, source: ScannerSourceRow) -> ScannerRow:
    """Add a record with an unused id and default name, both made from `source`."""
    equipment = get_equipment(source)
    scanner = derive_scanner_id(equipment) or format_scanner_id(equipment, source.key)
    while session.get(ScannerRow, scanner) or session.get(ScannerRedirectRow, scanner):
        scanner = format_scanner_id(equipment, compute_digest(scanner, source.key))
    name = choose_unused_name(session, describe_source(source), scanner)
    session.add(record := ScannerRow(id=scanner, default_name=name))
    return record


def choose_unused_name(session: Session, stem: str, scanner: str) -> str:
    """Return `stem`, with a number if a scanner other than `scanner` has that name."""
    used_names = _list_used_names(session, scanner)
    names = (f"{stem} ({number})" if number > 1 else stem for number in count(1))
    return next(name for name in names if name.casefold() not in used_names)


def update_default_name(session: Session, record: ScannerRow) -> None:
    """Name `record` after its newest source, preferring acquisitions with a station name."""
    sources = list_sources(session, record.id)
    if record.default_name and sources:
        stem = describe_source(max(sources, key=_rank_source))
        record.default_name = choose_unused_name(session, stem, record.id)


def set_name(session: Session, record: ScannerRow, name: str, user: str) -> None:
    """Set the name of `record`; "" restores its default. Raises `StateError` if it is in use."""
    if (name := " ".join(name.split())) == (record.name or ""):
        return
    if name.casefold() in _list_used_names(session, record.id):
        raise StateError(f"Another scanner has the name {name}. If it is this one, merge them.")
    former_name, record.name = get_scanner_name(session, record.id), name or None
    if not name and (default_name := record.default_name or record.id):
        unused_name = choose_unused_name(session, default_name, record.id)
        record.default_name = unused_name if unused_name != record.id else None
    description = f"Renamed from {former_name} to {get_scanner_name(session, record.id)}."
    log_change(session, record.id, ScannerAction.NAME, description, user)


def list_derived_ids(sources: Iterable[ScannerSourceRow]) -> set[str]:
    """Return the ids that `screen`, in this release or in 0.1.0, gives to `sources`."""
    functions = (derive_scanner_id, derive_legacy_scanner_id)
    return {id for item in sources for derive in functions if (id := derive(get_equipment(item)))}


def add_derived_redirects(session: Session, sources: Collection[ScannerSourceRow]) -> None:
    """Make the unused derived ids of `sources` resolve to their scanners."""
    used_ids = set(session.scalars(select(ScannerRow.id).union(select(ScannerRedirectRow.id))))
    for source in (item for item in sources if item.scanner):
        new_ids = list_derived_ids([source]) - used_ids
        session.add_all(ScannerRedirectRow(id=id, scanner=source.scanner) for id in new_ids)
        used_ids |= new_ids


def log_change(
    session: Session,
    scanner: str,
    action: ScannerAction,
    description: str,
    user: str,
    other_id: str | None = None,
) -> ScannerChangeRow:
    """Add an entry to the history of `scanner`, and return it."""
    row = ScannerChangeRow(scanner=scanner, action=action, other_id=other_id, user=user)
    row.description, row.created_at = description, time.time()
    session.add(row)
    return row


def list_distinct_pairs(session: Session) -> set[frozenset[str]]:
    """Return the pairs of ids that a user has split, or has declared to be different scanners."""
    row, redirect = ScannerChangeRow, ScannerRedirectRow
    query = select(row.scanner, row.other_id, redirect.scanner)
    query = query.outerjoin(redirect, redirect.id == row.other_id)
    query = query.where(row.action.in_((ScannerAction.SPLIT, ScannerAction.DISTINGUISH)))
    rows = session.execute(query)
    return {frozenset((id, current_id or str(other_id))) for id, other_id, current_id in rows}


def _rank_source(source: ScannerSourceRow) -> tuple[bool, bool, float]:
    """A workstation that keeps the scanner's serial number has no `software_versions`."""
    station = remove_placeholders(get_equipment(source)).station
    return bool(station), bool(source.software_versions), source.first_seen


def _list_used_names(session: Session, excluded_id: str) -> set[str]:
    names = get_scanner_names(session)
    return {name.casefold() for id, name in names.items() if id != excluded_id}
