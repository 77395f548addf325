"""Handles patient corrections: images that are resent with another patient name or ID."""

from collections.abc import Collection

from sqlalchemy import delete, exists, select, update
from sqlalchemy.orm import Session

from scanwarden.imaging.instance import Patient
from scanwarden.schemas.alert import DeliveryState
from scanwarden.schemas.report import Report
from scanwarden.settings.network import ResultKind
from scanwarden.storage import reports, studies, worklist
from scanwarden.storage import tables as t
from scanwarden.storage.deliveries import IS_WAITING
from scanwarden.storage.exam_updates import update_exam
from scanwarden.storage.files import delete_after_commit, get_result_paths
from scanwarden.storage.former_names import record_former_names


def remove_images(session: Session, series: t.SeriesRow, paths: Collection[str]) -> None:
    """Delete the copies at `paths` with the former name, and all DICOM results made from them."""
    session.execute(delete(t.InstanceRow).where(t.InstanceRow.path.in_(paths)))
    delete_after_commit(session, paths)
    for path in paths:
        query = select(t.ReportRow).filter_by(study_key=series.study_key)
        unretracted = query.where(t.ReportRow.document.contains('.sr.dcm"'))
        for row in session.scalars(unretracted.where(t.ReportRow.document.contains(path))).all():
            _retract_results(session, row)


def transfer_stacks(session: Session, former_key: str, series: t.SeriesRow) -> None:
    """Move to `series` the stacks of `former_key` that have no images left.

    Their reports and decisions move too, so that their next reports supersede the former patient's.
    """
    former = session.get_one(t.StudyRow, session.get_one(t.SeriesRow, former_key).study_key)
    study = session.get_one(t.StudyRow, series.study_key)
    stacks = session.scalars(select(t.StackRow).filter_by(study_key=former.key)).all()
    for stack in stacks:
        has_images = exists().where(t.InstanceRow.series_key.in_(stack.series_keys))
        is_candidate = former_key in stack.series_keys and not stack.is_expired
        if not is_candidate or session.scalar(select(has_images)):
            continue
        stack.study_key, stack.series_keys, stack.fingerprint = study.key, [series.key], None
        if stack.state is not t.StackState.RETIRED:
            stack.state = t.StackState.WAITING
        _move_reports(session, [r.id for r in reports.get_history(session, stack.report_id)], study)
    record_former_names(session, former, study)
    worklist.update_search_text(session, study)
    update_exam(session, former.key)
    studies.reopen_conflicting_studies(session, former)
    has_images = exists().where(
        t.SeriesRow.study_key == former.key, t.InstanceRow.series_key == t.SeriesRow.key
    )
    if all(s.study_key != former.key for s in stacks) and not session.scalar(select(has_images)):
        # The row stays, so that the former ID can be erased.
        reports.delete_study_reports(session, former.key)
        reports.remove_subject(session, former.key)
        session.execute(delete(t.ProtocolExamRow).filter_by(study_key=former.key))
        studies.set_patient(session, former, Patient())


def _retract_results(session: Session, row: t.ReportRow) -> None:
    report = Report.model_validate_json(row.document)
    files = {name: file for name, file in report.files.items() if name != ResultKind.SR}
    row.document = report.model_copy(update={"files": files}).model_dump_json()
    delete_after_commit(session, (p for kind in ResultKind for p in get_result_paths(row.id, kind)))
    waiting = update(t.DeliveryRow).filter_by(report_id=row.id).where(IS_WAITING)
    session.execute(waiting.values(state=DeliveryState.SUPERSEDED))


def _move_reports(session: Session, report_ids: Collection[str], study: t.StudyRow) -> None:
    reports.remove_report_subjects(session, t.ReportRow.id.in_(report_ids))
    for table, column in (
        (t.ReportRow, t.ReportRow.id),
        (t.WorklistRow, t.WorklistRow.id),
        (t.DecisionRow, t.DecisionRow.report_id),
        (t.BaselineScanRow, t.BaselineScanRow.report_id),
    ):
        session.execute(update(table).where(column.in_(report_ids)).values(study_key=study.key))
