"""Deletes all stored data of a patient or a study, and records the erasure."""

from collections.abc import Collection, Sequence
from datetime import date
from typing import Self

from pydantic import model_validator
from sqlalchemy import delete, exists, select, update
from sqlalchemy.orm import Session

from scanwarden.errors import NotFoundError, StateError
from scanwarden.schemas.records import Record, compute_digest
from scanwarden.storage import reports
from scanwarden.storage import tables as t
from scanwarden.storage.data_directory import DataDirectory
from scanwarden.storage.database import rewrite_database_files
from scanwarden.storage.files import (
    delete_after_commit,
    delete_orphaned_results,
    purge_deleted_files,
)
from scanwarden.storage.studies import compute_patient_id_key, reopen_conflicting_studies


class Erasure(Record):
    """An erasure request, which selects the studies that match every given field."""

    patient_id: str | None = None
    study_uid: str | None = None
    report_id: str | None = None

    @model_validator(mode="after")
    def _check_selection(self) -> Self:
        if not (self.patient_id or self.study_uid or self.report_id):
            raise ValueError("expected a patient_id, or for a patient without one a study_uid")
        return self


def erase_studies(session: Session, erasure: Erasure, today: date) -> list[str]:
    """Delete the rows of the selected studies and return their keys.

    `complete_erasures` deletes the files. Repeating an erasure returns an empty list.
    """
    studies = _select_studies(session, erasure)
    keys = [compute_digest(study.uid, study.patient_id_key) for study in studies if study.uid]
    # Record the request too: for a whole patient it covers studies that were never received.
    request_key = _compute_request_key(erasure)
    if not studies and session.get(t.ErasureRow, request_key) is None:
        selector = "patient ID. Letter case counts" if erasure.patient_id else "UID or report"
        raise NotFoundError(f"There is no study with this {selector}.")
    for key in {*keys, request_key}:
        row = session.get(t.ErasureRow, key)
        erased_on = max(today, row.erased_on) if row else today
        session.merge(t.ErasureRow(key=key, erased_on=erased_on, is_complete=False))
    study_keys = [study.key for study in studies]
    for study in studies:
        reopen_conflicting_studies(session, study)
    for key in study_keys:
        _delete_study(session, key)
    return study_keys


def complete_erasures(data: DataDirectory, running_report_ids: Collection[str]) -> bool:
    """Delete erased files and old database pages. Return False if a reader holds the pages."""
    with data.write_lock:
        with data.transaction() as session:
            if not session.scalar(select(exists().where(~t.ErasureRow.is_complete))):
                return True
        purge_deleted_files(data)
        delete_orphaned_results(data, running_report_ids)
        if not rewrite_database_files(data.database):
            return False
        with data.transaction() as session:
            session.execute(
                update(t.ErasureRow).filter_by(is_complete=False).values(is_complete=True)
            )
        return True


def is_erased(
    session: Session, study_uid: str | None, patient_id_key: str | None, study_date: date | None
) -> bool:
    """Return whether the study was erased, or is not dated after its patient's erasure."""
    if session.get(t.ErasureRow, compute_digest(study_uid, patient_id_key)):
        return True
    row = session.get(t.ErasureRow, compute_digest(patient_id_key, None, None))
    return row is not None and (study_date is None or study_date <= row.erased_on)


def _compute_request_key(erasure: Erasure) -> str:
    patient_id_key = compute_patient_id_key(erasure.patient_id)
    return compute_digest(patient_id_key, erasure.study_uid or None, erasure.report_id or None)


def _select_studies(session: Session, erasure: Erasure) -> Sequence[t.StudyRow]:
    query = select(t.StudyRow)
    if erasure.patient_id is not None:
        query = query.filter_by(patient_id_key=compute_patient_id_key(erasure.patient_id))
    if erasure.study_uid:
        query = query.filter_by(uid_key=compute_digest(erasure.study_uid))
    if erasure.report_id:
        query = query.filter_by(key=reports.get_study_key(session, erasure.report_id))
    studies = session.scalars(query).all()
    # A patient correction leaves an empty study, which does not count as a second patient.
    if not erasure.patient_id and sum(_has_data(session, study) for study in studies) > 1:
        raise StateError(
            "Several patients have a study with this UID. Give the patient ID too, or a report."
        )
    return studies


def _has_data(session: Session, study: t.StudyRow) -> bool:
    has_stack = session.scalar(select(exists().where(t.StackRow.study_key == study.key)))
    return bool(has_stack or study.patient_name or study.patient_id)


def _delete_study(session: Session, key: str) -> None:
    is_in_study = t.InstanceRow.series_key.in_(select(t.SeriesRow.key).filter_by(study_key=key))
    delete_after_commit(session, session.scalars(select(t.InstanceRow.path).where(is_in_study)))
    session.execute(delete(t.InstanceRow).where(is_in_study))
    report_ids = select(t.ReportRow.id).filter_by(study_key=key)
    for child in (t.BaselineScanRow, t.ReportSeriesRow, t.DeliveryRow):
        session.execute(delete(child).where(child.report_id.in_(report_ids)))
    tables = (t.DecisionRow, t.WorklistRow, t.ReportRow, t.StudyReportRow, t.StackRow, t.SeriesRow)
    for table in (*tables, t.ProtocolExamRow):
        session.execute(delete(table).filter_by(study_key=key))
    session.execute(delete(t.StudyRow).filter_by(key=key))
