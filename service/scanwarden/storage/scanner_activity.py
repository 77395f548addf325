"""Counts each scanner's exams, deviations, failed phantom scans and baselines."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date
from typing import Any

from sqlalchemy import ColumnElement, exists, func, select, true
from sqlalchemy.orm import Session

from scanwarden.schemas.baseline import BaselineKind, VersionState
from scanwarden.schemas.scanner_status import ScannerActivity
from scanwarden.storage.baseline_records import IS_PENDING_PROPOSAL
from scanwarden.storage.repeat_statistics import compute_repeat_statistics
from scanwarden.storage.tables import (
    BaselineRow,
    BaselineScanRow,
    BaselineVersionRow,
    ExamRow,
    WorklistRow,
)


def compute_activities(
    session: Session, since: float, until: float, only: str | None = None
) -> dict[str, ScannerActivity]:
    """Return the activity of each scanner, or of `only`, from Unix time `since` to `until`.

    With `only` it omits the repeats, which that scanner's page lists by protocol.
    """
    exam, row = ExamRow, WorklistRow
    has_fault = exists().where(row.study_key == exam.study_key, row.faults != "")
    exams = select(
        exam.scanner,
        func.count().label("exam_count"),
        func.count().filter(has_fault).label("flagged_exam_count"),
    ).where(exam.created_at >= since, exam.created_at < until)
    series = select(
        row.scanner,
        func.count().label("checked_count"),
        func.count().filter(row.deviates).label("deviating_count"),
        func.count().filter(row.deviates & row.is_open).label("open_deviation_count"),
    ).where(row.created_at >= since, row.created_at < until, row.is_checked)
    fields: defaultdict[str, dict[str, Any]] = defaultdict(dict)
    for query, column in ((exams, exam.scanner), (series, row.scanner)):
        grouped = query.where(column == only if only else true()).group_by(column)
        for counts in map(dict, session.execute(grouped).mappings()):
            fields[counts.pop("scanner")] |= counts
    for repeats in [] if only else compute_repeat_statistics(session, None, since, until):
        fields[repeats.scanner]["repeats"] = repeats
    return {scanner: ScannerActivity(**values) for scanner, values in fields.items() if scanner}


def get_last_series_times(session: Session) -> dict[str, float]:
    """Return the Unix time of the latest report in each scanner's latest exam."""
    latest = select(func.max(ExamRow.number)).group_by(ExamRow.scanner).correlate(None)
    query = select(ExamRow.scanner, ExamRow.updated_at).where(ExamRow.number.in_(latest))
    return {scanner: time for scanner, time in session.execute(query) if scanner}


def list_exam_times(session: Session, scanner: str, limit: int) -> Sequence[float]:
    """Return the Unix times at which the latest `limit` exams of `scanner` arrived."""
    query = select(ExamRow.created_at).filter_by(scanner=scanner).order_by(ExamRow.number.desc())
    return session.scalars(query.limit(limit)).all()


def count_failed_phantom_scans(session: Session) -> dict[str | None, int]:
    """Return each scanner's number of phantom scans with a phantom fault and no decision."""
    row = WorklistRow
    # The subquery makes SQLite use the index of phantom scans, and not that of open entries.
    is_phantom = row.number.in_(select(row.number).where(row.phantom_date > date.min))
    query = select(row.scanner, func.count()).where(is_phantom, row.is_open)
    query = query.where(row.faults.contains("phantom.")).group_by(row.scanner)
    return dict(session.execute(query).all())


def count_monitored_protocols(session: Session) -> dict[str, int]:
    """Return each scanner's number of protocols that are tested for drift."""
    is_in_use = BaselineVersionRow.state.in_((VersionState.ACTIVE, VersionState.PROPOSED))
    return _count_baselines(session, is_in_use, BaselineRow.kind == BaselineKind.SCANNER)


def list_trended_baselines(session: Session, scanner: str) -> Sequence[BaselineRow]:
    """Return the scanner baselines of `scanner`, those with the most scans first."""
    scan_count = select(func.count()).where(BaselineScanRow.baseline_id == BaselineRow.id)
    query = select(BaselineRow).filter_by(scanner=scanner, kind=BaselineKind.SCANNER)
    order = (scan_count.scalar_subquery().desc(), BaselineRow.protocol, BaselineRow.route)
    return session.scalars(query.order_by(*order)).all()


def count_proposals(session: Session, *, is_protocol: bool) -> dict[str, int]:
    """Return each scanner's number of protocol baselines, or else others, that await approval."""
    is_kind = BaselineRow.kind == BaselineKind.PROTOCOL
    return _count_baselines(session, IS_PENDING_PROPOSAL, is_kind if is_protocol else ~is_kind)


def _count_baselines(session: Session, *where: ColumnElement[bool]) -> dict[str, int]:
    query = select(BaselineRow.scanner, func.count(BaselineRow.id.distinct()))
    query = query.join(BaselineVersionRow).where(*where).group_by(BaselineRow.scanner)
    return dict(session.execute(query).all())
