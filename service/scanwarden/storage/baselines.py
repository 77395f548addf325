"""Site baselines in the database: their scans, their versions, and the version in use."""

import time
from collections.abc import Collection, Sequence

from sqlalchemy import ColumnElement, func, select, update
from sqlalchemy.orm import Session

from scanwarden.errors import BaselineError, NotFoundError
from scanwarden.schemas.baseline import (
    BaselineKind,
    BaselineObservation,
    VersionScans,
    VersionState,
)
from scanwarden.schemas.records import compute_digest
from scanwarden.schemas.report import Route
from scanwarden.storage.tables import (
    BaselineActionRow,
    BaselineRow,
    BaselineScanRow,
    BaselineVersionRow,
    ReportRow,
    WorklistRow,
)

_REJECTION_REASON = "A reviewer rejected it."
_IS_LISTED = WorklistRow.id == BaselineScanRow.report_id
FINAL_SCANS = select(BaselineScanRow).join(WorklistRow, _IS_LISTED).where(WorklistRow.is_final)


def compute_baseline_id(kind: BaselineKind, scanner: str, route: Route, protocol: str) -> str:
    """Return the id of the baseline for `kind`, `scanner`, `route` and `protocol`."""
    return compute_digest(str(kind), scanner, str(route), protocol)[:12]


def get_baseline(session: Session, baseline_id: str) -> BaselineRow:
    """Return the baseline `compute_baseline_id`, or raise `NotFoundError`."""
    if (row := session.get(BaselineRow, baseline_id)) is None:
        raise NotFoundError("There is no baseline with this id.")
    return row


def list_versions(session: Session, baseline_id: str) -> Sequence[BaselineVersionRow]:
    """Return the versions of a baseline, oldest first."""
    query = select(BaselineVersionRow).filter_by(baseline_id=baseline_id)
    return session.scalars(query.order_by(BaselineVersionRow.number)).all()


def find_latest_version(
    session: Session, baseline_id: str, *states: VersionState
) -> BaselineVersionRow | None:
    """Return the baseline's newest version that is in one of `states`, if any."""
    return next(
        (v for v in reversed(list_versions(session, baseline_id)) if v.state in states), None
    )


def find_versions_in_use(
    session: Session, *where: ColumnElement[bool]
) -> dict[BaselineRow, BaselineVersionRow]:
    """Map each baseline to its active version, or else (unless a population) its last proposal."""
    is_active = BaselineVersionRow.state == VersionState.ACTIVE
    is_proposed = BaselineVersionRow.state == VersionState.PROPOSED
    query = select(BaselineRow, BaselineVersionRow).join(BaselineVersionRow).where(*where)
    query = query.where(is_active | (is_proposed & (BaselineRow.kind != BaselineKind.POPULATION)))
    return dict(session.execute(query.order_by(is_active, BaselineVersionRow.number)).all())


def find_version_in_use(session: Session, baseline: BaselineRow) -> BaselineVersionRow | None:
    """Return the version of `baseline` that judges new scans, if any."""
    return find_versions_in_use(session, BaselineRow.id == baseline.id).get(baseline)


def list_observations(
    session: Session, baseline_id: str
) -> list[tuple[int, str, BaselineObservation]]:
    """Return (report number, report id, observation) for each current report, oldest first."""
    query = select(ReportRow.number, ReportRow.id, BaselineScanRow.reading).join(BaselineScanRow)
    query = query.where(BaselineScanRow.baseline_id == baseline_id, ReportRow.is_current)
    rows = session.execute(query.order_by(ReportRow.number))
    parse = BaselineObservation.model_validate_json
    return [(number, report_id, parse(text)) for number, report_id, text in rows if text]


def list_final_scans(session: Session, baseline_id: str) -> Sequence[BaselineScanRow]:
    """Return the baseline's scans whose reports are final and current, oldest first."""
    query = FINAL_SCANS.where(BaselineScanRow.baseline_id == baseline_id)
    return session.scalars(query.order_by(WorklistRow.number)).all()


def count_usable_studies(scans: Sequence[BaselineScanRow]) -> int:
    """Return the number of distinct studies among the usable `scans`."""
    return len({scan.study_key for scan in scans if scan.unusable is None})


def sort_by_acquisition(scans: Sequence[BaselineScanRow]) -> Sequence[BaselineScanRow]:
    """Return `scans` in acquisition order, or in their given order if any of them is undated."""
    parse = BaselineObservation.model_validate_json
    times = {scan: parse(scan.reading).acquired if scan.reading else "" for scan in scans}
    return sorted(scans, key=times.__getitem__) if all(times.values()) else scans


def delete_old_scans(session: Session, baseline_id: str, max_scans: int) -> list[str]:
    """Delete all but the newest `max_scans` current scans. Return the deleted report ids."""
    query = (
        select(BaselineScanRow, ReportRow.is_current)
        .filter_by(baseline_id=baseline_id)
        .join(ReportRow)
    )
    rows = session.execute(query.order_by(ReportRow.number.desc())).all()
    current = [scan for scan, is_current in rows if is_current]
    if len(current) > max_scans:  # old scans from an archive must not displace the recent ones
        current = [*reversed(sort_by_acquisition(current[::-1]))]
    kept = set(current[:max_scans])
    deleted = [scan for scan, _ in rows if scan not in kept]
    for scan in deleted:
        session.delete(scan)
    return [scan.report_id for scan in deleted]


def exclude_scans(
    session: Session,
    baseline_id: str,
    report_ids: Collection[str],
    reason: str = "An operator excluded it.",
) -> None:
    """Mark the baseline's scans with `report_ids` as unusable for fits."""
    for report_id in report_ids:
        if (scan := session.get(BaselineScanRow, (report_id, baseline_id))) is None:
            raise BaselineError(f"The report {report_id} is not among this baseline's scans.")
        scan.unusable = reason


def set_rejected(session: Session, report_id: str, is_rejected: bool) -> None:
    """Exclude the scan `report_id` from fits if `is_rejected`, or else undo that exclusion."""
    before, after = (None, _REJECTION_REASON) if is_rejected else (_REJECTION_REASON, None)
    scans = update(BaselineScanRow).filter_by(report_id=report_id, unusable=before)
    session.execute(scans.values(unusable=after))


def has_rejected_scan(session: Session, version: BaselineVersionRow) -> bool:
    """Return whether `version` was fitted on a scan that a reviewer has since rejected."""
    rejected = select(BaselineScanRow.report_id).filter_by(
        baseline_id=version.baseline_id, unusable=_REJECTION_REASON
    )
    used = VersionScans.model_validate_json(version.scans).used
    return not set(used).isdisjoint(session.scalars(rejected))


def add_version(
    session: Session, baseline_id: str, scans: Sequence[BaselineScanRow]
) -> BaselineVersionRow:
    """Queue and return a new version, to be fitted on the usable `scans` (oldest first)."""
    is_candidate = ReportRow.id.in_([scan.report_id for scan in scans])
    selection = VersionScans(
        used=tuple(scan.report_id for scan in scans if scan.unusable is None),
        left_out={scan.report_id: scan.unusable for scan in scans if scan.unusable},
    )
    version = BaselineVersionRow(
        baseline_id=baseline_id,
        number=len(list_versions(session, baseline_id)) + 1,
        state=VersionState.FITTING,
        created_at=time.time(),
        scans=selection.model_dump_json(),
        last_report=session.scalar(select(func.max(ReportRow.number)).where(is_candidate)),
    )
    session.add(version)
    request_drift_check(session, baseline_id)
    return version


def activate_version(session: Session, version: BaselineVersionRow) -> None:
    """Make `version` active, and mark the previously active version as replaced."""
    if active := find_latest_version(session, version.baseline_id, VersionState.ACTIVE):
        active.state = VersionState.REPLACED
    version.state, version.approved_at = VersionState.ACTIVE, time.time()


def count_versions(session: Session) -> dict[VersionState, int]:
    """Return the number of baseline versions in each state."""
    query = select(BaselineVersionRow.state, func.count()).group_by(BaselineVersionRow.state)
    return dict.fromkeys(VersionState, 0) | dict(session.execute(query).all())


def request_drift_check(session: Session, baseline_id: str) -> None:
    """Queue an update of the drift event of a scanner baseline. Other kinds have none."""
    query = update(BaselineRow).filter_by(id=baseline_id, kind=BaselineKind.SCANNER)
    session.execute(query.values(needs_drift_check=True))


def find_last_rollback(session: Session, baseline_id: str) -> int | None:
    """Return the number of the version that a rollback withdrew last, and that still is."""
    action, version = BaselineActionRow, BaselineVersionRow
    withdrawn = select(version.number).filter_by(
        baseline_id=baseline_id, state=VersionState.WITHDRAWN
    )
    query = select(action.version).filter_by(baseline_id=baseline_id, action="rollback")
    return session.scalar(query.where(action.version.in_(withdrawn)).order_by(action.id.desc()))


def record_action(session: Session, version: BaselineVersionRow, action: str, user: str) -> None:
    """Record that `user` applied `action` to `version`, and queue a check for drift."""
    session.add(
        BaselineActionRow(
            baseline_id=version.baseline_id,
            version=version.number,
            action=action,
            user=user,
            created_at=time.time(),
        )
    )
    request_drift_check(session, version.baseline_id)
