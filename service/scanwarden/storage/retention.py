"""Expires a study in three stages: its images, the objects made for the PACS, its identifiers.

Files are deleted before their rows, so that the commit has space even on a full disk.
"""

from collections.abc import Callable, Collection
from typing import NamedTuple

from sqlalchemy import ColumnElement, and_, delete, exists, select, update
from sqlalchemy.orm import Session

from scanwarden.imaging.instance import Patient
from scanwarden.outputs.evidence import remove_identifiers
from scanwarden.schemas.report import FACE_MARKER, Report
from scanwarden.settings.network import ResultKind
from scanwarden.settings.service import StorageSettings
from scanwarden.storage import tables as t
from scanwarden.storage.data_directory import DataDirectory
from scanwarden.storage.deliveries import DAY_SECONDS, IS_WAITING
from scanwarden.storage.files import DOCUMENT_KINDS, delete_files, get_result_paths
from scanwarden.storage.reports import remove_subject
from scanwarden.storage.studies import set_patient
from scanwarden.utils.filesystem import write_durably

# Extra retention of images after a failed analysis, so that the failure can be investigated.
_FAILED_ANALYSIS_DAYS = 30


class ExpiryStage(NamedTuple):
    """One stage of expiry: the log event, the condition for due studies, and the action."""

    event: str
    is_due: ColumnElement[bool]
    apply: Callable[[Session, DataDirectory, t.StudyRow], None]


def list_expiry_stages(
    settings: StorageSettings, destinations: Collection[str], now: float
) -> list[ExpiryStage]:
    """Return the enabled stages. Only results waiting for `destinations` delay image expiry."""
    study = t.StudyRow

    def is_older(days: float) -> ColumnElement[bool]:
        return study.last_arrival < now - days * DAY_SECONDS

    is_waiting = exists().where(
        IS_WAITING, t.ReportRow.id == t.DeliveryRow.report_id, t.ReportRow.study_key == study.key
    )
    has_failed = exists().where(
        t.StackRow.study_key == study.key,
        t.StackRow.state == t.StackState.FINAL,
        t.StackRow.fingerprint.is_(None),
    )
    stages = []
    if days := settings.image_days:
        # A study stays open until each of its stacks has a final report.
        is_due = _has_flags(has_images=True, is_open=False) & is_older(days)
        is_due &= ~is_waiting.where(t.DeliveryRow.destination.in_(destinations))
        is_due &= ~has_failed | is_older(days + _FAILED_ANALYSIS_DAYS)
        stages.append(ExpiryStage("images_expired", is_due, expire_images))
    is_due = _has_flags(has_documents=True, has_images=False) & ~is_waiting
    stages.append(ExpiryStage("documents_expired", is_due, _expire_documents))
    if (name_days := settings.name_days) != 0:
        is_due = _has_flags(has_identifiers=True, has_documents=False) & ~is_waiting
        is_due &= is_older(name_days) if name_days else study.expires_identifiers
        stages.append(ExpiryStage("identifiers_expired", is_due, _expire_identifiers))
    return stages


def expire_images(session: Session, data: DataDirectory, study: t.StudyRow) -> None:
    """Delete the image files of `study`, its instance rows, and its stack records."""
    is_in_study = t.InstanceRow.series_key.in_(
        select(t.SeriesRow.key).filter_by(study_key=study.key)
    )
    paths = session.scalars(select(t.InstanceRow.path).where(is_in_study))
    delete_files(data.spool.root / path for path in paths)
    session.execute(delete(t.InstanceRow).where(is_in_study))
    stacks = update(t.StackRow).filter_by(study_key=study.key)
    session.execute(stacks.values(is_expired=True, record=""))
    study.has_images = False


def _has_flags(**flags: bool) -> ColumnElement[bool]:
    # An equality, unlike a bare column, lets SQLite use an index.
    return and_(*(getattr(t.StudyRow, name) == value for name, value in flags.items()))


def _expire_documents(session: Session, data: DataDirectory, study: t.StudyRow) -> None:
    documents = session.scalars(select(t.ReportRow.document).filter_by(study_key=study.key))
    for report in map(Report.model_validate_json, documents):
        paths = (path for kind in DOCUMENT_KINDS for path in get_result_paths(report.id, kind))
        figures = (data.results / name for name in report.files.values() if FACE_MARKER in name)
        delete_files([*(data.spool.root / path for path in paths), *figures])
    study.has_documents = False


def _expire_identifiers(session: Session, data: DataDirectory, study: t.StudyRow) -> None:
    for report_id in session.scalars(select(t.ReportRow.id).filter_by(study_key=study.key)):
        (path,) = (data.spool.root / path for path in get_result_paths(report_id, ResultKind.SR))
        if path.is_file():
            write_durably(path, remove_identifiers(path))
    set_patient(session, study, Patient())
    remove_subject(session, study.key)
    study.has_identifiers = False
