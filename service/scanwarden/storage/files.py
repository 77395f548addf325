"""Deletes files consistently with the database, so that a crash leaves no orphaned file."""

import shutil
from collections.abc import Collection, Iterable
from pathlib import Path

from sqlalchemy import delete, insert, select
from sqlalchemy.orm import Session

from scanwarden.settings.network import ResultKind
from scanwarden.storage.data_directory import DataDirectory
from scanwarden.storage.tables import DeletedFileRow, ReportRow
from scanwarden.utils.filesystem import sync_directory

DOCUMENT_KINDS = (ResultKind.PDF, ResultKind.SEG, ResultKind.KOS)


def get_result_paths(report_id: str, kind: ResultKind) -> list[str]:
    """Return the paths of a report's DICOM objects of `kind`, relative to the data directory."""
    names = ("seg-ed", "seg-es") if kind is ResultKind.SEG else (kind,)
    return [f"results/{report_id}.{name}.dcm" for name in names]


def delete_after_commit(session: Session, paths: Iterable[str]) -> None:
    """Record `paths` for `purge_deleted_files`. None of them may be recorded already."""
    if rows := [{"path": path} for path in paths]:
        session.execute(insert(DeletedFileRow), rows)


def cancel_deletion(session: Session, paths: Collection[str]) -> None:
    """Cancel the pending deletion of `paths`, which were received again before the purge."""
    session.execute(delete(DeletedFileRow).where(DeletedFileRow.path.in_(paths)))


def purge_deleted_files(data: DataDirectory) -> None:
    """Delete the files that committed transactions have recorded."""
    with data.transaction() as session:
        if paths := session.scalars(select(DeletedFileRow.path)).all():
            delete_files(data.spool.root / path for path in paths)
            session.execute(delete(DeletedFileRow))


def delete_orphaned_results(data: DataDirectory, running_report_ids: Collection[str]) -> None:
    """Delete results and samples that have no report row, as after a crash or an erasure."""
    with data.transaction() as session:
        known_ids = {*session.scalars(select(ReportRow.id)), *running_report_ids}
        delete_files(
            path
            for directory in (data.results, data.samples)
            for path in directory.iterdir()
            if path.name.lstrip(".").partition(".")[0] not in known_ids
        )
        # An interrupted write leaves a hidden temporary file.
        prefixes = tuple(f".{id}" for id in running_report_ids)
        delete_files(path for path in data.results.glob(".*") if not path.name.startswith(prefixes))


def delete_files(paths: Iterable[Path]) -> None:
    """Delete `paths` recursively, ignoring missing ones, and sync their parent directories."""
    directories = set()
    for path in paths:
        if path.is_dir():
            shutil.rmtree(path)
        path.unlink(missing_ok=True)
        directories.add(path.parent)
    for directory in filter(Path.is_dir, directories):
        sync_directory(directory)
