"""Keeps the stacks in the database consistent with the received instances."""

from collections.abc import Collection, Sequence
from pathlib import Path

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from scanwarden.imaging.completeness import find_grid
from scanwarden.imaging.stack import Stack
from scanwarden.storage.reports import withdraw_report
from scanwarden.storage.tables import SeriesRow, StackRow, StackState
from scanwarden.utils.logs import log


def list_study_stacks(session: Session, study_key: str) -> list[StackRow]:
    """Return the non-retired stacks of the study `study_key`, oldest first."""
    query = select(StackRow).filter_by(study_key=study_key).order_by(StackRow.id)
    return list(session.scalars(query.where(StackRow.state != StackState.RETIRED)))


def load_stack(session: Session, report_id: str, root: Path) -> Stack | None:
    """Return the report's stack, or None if it has expired or the report is (being) superseded."""
    query = select(StackRow.record).filter_by(report_id=report_id)
    has_report = StackRow.state.in_((StackState.PROVISIONAL, StackState.FINAL))
    record = session.scalar(query.where(has_report))
    return Stack.model_validate_json(record).model_copy(update={"root": root}) if record else None


def has_expired_images(session: Session, report_id: str) -> bool:
    """Return whether `report_id` is the latest report of a stack whose images have expired."""
    return bool(session.scalar(select(StackRow.is_expired).filter_by(report_id=report_id)))


def is_pulled(session: Session, report_id: str) -> bool:
    """Return whether every image of the report's stack was pulled from an archive."""
    row = session.scalars(select(StackRow).filter_by(report_id=report_id)).one()
    return all(session.get_one(SeriesRow, key).is_bulk for key in row.series_keys)


def has_unassembled_series(session: Session) -> bool:
    """Return whether any series has instances that are not yet assembled into stacks."""
    return session.scalar(select(SeriesRow.key).filter_by(needs_assembly=True).limit(1)) is not None


def count_unfinished_stacks(session: Session) -> dict[StackState, int]:
    """Return the number of stacks in each state other than final and retired."""
    states = [state for state in StackState if state not in (StackState.FINAL, StackState.RETIRED)]
    query = select(StackRow.state, func.count()).where(StackRow.state.in_(states))
    counted = session.execute(query.group_by(StackRow.state))
    return dict.fromkeys(states, 0) | {state: count for state, count in counted}  # noqa: C416


def replace_stacks(
    session: Session, study_key: str, series_keys: Collection[str], stacks: Sequence[Stack]
) -> None:
    """Replace the stacks of `series_keys` with `stacks`. Unchanged stacks keep their state."""
    rows = _select_overlapping(list_study_stacks(session, study_key), series_keys)
    if frozen := _find_frozen_series(rows, stacks):
        log.warning("late_images_set_aside", series=len(frozen))
        rows = [row for row in rows if frozen.isdisjoint(row.series_keys)]
        stacks = [stack for stack in stacks if frozen.isdisjoint(stack.series_keys)]
    unused = {row.key: row for row in rows}
    matched = [unused.pop(stack.key, None) for stack in stacks]
    for stack, row in zip(stacks, matched, strict=True):
        if row is None:
            # Reusing the row of a removed stack makes the new report supersede the old one.
            keys = set(stack.series_keys)
            related = (key for key, old in unused.items() if keys & set(old.series_keys))
            row = unused.pop(next(related, ""), None) or StackRow(study_key=study_key)
        if row.fingerprint != stack.fingerprint or row.is_expired:
            _update_stack_row(row, stack)
            session.add(row)
    for row in unused.values():
        row.state, row.fingerprint = StackState.RETIRED, None
        withdraw_report(session, row.report_id)


def list_merged_reports(session: Session, row: StackRow) -> list[str]:
    """Return the latest report id of each retired stack that shares a series with `row`."""
    query = select(StackRow).filter_by(study_key=row.study_key, state=StackState.RETIRED)
    retired = _select_overlapping(session.scalars(query).all(), row.series_keys)
    return [old.report_id for old in retired if old.report_id]


def _select_overlapping[T: (Stack, StackRow)](
    stacks: Sequence[T], series_keys: Collection[str]
) -> list[T]:
    return [stack for stack in stacks if not set(stack.series_keys).isdisjoint(series_keys)]


def _find_frozen_series(rows: Sequence[StackRow], stacks: Sequence[Stack]) -> set[str]:
    """Return the expired series that keep their reports, because they were only partly resent."""
    expired, frozen = [row for row in rows if row.is_expired], set()
    for row in expired:
        expected = sum(old.image_count for old in _select_overlapping(expired, row.series_keys))
        if sum(map(_count_images, _select_overlapping(stacks, row.series_keys))) < expected:
            frozen.update(row.series_keys)
    return frozen


def _count_images(stack: Stack) -> int:
    return len(stack.members) if stack.slices else 0


def _update_stack_row(row: StackRow, stack: Stack) -> None:
    row.key, row.fingerprint, row.record = stack.key, stack.fingerprint, stack.model_dump_json()
    row.series_keys = list(stack.series_keys)
    row.image_count, row.is_expired = _count_images(stack), False
    row.is_cine, row.awaits_study = stack.is_cine, stack.awaits_study
    row.state = StackState.WAITING if find_grid(stack).has_gaps else StackState.QUEUED
