"""Joins the baselines that two merged scanners have for one protocol."""

import shutil
from pathlib import Path

from pydantic import BaseModel
from sqlalchemy import select, update
from sqlalchemy.orm import Session

from scanwarden.errors import BusyError
from scanwarden.schemas.baseline import VersionState
from scanwarden.storage.baseline_lookup import find_baseline
from scanwarden.storage.baselines import list_versions, request_drift_check
from scanwarden.storage.equipment.journal import RowJournal, list_tables
from scanwarden.storage.tables import Base, BaselineRow, BaselineScanRow, BaselineVersionRow


class VersionCopy(BaseModel):
    """A version that a merge has copied from another baseline."""

    baseline_id: str
    number: int
    approved_at: float


def pair_baselines(session: Session, scanner: str, other: str) -> list[list[BaselineRow]]:
    """Return [kept, dropped] for each baseline that both scanners have.

    One with an approved version is kept, then one with any version, then that of `scanner`.
    Raises `BusyError` if one to be dropped is being fitted.
    """

    def rank_baseline(row: BaselineRow) -> tuple[bool, bool]:
        states = [version.state for version in list_versions(session, row.id)]
        return VersionState.ACTIVE not in states, not states

    pairs = [
        sorted((own, row), key=rank_baseline)
        for row in session.scalars(select(BaselineRow).filter_by(scanner=other)).all()
        if (own := find_baseline(session, row.kind, scanner, row.route, row.protocol, row.exam))
    ]
    dropped_versions = (v for _, dropped in pairs for v in list_versions(session, dropped.id))
    if any(version.state is VersionState.FITTING for version in dropped_versions):
        raise BusyError("A baseline of these scanners is being fitted. Try again in a minute.")
    return pairs


def join_baselines(
    session: Session, directory: Path, kept: BaselineRow, dropped: BaselineRow, journal: RowJournal
) -> list[VersionCopy]:
    """Give `kept` the scans and the once approved versions of `dropped`, and delete `dropped`.

    The copies are withdrawn, so that only an approval by their number puts them in use.
    """
    copies, number = [], len(list_versions(session, kept.id))
    for version in list_versions(session, dropped.id):
        if version.approved_at is None:
            continue
        values = {name: getattr(version, name) for name in version.__table__.c.keys()}  # noqa: SIM118
        number += 1
        values |= {"baseline_id": kept.id, "number": number, "state": VersionState.WITHDRAWN}
        session.add(copy := BaselineVersionRow(**values))
        _copy_directory(_get_directory(directory, version), _get_directory(directory, copy))
        copies.append(VersionCopy(**values))
    # Not in the journal: a split finds a scan's baseline from its source.
    scans = update(BaselineScanRow).filter_by(baseline_id=dropped.id)
    session.execute(scans.values(baseline_id=kept.id))
    for table in reversed(list_tables("baseline_id")):
        if table is BaselineVersionRow.__table__ or "version" in table.c:  # numbers of `dropped`
            journal.delete_rows(session, table, table.c.baseline_id == dropped.id)
        elif table is not BaselineScanRow.__table__:
            journal.replace_value(session, table, "baseline_id", dropped.id, kept.id)
    table = Base.metadata.tables[BaselineRow.__tablename__]
    journal.delete_rows(session, table, table.c.id == dropped.id)
    request_drift_check(session, kept.id)
    return copies


def remove_copies(session: Session, copies: list[VersionCopy]) -> None:
    """Delete the `copies` that have not been approved since, and have no later version."""
    for copy in reversed(copies):
        *_, last = [None, *list_versions(session, copy.baseline_id)]
        if last and (last.number, last.approved_at) == (copy.number, copy.approved_at):
            session.delete(last)


def _get_directory(directory: Path, version: BaselineVersionRow) -> Path:
    return directory / f"{version.baseline_id}-v{version.number}"


def _copy_directory(source: Path, destination: Path) -> None:
    shutil.rmtree(destination, ignore_errors=True)  # from a merge that was undone or rolled back
    if source.is_dir():
        shutil.copytree(source, destination)
