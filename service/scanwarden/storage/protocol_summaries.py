"""Lists exam protocols with their state and their compliance counts."""

import time
from collections.abc import Collection, Sequence

from sqlalchemy import (
    ColumnElement,
    ColumnExpressionArgument,
    ScalarSelect,
    exists,
    func,
    select,
    true,
)
from sqlalchemy.orm import Session, aliased

from scanwarden.schemas.baseline import BaselineKind, VersionState
from scanwarden.schemas.protocol import ProtocolSummary
from scanwarden.storage.protocol_members import IS_MEMBER_BASELINE
from scanwarden.storage.tables import (
    BaselineRow,
    BaselineVersionRow,
    ExamProtocolRow,
    ProtocolExamRow,
    ProtocolMemberRow,
)

RECENT_DAYS = 30
_IS_OWN_EXAM = ProtocolExamRow.protocol_id == ExamProtocolRow.id
_IS_OWN_MEMBER = ProtocolMemberRow.protocol_id == ExamProtocolRow.id
# Erasure may have removed all exams of a protocol that nobody has changed.
_IS_LISTED = (ExamProtocolRow.version > 0) | exists().where(_IS_OWN_EXAM)
_EXAM_NAMES = select(ProtocolExamRow.name).where(_IS_OWN_EXAM)
_LATEST_NAME = _EXAM_NAMES.order_by(ProtocolExamRow.created_at.desc()).limit(1).scalar_subquery()
_NAME = func.coalesce(ExamProtocolRow.name, _LATEST_NAME).label("name")


def list_protocol_summaries(
    session: Session, scanner: str | None = None, limit: int = 50, offset: int = 0
) -> list[ProtocolSummary]:
    """Return the exam protocols of `scanner`, or of all: proposals first, then approved ones."""
    row = ExamProtocolRow
    proposed_ids = _find_proposed_ids(
        session, BaselineRow.scanner == scanner if scanner else true()
    )
    query = select(row.id, row.is_approved, _count_exams()).where(_IS_LISTED)
    candidates = session.execute(query.filter(row.scanner == scanner if scanner else true()))
    ordered = sorted(
        (id not in proposed_ids, not is_approved, -exam_count, id)
        for id, is_approved, exam_count in candidates
    )
    return _load_summaries(session, [id for *_, id in ordered[offset:][:limit]], proposed_ids)


def get_protocol_summary(session: Session, protocol_id: str) -> ProtocolSummary | None:
    """Return the summary of `protocol_id`, or None if it has neither an exam nor a version."""
    proposed_ids = _find_proposed_ids(session, ExamProtocolRow.id == protocol_id)
    return next(iter(_load_summaries(session, [protocol_id], proposed_ids)), None)


def list_protocol_names(session: Session, limit: int) -> Sequence[tuple[str, str, str]]:
    """Return the id, scanner and name of up to `limit` exam protocols, approved ones first."""
    query = select(ExamProtocolRow.id, ExamProtocolRow.scanner, _NAME).where(_IS_LISTED)
    order = (ExamProtocolRow.is_approved.desc(), ExamProtocolRow.id)
    return session.execute(query.order_by(*order).limit(limit)).all()


def list_released_baselines(session: Session, limit: int) -> Sequence[BaselineRow]:
    """Return up to `limit` protocol baselines of release 0.1.0 that have a version in use."""
    query = select(BaselineRow).filter_by(kind=BaselineKind.PROTOCOL, exam="")
    is_in_use = BaselineVersionRow.state.in_((VersionState.ACTIVE, VersionState.PROPOSED))
    query = query.join(BaselineVersionRow).where(is_in_use).distinct()
    order = (BaselineRow.scanner, BaselineRow.protocol)
    return session.scalars(query.order_by(*order).limit(limit)).all()


def _load_summaries(
    session: Session, ids: Sequence[str], proposed_ids: Collection[str]
) -> list[ProtocolSummary]:
    row, exam = ExamProtocolRow, ProtocolExamRow
    is_recent = exam.created_at > time.time() - RECENT_DAYS * 24 * 3600
    series = select(func.count()).where(_IS_OWN_MEMBER, ProtocolMemberRow.exam != "")
    query = select(
        *(row.id, row.scanner, row.is_approved, row.version, _NAME),
        series.scalar_subquery().label("series_count"),
        _count_exams().label("exam_count"),
        _count_exams(is_recent, exam.is_checked).label("checked_count"),
        _count_exams(is_recent, exam.is_checked, exam.deviates).label("deviating_count"),
    ).where(row.id.in_(ids), _IS_LISTED)
    by_id = {item["id"]: item for item in session.execute(query).mappings()}
    return [
        ProtocolSummary(**by_id[id], has_proposal=id in proposed_ids) for id in ids if id in by_id
    ]


def _count_exams(*conditions: ColumnExpressionArgument[bool]) -> ScalarSelect[int]:
    return select(func.count()).where(_IS_OWN_EXAM, *conditions).scalar_subquery()


def _find_proposed_ids(session: Session, condition: ColumnElement[bool]) -> set[str]:
    """A proposal that is older than the active version needs no decision."""
    version, active = BaselineVersionRow, aliased(BaselineVersionRow)
    is_outdated = exists().where(
        active.baseline_id == version.baseline_id,
        active.number > version.number,
        active.state == VersionState.ACTIVE,
    )
    query = select(ExamProtocolRow.id).join(ProtocolMemberRow).join(BaselineRow, IS_MEMBER_BASELINE)
    query = query.join(version).where(version.state == VersionState.PROPOSED, ~is_outdated)
    return set(session.scalars(query.where(condition).distinct()))
