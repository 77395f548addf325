"""The scans of a scanner baseline in acquisition order, and those that a test for drift uses."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import select
from sqlalchemy.orm import Session

from scanwarden.analysis.site import History
from scanwarden.schemas.baseline import BaselineObservation, VersionScans
from scanwarden.schemas.drift import DriftOutcome
from scanwarden.schemas.report import Status
from scanwarden.storage.drift_events import list_event_rows
from scanwarden.storage.tables import BaselineScanRow, BaselineVersionRow, ReportRow


class StoredScan(NamedTuple):
    """The observation of one current report."""

    number: int
    report_id: str
    is_final: bool
    observation: BaselineObservation

    @property
    def sort_key(self) -> str:
        """Text that sorts by acquisition time and then by arrival. Undated scans come first."""
        return f"{self.observation.acquired:<17}{self.number:012}"


def list_stored_scans(session: Session, baseline_id: str) -> list[StoredScan]:
    """Return the baseline's scans with a current report, in acquisition order."""
    query = select(ReportRow.number, ReportRow.id, ReportRow.status, BaselineScanRow.reading)
    query = query.join(BaselineScanRow).where(BaselineScanRow.baseline_id == baseline_id)
    scans = (
        StoredScan(
            number, id, status == Status.FINAL, BaselineObservation.model_validate_json(text)
        )
        for number, id, status, text in session.execute(query.where(ReportRow.is_current))
        if text
    )
    return sorted(scans, key=lambda scan: scan.sort_key)


def select_tested_scans(
    session: Session, scans: Sequence[StoredScan], version: BaselineVersionRow
) -> list[StoredScan]:
    """Return the `scans` that a test for drift from `version` uses.

    It omits those that the fit left out, those of a recovered drift, and those before an accepted
    state. A refit is a person's choice of state, so scans acquired before its own are omitted too.
    """
    used = set(VersionScans.model_validate_json(version.scans).used)
    omitted_ranges = [
        (event.start_key if event.outcome == DriftOutcome.RECOVERED else "", event.end_key)
        for event in list_event_rows(session, version.baseline_id)
        if event.end_key
    ]
    if version.number > 1:
        omitted_ranges.append(("", next((s.sort_key for s in scans if s.report_id in used), "")))
    return [
        scan
        for scan in scans
        if scan.report_id in used or scan.number > version.last_report
        if not any(start <= scan.sort_key < end for start, end in omitted_ranges)
    ]


def build_history(scans: Sequence[StoredScan], version: BaselineVersionRow | None) -> History:
    """Return the observations of `scans`, split by whether `version` is fitted on them."""
    last_fitted = version.last_report if version else 0
    return History(
        in_baseline=[scan.observation for scan in scans if scan.number <= last_fitted],
        since=[scan.observation for scan in scans if scan.number > last_fitted],
        is_baseline_outdated=bool(version and version.is_outdated),
    )


def load_history(
    session: Session, baseline_id: str, version: BaselineVersionRow | None, supersedes: str | None
) -> History:
    """Return the history for analyzing a scan, without the report that it `supersedes`."""
    scans = [s for s in list_stored_scans(session, baseline_id) if s.report_id != supersedes]
    return build_history(
        select_tested_scans(session, scans, version) if version else scans, version
    )
