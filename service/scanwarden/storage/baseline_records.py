"""Builds the API records of site baselines."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime

from sqlalchemy import ColumnElement, exists, func, select
from sqlalchemy.orm import Session, aliased

from scanwarden.schemas.baseline import (
    Baseline,
    BaselineAction,
    BaselineVersion,
    VersionScans,
    VersionState,
)
from scanwarden.schemas.report import Route
from scanwarden.storage.baselines import FINAL_SCANS
from scanwarden.storage.drift_events import IS_OPEN
from scanwarden.storage.tables import (
    BaselineActionRow,
    BaselineRow,
    BaselineScanRow,
    BaselineVersionRow,
    DriftEventRow,
)

_LATER = aliased(BaselineVersionRow)
# A proposal needs no decision once a later version is proposed or approved.
IS_PENDING_PROPOSAL = (BaselineVersionRow.state == VersionState.PROPOSED) & ~exists().where(
    _LATER.baseline_id == BaselineVersionRow.baseline_id,
    _LATER.number > BaselineVersionRow.number,
    _LATER.state.in_((VersionState.PROPOSED, VersionState.ACTIVE)),
)
HAS_PROPOSAL = BaselineRow.id.in_(select(BaselineVersionRow.baseline_id).where(IS_PENDING_PROPOSAL))


def list_baselines(
    session: Session, *where: ColumnElement[bool], limit: int | None = None, offset: int = 0
) -> list[Baseline]:
    """Return the baselines that match `where`, those with a proposal first."""
    order = (BaselineRow.scanner, BaselineRow.protocol, BaselineRow.kind, BaselineRow.route)
    query = select(BaselineRow).where(*where).order_by(~HAS_PROPOSAL, *order, BaselineRow.id)
    rows = session.scalars(query.limit(limit).offset(offset)).all()
    return _describe_rows(session, rows, include_scans=False)


def list_pending_versions(
    session: Session, *where: ColumnElement[bool]
) -> dict[str, dict[str, int]]:
    """Return the number of each version that awaits approval, by scanner and then baseline id."""
    query = select(BaselineRow.scanner, BaselineRow.id, BaselineVersionRow.number)
    pending: defaultdict[str, dict[str, int]] = defaultdict(dict)
    for scanner, id, number in session.execute(
        query.join(BaselineVersionRow).where(IS_PENDING_PROPOSAL, *where)
    ):
        pending[scanner][id] = number
    return dict(pending)


def describe_baseline(session: Session, row: BaselineRow) -> Baseline:
    """Return the record for `row`, with its actions and each version's scans and summary."""
    query = select(BaselineActionRow).filter_by(baseline_id=row.id).order_by(BaselineActionRow.id)
    actions = tuple(
        BaselineAction(
            action=a.action,
            version=a.version,
            user=a.user,
            at=datetime.fromtimestamp(a.created_at, UTC),
        )
        for a in session.scalars(query)
    )
    (baseline,) = _describe_rows(session, [row], include_scans=True)
    return baseline.model_copy(update={"actions": actions})


def _describe_rows(
    session: Session, rows: Sequence[BaselineRow], *, include_scans: bool
) -> list[Baseline]:
    ids, scan, versions = [row.id for row in rows], BaselineScanRow, defaultdict(list)
    query = select(BaselineVersionRow).where(BaselineVersionRow.baseline_id.in_(ids))
    for version in session.scalars(query.order_by(BaselineVersionRow.number)):
        versions[version.baseline_id].append(_describe_version(version, include_scans))
    usable = FINAL_SCANS.where(scan.baseline_id.in_(ids), scan.unusable.is_(None))
    counts = usable.with_only_columns(scan.baseline_id, func.count(scan.study_key.distinct()))
    study_counts = dict(session.execute(counts.group_by(scan.baseline_id)).all())
    events = select(DriftEventRow.baseline_id, DriftEventRow.severity).where(IS_OPEN)
    severities = dict(session.execute(events).all())
    return [
        Baseline(
            id=row.id,
            kind=row.kind,
            scanner=row.scanner,
            route=Route(row.route),
            protocol=row.protocol,
            usable_studies=study_counts.get(row.id, 0),
            drift=severities.get(row.id),
            active_version=next(
                (v.number for v in versions[row.id] if v.state is VersionState.ACTIVE), None
            ),
            versions=tuple(versions[row.id]),
        )
        for row in rows
    ]


def _describe_version(row: BaselineVersionRow, include_scans: bool) -> BaselineVersion:
    return BaselineVersion(
        number=row.number,
        state=row.state,
        created_at=datetime.fromtimestamp(row.created_at, UTC),
        approved_at=datetime.fromtimestamp(row.approved_at, UTC) if row.approved_at else None,
        model_version=row.model_version,
        failure=row.failure,
        is_outdated=row.is_outdated,
        scans=VersionScans.model_validate_json(row.scans) if include_scans else None,
        summary=row.summary if include_scans else None,
    )
