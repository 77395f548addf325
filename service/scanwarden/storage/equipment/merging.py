"""Merges two scanner records, and reverses a merge."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from scanwarden.errors import StateError
from scanwarden.schemas.scanners import ScannerAction
from scanwarden.storage.equipment.baseline_merging import (
    VersionCopy,
    join_baselines,
    pair_baselines,
    remove_copies,
)
from scanwarden.storage.equipment.journal import RowJournal, list_tables
from scanwarden.storage.equipment.moving import is_scan_table, move_all_reports, move_sources
from scanwarden.storage.equipment.records import (
    choose_unused_name,
    list_sources,
    log_change,
    update_default_name,
)
from scanwarden.storage.scanners import get_scanner_name
from scanwarden.storage.tables import (
    ScannerChangeRow,
    ScannerRedirectRow,
    ScannerRow,
    ScannerSourceRow,
)


class MergeJournal(BaseModel):
    """What is needed to undo a merge. The unprefixed fields are those of the merged record."""

    id: str
    name: str | None
    default_name: str | None
    muted_until: float | None
    source_keys: set[str]
    target_id: str
    has_passed_name: bool
    target_muted_until: float | None
    rows: RowJournal
    copies: list[VersionCopy]


def merge_records(
    session: Session, directory: Path, record: ScannerRow, other: ScannerRow, user: str
) -> ScannerChangeRow:
    """Merge `other` into `record`, and return the change. `directory` has the baselines' models."""
    pairs = pair_baselines(session, record.id, other.id)
    names = [get_scanner_name(session, row.id) for row in (other, record)]
    journal = MergeJournal(
        id=other.id,
        name=other.name,
        default_name=other.default_name,
        muted_until=other.muted_until,
        source_keys={source.key for source in list_sources(session, other.id)},
        target_id=record.id,
        has_passed_name=bool(other.name and not record.name),
        target_muted_until=record.muted_until,
        rows=RowJournal(),
        copies=[],
    )
    for kept, dropped in pairs:
        journal.copies += join_baselines(session, directory, kept, dropped, journal.rows)
    move_all_reports(session, other.id, record.id)
    for table in list_tables("scanner"):
        if table is ScannerSourceRow.__table__:
            for source in list_sources(session, other.id):
                source.scanner = record.id
        elif not is_scan_table(table):
            journal.rows.replace_value(session, table, "scanner", other.id, record.id)
    record.name = record.name or other.name
    record.muted_until = max(record.muted_until or 0, other.muted_until or 0) or None
    session.delete(other)
    session.add(ScannerRedirectRow(id=other.id, scanner=record.id))
    _reload_rows(session)
    update_default_name(session, record)
    description = "Merged {} into {}.".format(*names)
    change = log_change(session, record.id, ScannerAction.MERGE, description, user, journal.id)
    change.journal = journal.model_dump_json()
    return change


def find_last_merge(session: Session, scanner: str) -> ScannerChangeRow | None:
    """Return the merge of `scanner` that can be undone: the latest one that has not been."""
    query = select(ScannerChangeRow).filter_by(scanner=scanner)
    query = query.where(ScannerChangeRow.journal.is_not(None))
    return session.scalars(query.order_by(ScannerChangeRow.id.desc())).first()


def list_merged_sources(session: Session, merge: ScannerChangeRow) -> list[ScannerSourceRow]:
    """Return the sources that `merge` has brought, and that its scanner still has."""
    keys = MergeJournal.model_validate_json(merge.journal or "").source_keys
    return [source for source in list_sources(session, merge.scanner) if source.key in keys]


def undo_merge(
    session: Session,
    record: ScannerRow,
    merge: ScannerChangeRow,
    sources: Sequence[ScannerSourceRow],
) -> ScannerRow:
    """Restore and return the record that `merge` removed, with all scans of its `sources`."""
    journal = MergeJournal.model_validate_json(merge.journal or "")
    if session.get(ScannerRow, journal.id):
        raise StateError(f"Another scanner has the id {journal.id}, so it cannot be restored.")
    if journal.has_passed_name and record.name == journal.name:
        record.name = None
    if journal.muted_until and record.muted_until == journal.muted_until:
        record.muted_until = journal.target_muted_until
    merge.journal = None
    remove_copies(session, journal.copies)
    session.execute(delete(ScannerRedirectRow).filter_by(id=journal.id))
    journal.rows.revert(session, {journal.target_id: record.id})
    _reload_rows(session)
    restored = ScannerRow(id=journal.id, muted_until=journal.muted_until)
    restored.name = journal.name and choose_unused_name(session, journal.name, journal.id)
    if sources:
        move_sources(session, sources, journal.id)
    update_default_name(session, record)
    default_name = journal.default_name
    restored.default_name = default_name and choose_unused_name(session, default_name, journal.id)
    session.add(restored)
    return restored


def _reload_rows(session: Session) -> None:
    """Statements on `Table` objects do not update the rows that the session has loaded."""
    session.flush()
    session.expire_all()
