"""Reports how much of an archive's series is stored, so that `pull` fetches only the rest."""

from datetime import date

from pydantic import Field
from sqlalchemy import select
from sqlalchemy.orm import Session

from scanwarden.schemas.records import Record, compute_digest
from scanwarden.schemas.report import Report
from scanwarden.storage import tables as t
from scanwarden.storage.erasure import is_erased


class SeriesQuery(Record):
    """The identifiers of a series in an archive."""

    study_uid: str
    series_uid: str
    patient_id_key: str | None = Field(default=None, description="A digest of the patient ID.")
    study_date: date | None = None


class Holding(Record):
    """The number of stored objects of a series, and whether its study was erased."""

    instances: int = Field(description="The objects that are stored, or were until they expired.")
    is_erased: bool


def get_holding(session: Session, query: SeriesQuery) -> Holding:
    """Return the holding for `query`. Without `patient_id_key`, all patients' objects count."""
    studies = select(t.StudyRow.key).filter_by(uid_key=compute_digest(query.study_uid))
    if query.patient_id_key:
        studies = studies.filter_by(patient_id_key=query.patient_id_key)
    stored = (
        select(t.InstanceRow.series_key, t.InstanceRow.uid_key)
        .join(t.SeriesRow)
        .where(t.SeriesRow.uid_key == compute_digest(query.study_uid, query.series_uid))
        .where(t.SeriesRow.study_key.in_(studies))
    )
    expired = (
        select(t.ReportRow.document)
        .join(t.ReportSeriesRow)
        .join(t.StackRow, t.StackRow.report_id == t.ReportRow.id)
        .where(t.ReportSeriesRow.series_uid == query.series_uid, t.ReportRow.is_current)
        .where(t.StackRow.is_expired, t.StackRow.study_key.in_(studies))
    )
    reports = map(Report.model_validate_json, session.scalars(expired))
    expired_paths = {path for report in reports for path in report.source.paths}
    return Holding(
        instances=max(len(set(session.execute(stored))), len(expired_paths)),
        is_erased=is_erased(session, query.study_uid, query.patient_id_key, query.study_date),
    )
