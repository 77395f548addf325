"""Assembles series and finalizes reports once their senders have been idle for long enough."""

from collections.abc import Collection, Sequence
from functools import cache, partial
from pathlib import Path

from sqlalchemy import select
from sqlalchemy.orm import Session

from scanwarden.analysis.protocol.rules import AcquisitionProtocol
from scanwarden.checks.definitions import PATIENT_CONFLICT
from scanwarden.imaging.assembly import assemble_stacks
from scanwarden.imaging.series_groups import find_joined_series
from scanwarden.imaging.series_size import is_whole_series
from scanwarden.imaging.stack import Stack
from scanwarden.pipeline.study import build_study_report
from scanwarden.runtime.completion import CompletionDetector
from scanwarden.runtime.idle_timer import IdleTimer
from scanwarden.runtime.protocols.assignment import assign_exam, load_exam_protocols
from scanwarden.schemas.report import Report, Status, StudyReport
from scanwarden.settings.service import AssemblySettings
from scanwarden.storage import reports
from scanwarden.storage.decisions import inherit_study_decision
from scanwarden.storage.instances import count_objects, list_single_image_series, load_instances
from scanwarden.storage.stacks import list_study_stacks, replace_stacks
from scanwarden.storage.studies import find_conflicting_studies
from scanwarden.storage.tables import SeriesRow, StackRow, StackState, StudyRow
from scanwarden.utils.logs import log

# A complete series waits this fraction of the pause, in case its sender has more than was stated.
_COMPLETE_PAUSE_FRACTION = 1 / 40
# After this fraction, a new series is analyzed speculatively. The result waits for the whole pause.
_SPECULATIVE_PAUSE_FRACTION = 1 / 10


def assemble_paused_series(
    session: Session, timer: IdleTimer, settings: AssemblySettings, completion: CompletionDetector
) -> None:
    """Rebuild the stacks of each series with new instances that is complete or has paused."""

    is_paused = partial(_is_paused, timer, settings)

    @cache
    def find_fragments(study_key: str) -> dict[str, set[str]]:
        """An anonymizer may have given each image of a series its own Series Instance UID."""
        rows = list_single_image_series(session, study_key)
        keys = [r.key for r in rows if not r.needs_assembly or is_paused(r) or can_speculate(r)]
        return find_joined_series(load_instances(session, keys))

    def find_reached_count(series: SeriesRow) -> int | None:
        pause = settings.pause_seconds * _COMPLETE_PAUSE_FRACTION
        is_due = completion.has_stated_count(series) and timer.is_idle(series, pause)
        return completion.pop_reached_count(session, series) if is_due else None

    def can_speculate(series: SeriesRow) -> bool:
        pause = settings.pause_seconds * _SPECULATIVE_PAUSE_FRACTION
        return (
            not series.is_bulk
            and completion.may_be_complete(series)
            and timer.is_idle(session.get_one(StudyRow, series.study_key), pause)
            # Only once, since a slow sender is idle after every image.
            and all(
                series.key not in row.series_keys
                for row in list_study_stacks(session, series.study_key)
            )
        )

    unassembled = session.scalars(select(SeriesRow).where(SeriesRow.needs_assembly)).all()
    completion.retain_series({series.uid_key for series in unassembled})
    for series in unassembled:
        if not series.needs_assembly:
            continue
        image_count = None
        is_speculative = not (is_paused(series) or (image_count := find_reached_count(series)))
        if is_speculative and not can_speculate(series):
            continue
        fragments = (
            find_fragments(series.study_key) if count_objects(session, series.key) == 1 else {}
        )
        own_keys = fragments.get(series.key, {series.key})
        keys, stacks = _assemble_related_series(session, series.study_key, own_keys)
        if image_count:
            own_stacks = [stack for stack in stacks if series.key in stack.series_keys]
            if not is_whole_series(own_stacks, image_count):
                continue
        replace_stacks(session, series.study_key, keys, stacks)
        for row in (session.get_one(SeriesRow, key) for key in own_keys):
            row.times_assembled += row.needs_assembly and not is_speculative
            row.needs_assembly = False


def confirm_pause(
    session: Session, timer: IdleTimer, settings: AssemblySettings, stack: Stack
) -> bool:
    """Return False while `stack` has a speculatively assembled series that has not paused."""
    query = select(SeriesRow).filter_by(times_assembled=0)
    speculative = session.scalars(query.where(SeriesRow.key.in_(stack.series_keys))).all()
    if any(row.needs_assembly or not _is_paused(timer, settings, row) for row in speculative):
        return False
    for row in speculative:
        row.times_assembled = 1
    return True


def _is_paused(timer: IdleTimer, settings: AssemblySettings, series: SeriesRow) -> bool:
    # Back off, or a slow series such as live fMRI would be analyzed after every volume.
    pause = settings.pause_seconds * (1 + series.times_assembled)
    return timer.is_idle(series, min(pause, settings.settle_seconds))


def _assemble_related_series(
    session: Session, study_key: str, keys: set[str]
) -> tuple[set[str], list[Stack]]:
    """Return `keys` with the series that share, or may share, a stack with them, and the stacks."""
    existing = list_study_stacks(session, study_key)
    keys = keys.union(*(row.series_keys for row in existing if keys & set(row.series_keys)))
    stacks = _assemble_series(session, keys)
    cine_series = {key for row in existing if row.is_cine for key in row.series_keys}
    if cine_series - keys and (cine_series & keys or any(stack.is_cine for stack in stacks)):
        keys |= cine_series
        stacks = _assemble_series(session, keys)
    return keys, stacks


def advance_idle_stacks(
    session: Session,
    timer: IdleTimer,
    settings: AssemblySettings,
    protocols: Sequence[AcquisitionProtocol],
    files_directory: Path,
) -> tuple[list[Report], list[StudyReport]]:
    """Advance the idle stacks and studies. Return the reports that became final."""
    study_seconds = max(settings.study_settle_seconds, settings.settle_seconds)
    pending = StackRow.state.in_((StackState.WAITING, StackState.PROVISIONAL))
    final, studies = [], []
    for row in session.scalars(select(StackRow).where(pending)).all():
        members = [session.get_one(SeriesRow, key) for key in row.series_keys]
        if not all(
            timer.is_idle(s, settings.settle_seconds) and not s.needs_assembly for s in members
        ):
            continue
        study = session.get_one(StudyRow, row.study_key)
        if row.state is StackState.WAITING:
            row.state = StackState.QUEUED
        elif not row.awaits_study or timer.is_idle(study, study_seconds):
            row.state = StackState.FINAL
            final.append(reports.finalize_report(session, row.report_id))
    for study in session.scalars(select(StudyRow).where(StudyRow.is_open)).all():
        if timer.is_idle(study, study_seconds) and all(
            row.state is StackState.FINAL for row in list_study_stacks(session, study.key)
        ):
            studies.append(
                update_study_report(session, study, protocols, Status.FINAL, files_directory)
            )
            study.is_open = False
    return final, list(filter(None, studies))


def update_study_report(
    session: Session,
    study: StudyRow,
    protocols: Sequence[AcquisitionProtocol],
    status: Status,
    files_directory: Path,
) -> StudyReport | None:
    """Store and return a new report for `study`, or return None if none is needed."""
    report_ids = [row.report_id for row in list_study_stacks(session, study.key) if row.report_id]
    if study.uid is None or not report_ids:
        return None
    has_conflict = bool(find_conflicting_studies(session, study))
    supersedes = None
    if current := reports.get_current_study_report(session, study.key):
        is_same = {entry.id for entry in current.reports} == set(report_ids)
        is_same &= any(f.code == PATIENT_CONFLICT.code for f in current.findings) == has_conflict
        if current.status is Status.FINAL and is_same:
            return None
        supersedes = current.id if current.status is Status.FINAL else current.supersedes
    members = reports.get_reports(session, report_ids)
    report = build_study_report(
        members,
        [*protocols, *load_exam_protocols(session, study.key)],
        status,
        supersedes,
        has_conflict=has_conflict,
        files_directory=files_directory,
    )
    reports.put_study_report(session, report, study)
    if status is Status.FINAL:
        assign_exam(session, study.key)
    if current:
        inherit_study_decision(session, study.key, current, report)
    return report


def _assemble_series(session: Session, series_keys: Collection[str]) -> list[Stack]:
    instances = load_instances(session, series_keys)
    try:
        return assemble_stacks(instances)
    except Exception as error:  # one malformed series must not block the others
        log.error("assembly_failed", error=error)
        overrides = {"frames": (), "damage": "its series could not be assembled"}
        return assemble_stacks(instance.model_copy(update=overrides) for instance in instances)
