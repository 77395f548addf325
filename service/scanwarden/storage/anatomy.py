"""The list of reports with an anatomy finding."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from scanwarden.schemas.exam import AnatomyEntry
from scanwarden.storage.exams import describe_identity, describe_reference
from scanwarden.storage.tables import EntryDetailsRow, ExamRow, StudyRow, WorklistRow
from scanwarden.storage.worklist import ENTRY_ORDER
from scanwarden.storage.worklist_filters import WorklistFilters, build_entry_conditions


def find_anatomy_entries(
    session: Session, filters: WorklistFilters, limit: int, offset: int
) -> list[AnatomyEntry]:
    """Return a page of matching entries: undecided ones first, then newest first."""
    numbers = select(WorklistRow.number).filter_by(is_anatomy=True)
    numbers = numbers.where(*build_entry_conditions(session, filters)).order_by(*ENTRY_ORDER)
    query = (
        select(WorklistRow, EntryDetailsRow.anatomy, StudyRow, ExamRow)
        .join(EntryDetailsRow, EntryDetailsRow.number == WorklistRow.number)
        .join(StudyRow, StudyRow.key == WorklistRow.study_key)
        .join(ExamRow, ExamRow.study_key == WorklistRow.study_key)
        .where(WorklistRow.number.in_(session.scalars(numbers.limit(limit).offset(offset)).all()))
    )
    return [
        AnatomyEntry(
            **describe_identity(exam, study),
            series=describe_reference(entry),
            message=message,
            has_fault=bool(entry.faults),
            decision=entry.decision,
            needs_attention=entry.is_open,
        )
        for entry, message, study, exam in session.execute(query.order_by(*ENTRY_ORDER))
    ]
