"""Makes the scanner records follow `[[scanners]]`, so that a newly named one keeps its history."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from scanwarden.analysis.scanner import find_alias
from scanwarden.checks.header_consistency import find_unexpected_equipment
from scanwarden.errors import BusyError
from scanwarden.schemas.scanners import ScannerAction
from scanwarden.settings.analysis import ScannerAlias
from scanwarden.storage.equipment.merging import merge_records
from scanwarden.storage.equipment.moving import move_sources
from scanwarden.storage.equipment.records import (
    SERVICE_USER,
    add_derived_redirects,
    describe_source,
    get_equipment,
    list_sources,
    log_change,
)
from scanwarden.storage.tables import ScannerRedirectRow, ScannerRow, ScannerSourceRow


def find_configured_id(source: ScannerSourceRow, aliases: Sequence[ScannerAlias]) -> str | None:
    """Return the id that `aliases` give to `source`. Expired headers match no alias."""
    alias = None if source.legacy_id else find_alias(get_equipment(source), aliases)
    return alias.id if alias else None


def is_unexpected(source: ScannerSourceRow, aliases: Sequence[ScannerAlias]) -> bool:
    """Return whether `source` contradicts `expect` of its alias, and so is another scanner."""
    return any(find_unexpected_equipment(get_equipment(source), aliases))


def apply_aliases(session: Session, directory: Path, aliases: Sequence[ScannerAlias]) -> set[str]:
    """Apply `aliases` to all stored sources. Return the ids of the scanners that this changes."""
    sources = session.scalars(select(ScannerSourceRow).order_by(ScannerSourceRow.first_seen)).all()
    former_ids = {source: source.scanner for source in sources}
    for source in sources:
        apply_alias(session, directory, source, aliases)
    add_derived_redirects(session, sources)
    pairs = ((former_ids[source], source.scanner) for source in sources)
    return {id for old, new in pairs if old != new for id in (old, new) if id}


def apply_alias(
    session: Session, directory: Path, source: ScannerSourceRow, aliases: Sequence[ScannerAlias]
) -> None:
    """Give `source` the id of its alias: with its whole record where that is the same scanner."""
    if (scanner := find_configured_id(source, aliases)) in (None, source.scanner):
        return
    is_new = not list_sources(session, scanner)
    record = ensure_configured_record(session, str(scanner))
    if not (source.scanner and _is_whole_record_named(session, source, aliases, is_new=is_new)):
        move_sources(session, [source], record.id)
        description = f"Matched {describe_source(source)} by the setting [[scanners]]."
        log_change(session, record.id, ScannerAction.MATCH, description, SERVICE_USER)
        return
    other = session.get_one(ScannerRow, source.scanner)
    with suppress(BusyError):  # the scanner's next scan repeats the attempt
        change = merge_records(session, directory, record, other, SERVICE_USER)
        change.description += " The setting [[scanners]] gives it this id."
        if is_new:  # only the id has changed, so there is nothing to undo
            change.journal = None


def ensure_configured_record(session: Session, scanner: str) -> ScannerRow:
    """Return the record of the configured id `scanner`, adding it if necessary."""
    session.execute(delete(ScannerRedirectRow).filter_by(id=scanner))
    return session.merge(ScannerRow(id=scanner))


def _is_whole_record_named(
    session: Session, source: ScannerSourceRow, aliases: Sequence[ScannerAlias], *, is_new: bool
) -> bool:
    """One stray scan through an alias's sender must not bring another scanner's history along."""
    if is_unexpected(source, aliases) or any(alias.id == source.scanner for alias in aliases):
        return False
    siblings = (item for item in list_sources(session, source.scanner) if not item.legacy_id)
    ids = {find_configured_id(item, aliases) for item in siblings}
    return len(ids - {None} if is_new else ids) == 1
