"""Links exam protocols to their baselines and to studies."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from sqlalchemy import and_, func, select
from sqlalchemy.orm import Session

from scanwarden.errors import NotFoundError
from scanwarden.schemas.baseline import BaselineKind
from scanwarden.storage.tables import (
    BaselineRow,
    BaselineScanRow,
    ExamProtocolRow,
    ProtocolExamRow,
    ProtocolMemberRow,
    ReportRow,
)

type MemberKey = tuple[BaselineKind, str, str, str]
type EnrolledScan = tuple[BaselineRow, BaselineScanRow]

IS_MEMBER_BASELINE = and_(
    BaselineRow.scanner == ExamProtocolRow.scanner,
    BaselineRow.kind == ProtocolMemberRow.kind,
    BaselineRow.route == ProtocolMemberRow.route,
    BaselineRow.protocol == ProtocolMemberRow.name,
    BaselineRow.exam == ProtocolMemberRow.exam,
)


def get_protocol_row(session: Session, protocol_id: str) -> ExamProtocolRow:
    """Return the exam protocol `protocol_id`, or raise `NotFoundError`."""
    if (row := session.get(ExamProtocolRow, protocol_id)) is None:
        raise NotFoundError("There is no protocol with this id.")
    return row


def get_member_key(row: BaselineRow | ProtocolMemberRow) -> MemberKey:
    """Return the key that a baseline and its member rows share."""
    return row.kind, row.route, row.protocol if isinstance(row, BaselineRow) else row.name, row.exam


def list_members(
    session: Session, protocol_id: str
) -> Sequence[tuple[ProtocolMemberRow, BaselineRow]]:
    """Return the members of `protocol_id` with their baselines, in the order of acquisition."""
    query = select(ProtocolMemberRow, BaselineRow).select_from(ProtocolMemberRow)
    query = query.join(ExamProtocolRow).join(BaselineRow, IS_MEMBER_BASELINE)
    query = query.where(ExamProtocolRow.id == protocol_id)
    return session.execute(query.order_by(ProtocolMemberRow.position, ProtocolMemberRow.name)).all()


def list_sharing_protocols(
    session: Session, baseline_ids: Collection[str]
) -> Sequence[ExamProtocolRow]:
    """Return the exam protocols that have any of `baseline_ids`, approved ones first."""
    query = select(ExamProtocolRow).join(ProtocolMemberRow).join(BaselineRow, IS_MEMBER_BASELINE)
    query = query.where(BaselineRow.id.in_(baseline_ids)).distinct()
    order = (ExamProtocolRow.is_approved.desc(), ExamProtocolRow.id)
    return session.scalars(query.order_by(*order)).all()


def list_series_keys(session: Session, protocol_ids: Collection[str]) -> dict[str, set[MemberKey]]:
    """Return the keys of the series of each of `protocol_ids`, in their order."""
    keys = defaultdict(set)
    query = select(ProtocolMemberRow).filter_by(kind=BaselineKind.PROTOCOL)
    for member in session.scalars(query.where(ProtocolMemberRow.protocol_id.in_(protocol_ids))):
        keys[member.protocol_id].add(get_member_key(member))
    return {protocol_id: keys[protocol_id] for protocol_id in protocol_ids}


def list_study_scans(session: Session, study_key: str) -> Sequence[EnrolledScan]:
    """Return the baselines of the current reports of `study_key`, with their scans."""
    query = select(BaselineRow, BaselineScanRow).select_from(ReportRow)
    query = query.join(BaselineScanRow).join(BaselineRow)
    query = query.where(ReportRow.study_key == study_key, ReportRow.is_current)
    return session.execute(query.order_by(ReportRow.number)).all()


def find_latest_study(session: Session, protocol_id: str) -> str | None:
    """Return the key of the latest study that is assigned to `protocol_id`."""
    query = select(ProtocolExamRow.study_key).filter_by(protocol_id=protocol_id)
    return session.scalar(query.order_by(ProtocolExamRow.created_at.desc()).limit(1))


def find_similar_protocol(session: Session, protocol_id: str) -> str | None:
    """Return the id of another scanner's protocol with the most series names of `protocol_id`."""
    row, member = ExamProtocolRow, ProtocolMemberRow
    names = select(member.name).filter_by(protocol_id=protocol_id).correlate(None)
    scanner = select(row.scanner).filter_by(id=protocol_id).correlate(None).scalar_subquery()
    query = select(row.id).join(member).where(member.name.in_(names), row.scanner != scanner)
    query = query.where(row.version > 0).group_by(row.id)
    return session.scalar(
        query.order_by(func.count(member.name.distinct()).desc(), row.id).limit(1)
    )


def is_series_baseline(baseline: BaselineRow) -> bool:
    """Return whether `baseline` holds the rules of a series in one kind of exam."""
    return bool(baseline.exam)
