"""Opens, updates and ends the drift events of scanner baselines."""

from collections.abc import Sequence

import numpy as np
from sqlalchemy.orm import Session

from scanwarden.checks.drift import Drift, compute_chart_values, detect_drift, filter_observations
from scanwarden.checks.scanner_baseline import ScannerBaseline, load_cached_baseline
from scanwarden.errors import StateError
from scanwarden.ml.control_charts import MIN_REFERENCE_COUNT, MIN_RUN_LENGTH, RECENT_COUNT
from scanwarden.pipeline.registry import CATALOG
from scanwarden.runtime.baselines.site import build_baseline_model
from scanwarden.schemas.baseline import VersionState
from scanwarden.schemas.drift import DriftAction, DriftOutcome, MeasurementShift
from scanwarden.schemas.report import Severity
from scanwarden.settings import Settings
from scanwarden.storage import baselines, drift_events
from scanwarden.storage.data_directory import DataDirectory
from scanwarden.storage.scan_history import (
    StoredScan,
    build_history,
    list_stored_scans,
    select_tested_scans,
)
from scanwarden.storage.tables import BaselineRow, BaselineVersionRow, DriftEventRow

# A drift has recovered once at most this fraction of it remains.
_RECOVERED_FRACTION = 1 / 3
# After this many scans, a later estimate of the start is a second step, and not a correction.
_MAX_SCANS_TO_CORRECT_START = 30
_EXCLUSION_REASON = "It was acquired during a drift that has since recovered."


def check_drift(
    session: Session, data: DataDirectory, baseline: BaselineRow, settings: Settings
) -> None:
    """Update the event of a scanner `baseline` from all its final scans, in acquisition order."""
    if (version := baselines.find_version_in_use(session, baseline)) is None:
        return
    fitted = load_cached_baseline(build_baseline_model(data, baseline, version).path)
    stored = [scan for scan in list_stored_scans(session, baseline.id) if scan.is_final]

    def run_test() -> tuple[list[StoredScan], list[Drift]]:
        scans = select_tested_scans(session, stored, version)
        history = build_history(scans, version)
        return scans, detect_drift(fitted.charts, history, settings.analysis.drift_p, CATALOG)

    scans, drifts = run_test()
    for row in drift_events.list_open_events(session, baseline.id):
        _fill_missing_baselines(row, fitted)
        since_start = [scan for scan in stored if scan.sort_key >= row.start_key]
        if _has_recovered(row, since_start, drifts):
            action = create_action(data, None, "")
            end_key = since_start[-MIN_RUN_LENGTH].sort_key
            drift_events.end_event(row, DriftOutcome.RECOVERED, action, end_key)
            drifted_ids = [scan.report_id for scan in since_start[:-MIN_RUN_LENGTH]]
            baselines.exclude_scans(session, baseline.id, drifted_ids, _EXCLUSION_REASON)
            scans, drifts = run_test()
    event = drift_events.find_open_event(session, baseline.id)
    if drifts:
        event = event or _create_event(data, baseline)
        _update_event(event, scans, drifts)
        session.add(event)
    if event:
        if version.state is VersionState.ACTIVE:
            event.severity = Severity.REVIEW
        fitted_keys = (scan.sort_key for scan in scans if scan.number <= version.last_report)
        version.is_outdated |= any(key >= event.start_key for key in fitted_keys)
    elif version.is_outdated:
        _queue_refit(session, version, scans, settings.baselines.min_scanner_scans)


def create_action(data: DataDirectory, user: str | None, comment: str) -> DriftAction:
    """Return an action of `user` at the current time."""
    at = data.clock.to_datetime(data.clock.now())
    return DriftAction(user=user, at=at, comment=comment)


def acknowledge_event(event: DriftEventRow, action: DriftAction) -> None:
    """Record that a person knows of `event`. A repeated request keeps the first record."""
    if not event.acknowledgement:
        _require_open(event)
        event.acknowledgement = action.model_dump_json()


def accept_event(session: Session, event: DriftEventRow, action: DriftAction) -> None:
    """End `event`, and make its latest scans the reference for later ones. It is idempotent."""
    if event.outcome == DriftOutcome.ACCEPTED:
        return
    _require_open(event)
    keys = [scan.sort_key for scan in list_stored_scans(session, event.baseline_id)]
    # Not all of its scans: those of a gradual drift would show it again.
    first_key = max([event.start_key, *keys[-MIN_REFERENCE_COUNT:][:1]])
    drift_events.end_event(event, DriftOutcome.ACCEPTED, action, first_key)
    for version in baselines.list_versions(session, event.baseline_id):
        version.is_outdated = True
    baselines.request_drift_check(session, event.baseline_id)


def accept_if_refitted(session: Session, version: BaselineVersionRow, action: DriftAction) -> None:
    """End an open event if the approved `version` is a refit on its shifted scans alone."""
    event = drift_events.find_open_event(session, version.baseline_id)
    if event is None or version.number == 1:
        return
    scans = select_tested_scans(session, list_stored_scans(session, version.baseline_id), version)
    is_before = [s.sort_key < event.start_key for s in scans if s.number <= version.last_report]
    # The start is an estimate, and too few earlier scans cannot serve as a reference.
    if sum(is_before) < min(MIN_REFERENCE_COUNT, len(is_before) / 2):
        drift_events.end_event(event, DriftOutcome.ACCEPTED, action, None)
        version.is_outdated = False


def _require_open(event: DriftEventRow) -> None:
    if event.outcome:
        raise StateError(f"This drift has ended: it is {event.outcome}.")


def _create_event(data: DataDirectory, baseline: BaselineRow) -> DriftEventRow:
    return DriftEventRow(
        scanner=baseline.scanner,
        baseline_id=baseline.id,
        route=baseline.route,
        protocol=baseline.protocol,
        severity=Severity.INFO,
        shifts="[]",
        start_key="",
        detected_at=create_action(data, None, "").at.timestamp(),
    )


def _update_event(
    event: DriftEventRow, scans: Sequence[StoredScan], drifts: Sequence[Drift]
) -> None:
    shifts = {shift.measurement: shift for shift in drift_events.get_shifts(event)}
    first_ids = {id(drift.run[0]) for drift in drifts}
    start_key = next(scan.sort_key for scan in scans if id(scan.observation) in first_ids)
    scan_count = sum(scan.sort_key >= event.start_key for scan in scans)
    if not shifts or start_key < event.start_key or scan_count <= _MAX_SCANS_TO_CORRECT_START:
        event.start_key = start_key
    for drift in drifts:
        to_unit = CATALOG.trends[drift.measurement].from_chart_scale
        shifts[drift.measurement] = MeasurementShift(
            measurement=drift.measurement,
            baseline=to_unit(drift.baseline),
            current=to_unit(drift.current),
            message=drift.message,
        )
    drift_events.set_shifts(event, shifts.values())


def _fill_missing_baselines(event: DriftEventRow, fitted: ScannerBaseline) -> None:
    """Release 0.1.0 stored the baseline values of a drift only in the model's files."""
    centers = fitted.get_centers(CATALOG)
    shifts = (
        s.model_copy(update={"baseline": centers.get(s.measurement)}) if s.baseline is None else s
        for s in drift_events.get_shifts(event)
    )
    drift_events.set_shifts(event, shifts)


def _has_recovered(
    event: DriftEventRow, since_start: Sequence[StoredScan], drifts: Sequence[Drift]
) -> bool:
    """Return whether each measurement is back at the event's own baseline, whatever the version."""
    observations = [scan.observation for scan in since_start]
    detected = {drift.measurement: drift.current - drift.baseline for drift in drifts}

    def is_back(shift: MeasurementShift) -> bool:
        name = shift.measurement
        recent = filter_observations(name, observations)[-RECENT_COUNT:]
        if shift.baseline is None or len(recent) < RECENT_COUNT:
            return False
        baseline, current = map(
            CATALOG.trends[name].to_chart_scale, (shift.baseline, shift.current)
        )
        size = current - baseline
        remainder = float(np.median(compute_chart_values(name, recent, CATALOG))) - baseline
        return (
            remainder * size <= _RECOVERED_FRACTION * size**2 and detected.get(name, 0) * size <= 0
        )

    return all(map(is_back, drift_events.get_shifts(event)))


def _queue_refit(
    session: Session, version: BaselineVersionRow, scans: Sequence[StoredScan], min_count: int
) -> None:
    """Propose a successor to the outdated `version`, once the present state has enough scans."""
    if baselines.list_versions(session, version.baseline_id)[-1].is_outdated:
        ids = {scan.report_id for scan in scans}
        rows = baselines.list_final_scans(session, version.baseline_id)
        rows = [row for row in rows if row.report_id in ids]
        if baselines.count_usable_studies(rows) >= min_count:
            baselines.add_version(session, version.baseline_id, rows)
