"""Each scanner's phantom scans, their schedule and their sign-off."""

from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime, timedelta
from itertools import pairwise

from sqlalchemy import case, func, select, update
from sqlalchemy.orm import Session

from scanwarden.errors import NotFoundError, StateError
from scanwarden.pipeline.registry import ANALYZERS
from scanwarden.schemas.phantom_qa import Gap, Period, PhantomRecord, PhantomScan, Schedule, SignOff
from scanwarden.schemas.report import Report, Verdict
from scanwarden.schemas.review import UNNAMED_USER, Decision, Ruling
from scanwarden.storage import decisions, worklist
from scanwarden.storage.scanners import get_scanner_name
from scanwarden.storage.tables import ReportRow, WorklistRow

_ANALYZERS = {item.name: item for item in ANALYZERS if item.periodic_test_measurement}
# A range, unlike IS NOT NULL, makes SQLite use the index.
_IS_PHANTOM = WorklistRow.phantom_date > date.min
# A rejected scan is void, as after a positioning error.
_IS_VALID_TEST = WorklistRow.is_periodic_test & WorklistRow.decision.is_distinct_from(
    Ruling.REJECTED
)


def record_phantom_scan(session: Session, report: Report, acquired_on: date | None) -> None:
    """Add the stored `report` to its scanner's record, if it is of a phantom."""
    if analyzer := _ANALYZERS.get(report.analyzer or ""):
        arrival = report.created_at.astimezone().date()
        values = {
            # A wrong clock on the scanner must not postpone the next test.
            "phantom_date": min(acquired_on or arrival, arrival),
            "is_periodic_test": analyzer.periodic_test_measurement in report.measurements,
        }
        session.execute(update(WorklistRow).filter_by(id=report.id).values(values))


def list_schedules(session: Session, today: date, max_days: int) -> list[Schedule]:
    """Return the schedule of each scanner with a phantom scan. A `max_days` of 0 sets no date."""
    row = WorklistRow
    query = select(row.scanner, func.max(case((_IS_VALID_TEST, row.phantom_date))))
    schedules = []
    for scanner, last_test in session.execute(query.where(_IS_PHANTOM).group_by(row.scanner)):
        due_by = last_test + timedelta(max_days) if last_test and max_days else None
        is_overdue = due_by is not None and today > due_by
        if scanner:
            schedules.append(
                Schedule(scanner=scanner, last_test=last_test, due_by=due_by, is_overdue=is_overdue)
            )
    return sorted(schedules, key=lambda schedule: schedule.scanner)


def count_unassigned_scans(session: Session) -> int:
    """Return the number of phantom scans whose scanner is unidentified."""
    query = select(func.count()).where(_IS_PHANTOM, WorklistRow.scanner.is_(None))
    return session.scalar(query) or 0


def load_record(session: Session, period: Period, today: date, max_days: int) -> PhantomRecord:
    """Return the record of `period`. Raises `NotFoundError` if its scanner has no phantom scan."""
    row, since, until = WorklistRow, period.since or date.min, period.until or date.max
    schedules = list_schedules(session, today, max_days)
    if not (schedule := next((s for s in schedules if s.scanner == period.scanner), None)):
        raise NotFoundError("No scanner with this id has sent a phantom scan.")
    is_own = _IS_PHANTOM & (row.scanner == period.scanner)
    query = select(row, ReportRow.document).join(ReportRow, ReportRow.id == row.id).where(is_own)
    in_period = query.where(row.phantom_date.between(since, until))
    _, latest = session.execute(query.order_by(row.phantom_date.desc()).limit(1)).one()
    test_dates = session.scalars(select(row.phantom_date).where(is_own, _IS_VALID_TEST)).all()
    gaps = _find_gaps([*sorted(filter(None, test_dates)), today], max_days)
    return PhantomRecord(
        period=period,
        scanner=Report.model_validate_json(latest).scanner,
        scanner_name=get_scanner_name(session, period.scanner),
        schedule=schedule,
        gaps=tuple(gap for gap in gaps if gap.end > since and gap.start < until),
        scans=tuple(
            _build_scan(session, entry, Report.model_validate_json(document))
            for entry, document in session.execute(in_period.order_by(row.phantom_date, row.number))
        ),
    )


def sign_off_scans(session: Session, sign_off: SignOff, user: str) -> Decision:
    """Accept the scans of `sign_off` as `user`. Raises `StateError` if it is incomplete."""
    if user == UNNAMED_USER:
        if not sign_off.name:
            raise StateError("A sign-off needs a name, since this service has no logins.")
        user = f"{sign_off.name} (no login)"
    decision = Decision(
        decision=Ruling.ACCEPTED, comment=sign_off.comment, user=user, decided_at=datetime.now(UTC)
    )
    for report_id in sign_off.report_ids:
        entry = worklist.get_entry(session, report_id)
        if entry is None or entry.phantom_date is None:
            raise StateError("report_ids has an id that is not a current report of a phantom.")
        if Verdict(entry.verdict).needs_attention and not sign_off.comment:
            raise StateError("A scan that has not passed needs a comment: say what was done.")
        decisions.record_decision(session, report_id, decision)
    return decision


def _find_gaps(dates: Sequence[date], max_days: int) -> Iterator[Gap]:
    return (Gap(start=a, end=b) for a, b in pairwise(dates) if 0 < max_days < (b - a).days)


def _build_scan(session: Session, entry: WorklistRow, report: Report) -> PhantomScan:
    assert entry.phantom_date
    decision = decisions.list_decisions(session, report.id)[0] if entry.decision else None
    names = {definition.name for definition in _ANALYZERS[str(report.analyzer)].measurements}
    echo_time = report.protocol.parameters.get("te_ms") if report.protocol else None
    protocol = report.source.description or "Unnamed series"
    return PhantomScan(
        report_id=report.id,
        acquired_on=entry.phantom_date,
        is_periodic_test=entry.is_periodic_test,
        protocol=f"{protocol}, TE {echo_time:.0f} ms"
        if isinstance(echo_time, float | int)
        else protocol,
        verdict=report.verdict,
        findings=tuple(finding.message for finding in report.faults),
        measurements={name: item for name, item in report.measurements.items() if name in names},
        software_version=report.versions["scanwarden"],
        decision=decision,
        is_signed_off=bool(
            decision and decision.decision is Ruling.ACCEPTED and decision.user != UNNAMED_USER
        ),
    )
