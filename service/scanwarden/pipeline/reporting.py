"""Builds the report of a scan."""

from concurrent.futures import CancelledError
from datetime import UTC, datetime
from pathlib import Path

from scanwarden.analysis.common_definitions import FAILED
from scanwarden.analysis.results import AnalyzerResult, StageResult, compute_verdict, sort_findings
from scanwarden.analysis.scanner import identify_scanner, read_scan_equipment
from scanwarden.errors import ScanwardenError
from scanwarden.imaging.bids import read_sidecar_header
from scanwarden.imaging.stack import Stack
from scanwarden.inputs.discovery import Scan, get_scan_paths
from scanwarden.pipeline.checklist import build_checks
from scanwarden.pipeline.registry import CATALOG
from scanwarden.schemas.records import compute_digest
from scanwarden.schemas.report import Report, Route, Source, Status, Verdict
from scanwarden.settings import Settings
from scanwarden.utils.logs import log
from scanwarden.version import __version__

_UNFINISHED_REASON = "The analysis did not finish."


def compute_report_id(scan: Scan, supersedes: str | None) -> str:
    """Return a deterministic id, so that a retry after a crash gives the same DICOM UIDs."""
    return compute_digest(scan.fingerprint, supersedes)


def build_report(
    scan: Scan,
    route: Route,
    reason: str,
    result: StageResult,
    settings: Settings,
    supersedes: str | None,
    analyzer: str | None = None,
) -> Report:
    """Return the report of `result`. Raises `ValueError` if it has an undefined name.

    `analyzer` names the one that measured the pixels.
    """
    CATALOG.validate_result(result)
    if isinstance(scan, Stack):
        study_uid = scan.study_uid
        source = Source(
            paths=scan.paths,
            series_uids=scan.series_uids,
            instances=len(scan.members),
            series_number=scan.series_number,
            description=scan.description,
        )
    else:
        study_uid = None
        paths, header = get_scan_paths(scan), read_sidecar_header(Path(scan.path))
        description = header.get_text("SeriesDescription") or header.get_text("ProtocolName")
        source = Source(paths=paths, series_uids=(), instances=len(paths), description=description)
    scanner = identify_scanner(read_scan_equipment(scan), settings.scanners)
    return Report(
        id=compute_report_id(scan, supersedes),
        created_at=datetime.now(UTC),
        source=source,
        study_uid=study_uid,
        **dict(scan.labels),
        scanner=scanner.model_copy(update={"predicted": result.predicted_scanner}),
        protocol=result.acquisition,
        status=Status.FINAL,
        supersedes=supersedes,
        route=route,
        route_reason=reason,
        analyzer=analyzer,
        verdict=_select_verdict(result, analyzer),
        findings=sort_findings(result.findings),
        checks=build_checks(result, None if analyzer else _explain_unmeasured(result, reason)),
        measurements=dict(result.measurements),
        versions={"scanwarden": __version__, **result.model_versions},
    )


def describe_failure(error: BaseException) -> str:
    """Return the cause of a job's failure, without third-party text that may quote a header."""
    if isinstance(error, ScanwardenError):
        return str(error).rstrip(".")
    if isinstance(error, CancelledError):
        return "the service was stopped"
    log.error("job_failed", error=error)
    return f"an internal error ({type(error).__name__}), which is a fault in scanwarden"


def build_failure_result(cause: str) -> AnalyzerResult:
    """Return the result of an analysis that did not finish."""
    finding = FAILED.create(f"The analysis failed: {cause}.")
    return AnalyzerResult(reason=_UNFINISHED_REASON, findings=[finding])


def build_failure_report(
    scan: Scan, cause: str, settings: Settings, supersedes: str | None
) -> Report:
    """Return the report of a job whose worker failed."""
    result = build_failure_result(cause)
    return build_report(scan, Route.NONE, _UNFINISHED_REASON, result, settings, supersedes)


def _explain_unmeasured(result: StageResult, route_reason: str) -> str:
    reasons = (item.reason for item in result.measurements.values() if item.reason)
    is_unreadable = compute_verdict(result.findings) is Verdict.ERROR
    return next(reasons, "the scan could not be analysed" if is_unreadable else route_reason)


def _select_verdict(result: StageResult, analyzer: str | None) -> Verdict:
    is_judged = analyzer or result.follows_approved_protocol
    return compute_verdict(result.findings) or (Verdict.PASS if is_judged else Verdict.SKIPPED)
