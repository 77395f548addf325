"""Keeps exam protocols consistent with their exams after a merge or a split of scanners."""

from collections import defaultdict
from collections.abc import Collection

from sqlalchemy import select
from sqlalchemy.orm import Session

from scanwarden.runtime.protocols.assignment import assign_exam
from scanwarden.storage.protocol_members import list_members
from scanwarden.storage.tables import ExamProtocolRow, ExamRow, ProtocolExamRow


def reassign_exams(session: Session, scanners: Collection[str]) -> None:
    """Give each exam of the protocols of `scanners` to a protocol of its own scanner.

    A protocol that nobody has changed also gives its exams to a duplicate that matches them first.
    """
    query = select(ExamProtocolRow).where(ExamProtocolRow.scanner.in_(scanners))
    for protocol in session.scalars(query).all():
        groups = _group_exams(session, protocol)
        # A split has taken all of its exams and baselines, so it follows with its approvals.
        if len(groups) == 1 and all(groups) and not list_members(session, protocol.id):
            protocol.scanner = str(*groups)
        own_exams = groups.pop(protocol.scanner, None)
        for exams in groups.values():
            _move_exams(session, exams, is_own=False)
        if own_exams and not protocol.version:
            _move_exams(session, own_exams, is_own=True)
        elif own_exams and groups:
            assign_exam(session, own_exams[-1].study_key)  # recounts the exams of each member
            own_exams[-1].protocol_id = protocol.id


def _group_exams(
    session: Session, protocol: ExamProtocolRow
) -> dict[str | None, list[ProtocolExamRow]]:
    """Return the exams of `protocol` by their scanner, oldest first."""
    query = select(ProtocolExamRow, ExamRow.scanner).filter_by(protocol_id=protocol.id)
    query = query.join(ExamRow, ExamRow.study_key == ProtocolExamRow.study_key)
    groups = defaultdict(list)
    for exam, scanner in session.execute(query.order_by(ProtocolExamRow.created_at)):
        groups[scanner].append(exam)
    return groups


def _move_exams(session: Session, exams: list[ProtocolExamRow], *, is_own: bool) -> None:
    """The latest exam decides for all, because baselines keep only their recent scans."""
    former_id, latest_key = exams[-1].protocol_id, exams[-1].study_key
    destination = assign_exam(session, latest_key)
    if destination and destination.id != former_id:
        for exam in exams:
            exam.protocol_id = destination.id
        assign_exam(session, latest_key)  # recounts the exams of each member
    elif not destination and not is_own:
        for exam in exams:
            session.delete(exam)
