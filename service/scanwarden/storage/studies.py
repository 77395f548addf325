"""Studies and series in the database. Each belongs to one patient, even if UIDs are shared."""

from collections.abc import Sequence

from sqlalchemy import exists, select
from sqlalchemy.orm import Session

from scanwarden.imaging.instance import Instance, Patient
from scanwarden.schemas.records import compute_digest
from scanwarden.storage import worklist
from scanwarden.storage.tables import SeriesRow, StackRow, StackState, StudyRow


def compute_patient_id_key(patient_id: str | None) -> str | None:
    """Return the digest of `patient_id`, which finds a patient after identifiers have expired."""
    return compute_digest(patient_id) if patient_id else None


def get_or_add_study(session: Session, instance: Instance) -> StudyRow:
    """Return the study with the UID and the patient of `instance`, inserting it if needed."""
    uid_key, patient = instance.study_uid_key, instance.patient
    query = select(StudyRow).filter_by(uid_key=uid_key, patient_key=patient.key)
    if study := session.scalar(query):
        return study
    study = StudyRow(
        key=compute_digest(uid_key, patient.key) if session.get(StudyRow, uid_key) else uid_key,
        uid=instance.study_uid,
        uid_key=uid_key,
        patient_key=patient.key,
        patient_id_key=compute_patient_id_key(patient.id),
        last_arrival=0,
        is_open=True,
    )
    session.add(study)
    session.flush()
    return study


def get_or_add_series(session: Session, study: StudyRow, instance: Instance) -> SeriesRow:
    """Return the series of `study` with the UID of `instance`, inserting it if needed."""
    uid_key = instance.series_uid_key
    if series := session.scalar(select(SeriesRow).filter_by(study_key=study.key, uid_key=uid_key)):
        return series
    series = SeriesRow(
        key=compute_digest(uid_key, study.key) if session.get(SeriesRow, uid_key) else uid_key,
        study_key=study.key,
        uid_key=uid_key,
        last_arrival=0,
        needs_assembly=True,
        is_bulk=True,
    )
    session.add(series)
    session.flush()
    return series


def get_patient(study: StudyRow) -> Patient:
    """Return the identifiers of `study`, which are empty once they have expired."""
    return Patient(name=study.patient_name, id=study.patient_id, accession=study.accession)


def set_patient(session: Session, study: StudyRow, patient: Patient) -> None:
    """Store `patient` as the identifiers of `study`, and update its worklist search text."""
    if patient != get_patient(study):
        study.patient_name, study.patient_id = patient.name, patient.id
        study.accession = patient.accession
        worklist.update_search_text(session, study)


def find_conflicting_studies(session: Session, study: StudyRow) -> Sequence[StudyRow]:
    """Return other patients' studies that have the UID of `study` and a non-retired stack."""
    has_stack = exists().where(
        StackRow.study_key == StudyRow.key, StackRow.state != StackState.RETIRED
    )
    query = select(StudyRow).filter_by(uid_key=study.uid_key)
    return session.scalars(query.where(StudyRow.key != study.key, has_stack)).all()


def reopen_conflicting_studies(session: Session, study: StudyRow) -> None:
    """Schedule new reports for the studies that conflict with the added or removed `study`."""
    for other in find_conflicting_studies(session, study):
        other.is_open = True
