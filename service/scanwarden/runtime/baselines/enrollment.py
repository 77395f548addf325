"""Assigns each scan to its baselines, and decides whether fits may use it."""

import shutil
from collections.abc import Iterable

from sqlalchemy import select
from sqlalchemy.orm import Session

from scanwarden.analysis.common_definitions import INCOMPLETE, UNREADABLE
from scanwarden.checks.definitions import DEVIATION, DRIFT
from scanwarden.checks.scanner import TEXTURE_PARAMETER
from scanwarden.imaging.stack import Stack
from scanwarden.pipeline.registry import CATALOG
from scanwarden.runtime.baselines.protocol_enrollment import list_baseline_exams
from scanwarden.runtime.baselines.site import get_protocol_name
from scanwarden.schemas.baseline import BaselineKind, VersionState
from scanwarden.schemas.report import Finding, Kind, Report, Route, Severity
from scanwarden.settings.service import BaselineSettings
from scanwarden.storage import baselines
from scanwarden.storage.baseline_lookup import ensure_baseline
from scanwarden.storage.data_directory import DataDirectory
from scanwarden.storage.tables import BaselineRow, BaselineScanRow
from scanwarden.workers.jobs import JobResult


def enroll_scan(
    session: Session, data: DataDirectory, result: JobResult, stack: Stack, max_scans: int
) -> list[str]:
    """Add the scan to its baselines. Return the report ids whose samples can be deleted."""
    report, obsolete_ids = result.report, []
    if report.scanner.id is None:
        return []
    observations = dict(result.observations)
    if not get_protocol_name(stack):  # series without a name share no protocol
        observations.pop(BaselineKind.PROTOCOL, None)
    for kind, observation in observations.items():
        scanner, name = report.scanner.id, get_protocol_name(stack)
        for exam in list_baseline_exams(session, kind, scanner, name, observation):
            _add_scan(session, kind, report, stack, observation.model_dump_json(), max_scans, exam)
    if (data.samples / report.id).is_dir():
        obsolete_ids = _add_scan(session, BaselineKind.POPULATION, report, stack, None, max_scans)
    return obsolete_ids


def queue_initial_fits(
    session: Session, final_reports: Iterable[Report], settings: BaselineSettings
) -> None:
    """Queue a check for drift, and a first version once there are enough scans.

    Automatic refits would absorb drift.
    """
    min_counts = {
        BaselineKind.POPULATION: settings.min_scans,
        BaselineKind.PROTOCOL: settings.min_protocol_exams,
        BaselineKind.SCANNER: settings.min_scanner_scans,
    }
    for report in final_reports:
        query = select(BaselineRow).join(BaselineScanRow).filter_by(report_id=report.id)
        for row in session.scalars(query).all():
            row.needs_drift_check = row.kind is BaselineKind.SCANNER
            if not baselines.list_versions(session, row.id):
                scans = baselines.list_final_scans(session, row.id)
                if baselines.count_usable_studies(scans) >= min_counts[row.kind]:
                    baselines.add_version(session, row.id, scans)


def remove_samples(data: DataDirectory, report_ids: Iterable[str]) -> None:
    """Delete the sample directories of `report_ids`."""
    for report_id in report_ids:
        shutil.rmtree(data.samples / report_id, ignore_errors=True)


def _add_scan(
    session: Session,
    kind: BaselineKind,
    report: Report,
    stack: Stack,
    observation: str | None,
    max_scans: int,
    exam: str = "",
) -> list[str]:
    """Add the scan to the baseline of `kind`. Return the report ids that it does not need."""
    scanner, protocol = str(report.scanner.id), get_protocol_name(stack)
    # An edit on the console can change the route.
    route = Route.NONE if kind is BaselineKind.PROTOCOL else report.route
    baseline_id = ensure_baseline(session, kind, scanner, route, protocol, exam).id
    reason = next(filter(None, (_get_exclusion_reason(kind, f) for f in report.findings)), None)
    session.add(
        BaselineScanRow(
            report_id=report.id,
            baseline_id=baseline_id,
            study_key=stack.study_key,
            unusable=reason,
            reading=observation,
        )
    )
    is_fitting = (
        baselines.find_latest_version(session, baseline_id, VersionState.FITTING) is not None
    )
    deleted_ids = [] if is_fitting else baselines.delete_old_scans(session, baseline_id, max_scans)
    return [*deleted_ids, *([report.id] if reason else [])]


def _get_exclusion_reason(kind: BaselineKind, finding: Finding) -> str | None:
    """Return why `finding` excludes a scan. Outliers stay: their reference is other scanners."""
    exclusion_reason = CATALOG.get_finding(finding.code).baseline_exclusion_reason
    if kind is BaselineKind.POPULATION and exclusion_reason:
        return exclusion_reason
    is_fault = finding.kind is Kind.ACQUISITION and finding.severity is not Severity.INFO
    # After a repair or a planned change every scan has these, and a refit is the remedy.
    is_change = (
        finding.code in (DEVIATION.code, DRIFT.code) or finding.parameter == TEXTURE_PARAMETER
    )
    if kind is BaselineKind.PROTOCOL:
        is_fault = finding.code in (INCOMPLETE.code, UNREADABLE.code)
    return f"It has the finding {finding.code}." if is_fault and not is_change else None
