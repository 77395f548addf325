"""Assigns each finished study to an exam protocol, and learns which series are required."""

import tomllib
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

from sqlalchemy import select
from sqlalchemy.orm import Session

from scanwarden.checks.definitions import MISSING_SERIES
from scanwarden.checks.exam_protocols import (
    DESCRIPTION_KEY,
    ExamFile,
    SeriesProtocol,
    get_exam_attributes,
    select_exam_kind,
)
from scanwarden.checks.protocol_status import has_deviation, is_protocol_checked
from scanwarden.schemas.baseline import BaselineKind, BaselineObservation
from scanwarden.schemas.records import compute_digest
from scanwarden.schemas.report import Report, Status
from scanwarden.storage import reports
from scanwarden.storage.protocol_members import (
    EnrolledScan,
    MemberKey,
    get_member_key,
    is_series_baseline,
    list_series_keys,
    list_sharing_protocols,
    list_study_scans,
)
from scanwarden.storage.tables import (
    ExamProtocolRow,
    ProtocolExamRow,
    ProtocolMemberRow,
    ProtocolVersionRow,
)
from scanwarden.training.exam_protocols import REQUIRED_FRACTION

_RECENT_EXAM_COUNT = 50


def load_exam_protocols(session: Session, study_key: str) -> list[SeriesProtocol]:
    """Return the series of each approved exam protocol that shares one with the study."""
    ids = {row.id for row, _ in list_study_scans(session, study_key) if is_series_baseline(row)}
    return [
        series
        for row in list_sharing_protocols(session, ids)
        if row.is_approved
        for series in _parse_document(
            session.get_one(ProtocolVersionRow, (row.id, row.version)).document
        )
    ]


def find_matching_protocol(
    session: Session, scans: Sequence[EnrolledScan]
) -> ExamProtocolRow | None:
    """Return the exam protocol whose series best match `scans`, if it has most of them."""
    series = {row.id: get_member_key(row) for row, _ in scans if is_series_baseline(row)}
    candidates = {row.id: row for row in list_sharing_protocols(session, series)}
    selected = select_exam_kind(set(series.values()), list_series_keys(session, candidates))
    return candidates[selected] if selected else None


def assign_exam(
    session: Session, study_key: str, *, is_separate: bool = False
) -> ExamProtocolRow | None:
    """Assign the study to its exam protocol, adding one if none matches or if `is_separate`.

    Return None if the study has no named series from an identified scanner.
    """
    scans = list_study_scans(session, study_key)
    if not (series := [(row, scan) for row, scan in scans if is_series_baseline(row)]):
        return None
    scanner = series[0][0].scanner
    protocol = None if is_separate else find_matching_protocol(session, scans)
    protocol = protocol or _add_protocol(session, scanner, study_key)
    study_reports = reports.get_reports(session, {scan.report_id for _, scan in scans})
    numbers = {report.id: report.source.series_number or 0 for report in study_reports}
    positions = {
        get_member_key(row): numbers[scan.report_id]
        for row, scan in reversed(scans)
        if is_series_baseline(row) or row.kind is not BaselineKind.PROTOCOL
    }
    session.merge(
        ProtocolExamRow(
            study_key=study_key,
            protocol_id=protocol.id,
            created_at=max(report.created_at for report in study_reports).timestamp(),
            name=suggest_name(series),
            members=list(map(_compute_member_digest, positions)),
            is_checked=any(map(is_protocol_checked, study_reports)),
            deviates=_is_deviating(session, study_key, study_reports),
        )
    )
    _update_members(session, protocol, positions)
    return protocol


def suggest_name(series: Sequence[EnrolledScan]) -> str:
    """Return the study description of `series`, or else a name from their body part and first."""
    parameters = BaselineObservation.model_validate_json(series[0][1].reading or "").parameters
    attributes = get_exam_attributes(parameters)
    if description := attributes.get("StudyDescription"):
        return description
    first = parameters.get(DESCRIPTION_KEY) or series[0][0].protocol
    other_count = len({row.id for row, _ in series}) - 1
    contents = f"{first} and {other_count} more" if other_count else str(first)
    return ": ".join([*(text.capitalize() for text in attributes.values()), contents])


def _add_protocol(session: Session, scanner: str, study_key: str) -> ExamProtocolRow:
    protocol_id = compute_digest("protocol", study_key)[:12]
    while session.get(ExamProtocolRow, protocol_id):
        protocol_id = compute_digest(protocol_id)[:12]
    session.add(row := ExamProtocolRow(id=protocol_id, scanner=scanner))
    session.flush()
    return row


def _is_deviating(session: Session, study_key: str, study_reports: Sequence[Report]) -> bool:
    study = reports.get_current_study_report(session, study_key)
    findings = study.findings if study and study.status is Status.FINAL else ()
    is_incomplete = any(finding.code == MISSING_SERIES.code for finding in findings)
    return is_incomplete or any(map(has_deviation, study_reports))


def _update_members(
    session: Session, protocol: ExamProtocolRow, positions: dict[MemberKey, int]
) -> None:
    """Add the members in `positions`, recount all, and drop unused, unapproved ones."""
    query = select(ProtocolExamRow.members).filter_by(protocol_id=protocol.id)
    query = query.order_by(ProtocolExamRow.created_at.desc()).limit(_RECENT_EXAM_COUNT)
    exams = session.scalars(query).all()
    counts = Counter(digest for exam in exams for digest in exam)
    stored = session.scalars(select(ProtocolMemberRow).filter_by(protocol_id=protocol.id))
    members = {get_member_key(member): member for member in stored}
    for key in positions.keys() - members.keys():
        columns = dict(zip(("kind", "route", "name", "exam"), key, strict=True))
        members[key] = ProtocolMemberRow(
            protocol_id=protocol.id, position=positions[key], **columns
        )
        session.add(members[key])
    for key, member in members.items():
        member.exam_count = counts[_compute_member_digest(key)]
        if not member.is_approved:
            member.is_required = member.exam_count >= REQUIRED_FRACTION * len(exams)
            if not member.exam_count and key not in positions:
                session.delete(member)


def _compute_member_digest(key: MemberKey) -> str:
    return compute_digest(*map(str, key))[:12]


@lru_cache(maxsize=256)
def _parse_document(document: str) -> list[SeriesProtocol]:
    return ExamFile.model_validate(tomllib.loads(document)).list_protocols() if document else []
