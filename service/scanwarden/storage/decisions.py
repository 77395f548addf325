"""Reviewers' decisions. All are stored, and the latest on each report is in effect."""

from collections.abc import Iterable

from sqlalchemy import select
from sqlalchemy.orm import Session

from scanwarden.errors import StateError
from scanwarden.schemas.report import Report, StudyReport
from scanwarden.schemas.review import Decision, Ruling
from scanwarden.storage import baselines, reports, worklist
from scanwarden.storage.exam_updates import update_exam
from scanwarden.storage.tables import DecisionRow


def record_decision(session: Session, report_id: str, decision: Decision) -> Decision:
    """Store `decision` unless it repeats the latest (a double click). Return the one in effect."""
    if (entry := worklist.get_entry(session, report_id)) is None:
        raise StateError("There is no current report with this id. It may have been superseded.")
    for latest in list_decisions(session, report_id)[:1]:
        if latest.model_copy(update={"decided_at": decision.decided_at}) == decision:
            return latest
    _add_decision(session, entry.study_key, report_id, decision)
    return decision


def inherit_decision(
    session: Session, study_key: str, report: Report, merged_ids: Iterable[str]
) -> None:
    """Copy to `report` the decisions on the reports that it replaces.

    A rejection is always copied; an acceptance only if the results are unchanged. `merged_ids` are
    the reports of the stacks that were merged into this one.
    """
    history = list(reports.get_history(session, report.supersedes))
    inherited = {d.inherited_from for old in history for d in list_decisions(session, old.id)}
    if history:
        is_same = _summarize_results(history[0]) == _summarize_results(report)
        _copy_decision(session, study_key, history[0].id, report.id, is_same=is_same)
    for source_id in merged_ids:
        if source_id not in inherited:
            _copy_decision(session, study_key, source_id, report.id, is_same=False)


def inherit_study_decision(
    session: Session, study_key: str, previous: StudyReport, report: StudyReport
) -> None:
    """Copy the decision on `previous` to `report`, which may have the same id once it is final."""
    if report.id != previous.id:
        is_same = report.findings == previous.findings
        _copy_decision(session, study_key, previous.id, report.id, is_same=is_same)
    for latest in list_decisions(session, report.id)[:1]:
        _apply_decision(session, report.id, latest)


def list_decisions(session: Session, report_id: str) -> list[Decision]:
    """Return the decisions on `report_id`, newest first."""
    query = select(DecisionRow.document).filter_by(report_id=report_id)
    documents = session.scalars(query.order_by(DecisionRow.number.desc()))
    return list(map(Decision.model_validate_json, documents))


def _summarize_results(report: Report) -> object:
    return report.source.instances, report.findings, report.measurements


def _copy_decision(
    session: Session, study_key: str, source_id: str, target_id: str, *, is_same: bool
) -> None:
    for latest in list_decisions(session, source_id)[:1]:
        if is_same or latest.decision is Ruling.REJECTED:
            copy = latest.model_copy(update={"inherited_from": source_id})
            _add_decision(session, study_key, target_id, copy)


def _add_decision(session: Session, study_key: str, report_id: str, decision: Decision) -> None:
    document = decision.model_dump_json()
    session.add(DecisionRow(report_id=report_id, study_key=study_key, document=document))
    _apply_decision(session, report_id, decision)


def _apply_decision(session: Session, report_id: str, decision: Decision) -> None:
    if entry := worklist.get_entry(session, report_id):
        entry.decision = decision.decision
        update_exam(session, entry.study_key)
    baselines.set_rejected(session, report_id, decision.decision is Ruling.REJECTED)
