"""Moves reports, and all rows that belong to them, from one scanner to another."""

from collections.abc import Collection, Sequence

from pydantic_core import to_json
from sqlalchemy import ColumnElement, Select, Table, func, select, update
from sqlalchemy.orm import Session

from scanwarden.storage.baseline_lookup import ensure_baseline, find_baseline
from scanwarden.storage.baselines import request_drift_check
from scanwarden.storage.equipment.journal import list_tables
from scanwarden.storage.tables import (
    BaselineRow,
    BaselineScanRow,
    ReportRow,
    ReportSourceRow,
    ScannerSourceRow,
    WorklistRow,
)


def is_scan_table(table: Table) -> bool:
    """Return whether each row of `table` belongs to a study, and so follows its reports."""
    return "study_key" in table.c and "baseline_id" not in table.c


def move_sources(session: Session, sources: Sequence[ScannerSourceRow], new: str | None) -> None:
    """Give `sources`, which have one scanner or none, and their history to the scanner `new`."""
    old, keys = sources[0].scanner, [source.key for source in sources]
    for source in sources:
        source.scanner = new
    session.flush()
    report_ids = _select_report_ids(ScannerSourceRow.key.in_(keys))
    rewrite_reports(session, report_ids, old, new)
    study_keys = select(ReportRow.study_key).where(ReportRow.id.in_(report_ids))
    if old:  # a study that has series on both scanners stays
        remaining_ids = _select_report_ids(ScannerSourceRow.scanner == old)
        remaining = select(ReportRow.study_key).where(ReportRow.id.in_(remaining_ids))
        study_keys = study_keys.where(ReportRow.study_key.not_in(remaining))
    for table in filter(is_scan_table, list_tables("scanner")):
        is_moved: ColumnElement[bool] = table.c.study_key.in_(study_keys)
        if table is WorklistRow.__table__:
            is_moved = table.c.id.in_(report_ids) | (table.c.is_study & is_moved)
        elif "report_id" in table.c:
            is_moved = table.c.report_id.in_(report_ids)
        session.execute(update(table).where(table.c.scanner == old, is_moved).values(scanner=new))
    if old and new:
        _move_whole_baselines(session, report_ids, old, new)
    _reenroll_scans(session, [id for id in (old, new) if id])


def move_all_reports(session: Session, old: str, new: str) -> None:
    """Give all reports of the scanner `old`, and the rows of their studies, to `new`."""
    rewrite_reports(session, _select_report_ids(ScannerSourceRow.scanner == old), old, new)
    for table in filter(is_scan_table, list_tables("scanner")):
        session.execute(update(table).where(table.c.scanner == old).values(scanner=new))


def rewrite_reports(
    session: Session, report_ids: Select[str], old: str | None, new: str | None
) -> None:
    """Change `scanner.id` from `old` to `new` in the stored documents of `report_ids`."""
    # In SQL, because parsing a scanner's reports would block the service for much longer.
    texts = (f'"scanner":{{"id":{to_json(id).decode()}' for id in (old, new))
    statement = update(ReportRow).where(ReportRow.id.in_(report_ids))
    statement = statement.values(document=func.replace(ReportRow.document, *texts))
    session.execute(statement, execution_options={"synchronize_session": False})


def _select_report_ids(is_selected: ColumnElement[bool]) -> Select[str]:
    keys = select(ScannerSourceRow.key).where(is_selected)
    return select(ReportSourceRow.report_id).where(ReportSourceRow.source_key.in_(keys))


def _move_whole_baselines(session: Session, report_ids: Select[str], old: str, new: str) -> None:
    """A baseline whose scans all move takes its versions along, unless `new` has its own."""
    scans, is_moved = select(BaselineScanRow.baseline_id), BaselineScanRow.report_id.in_(report_ids)
    query = select(BaselineRow).filter_by(scanner=old)
    query = query.where(BaselineRow.id.in_(scans.where(is_moved)))
    for row in session.scalars(query.where(BaselineRow.id.not_in(scans.where(~is_moved)))).all():
        if not find_baseline(session, row.kind, new, row.route, row.protocol, row.exam):
            row.scanner = new
            for table in (t for t in list_tables("scanner") if "baseline_id" in t.c):
                session.execute(update(table).filter_by(baseline_id=row.id).values(scanner=new))


def _reenroll_scans(session: Session, scanners: Collection[str]) -> None:
    """Move each scan in a baseline of `scanners` to the baseline of its source's scanner."""
    query = select(BaselineScanRow, BaselineRow, ScannerSourceRow.scanner)
    query = query.join(BaselineRow, BaselineRow.id == BaselineScanRow.baseline_id)
    query = query.join(ReportSourceRow, ReportSourceRow.report_id == BaselineScanRow.report_id)
    query = query.join(ScannerSourceRow, ScannerSourceRow.key == ReportSourceRow.source_key)
    is_misplaced = ScannerSourceRow.scanner.is_distinct_from(BaselineRow.scanner)
    rows = session.execute(query.where(BaselineRow.scanner.in_(scanners), is_misplaced)).all()
    ids: dict[tuple[BaselineRow, str], str] = {}
    for scan, row, scanner in rows:
        if scanner is None:
            session.delete(scan)
            continue
        if (row, scanner) not in ids:
            attributes = (row.kind, scanner, row.route, row.protocol, row.exam)
            ids[row, scanner] = ensure_baseline(session, *attributes).id
        scan.baseline_id = ids[row, scanner]
    for baseline_id in {*ids.values(), *(row.id for _, row, _ in rows)}:
        request_drift_check(session, baseline_id)
