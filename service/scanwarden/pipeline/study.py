"""Builds a study's report from the reports of its scans."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from functools import reduce
from pathlib import Path
from statistics import fmean

from scanwarden.analysis.measurements import build_measurements
from scanwarden.analysis.protocol.rules import AcquisitionProtocol
from scanwarden.analysis.results import compute_verdict
from scanwarden.analysis.snr_pairs import SNR_NAME, measure_study_snr
from scanwarden.checks.definitions import PATIENT_CONFLICT
from scanwarden.checks.required_series import find_missing_series
from scanwarden.pipeline.registry import ANALYZERS, CATALOG
from scanwarden.schemas.records import compute_digest
from scanwarden.schemas.report import Report, Status, StudyEntry, StudyReport, Verdict
from scanwarden.schemas.trial_labels import TrialLabels

CONFLICT_FINDING = PATIENT_CONFLICT.create(
    "Images with another patient name or ID have this study's UID. They are kept apart "
    "here, and a PACS may have merged them. Check which patient was scanned."
)
_BIDS_DATA_TYPES = ("anat", "dwi", "fmap", "func", "perf")
_SCORE = CATALOG.measurements["rena_mse"]
_SCORED_ROUTES = [d.route for a in ANALYZERS if _SCORE in a.measurements for d in a.routes]


def group_studies(reports: Iterable[Report], study_keys: Sequence[str]) -> list[list[int]]:
    """Return the indices in `reports` of each study's members, given each report's study key.

    Volume files are grouped by BIDS session; other brain scans in one directory, by file name
    without the suffix. A single file is a study only if a protocol applies to it.
    """
    studies: defaultdict[str, list[int]] = defaultdict(list)
    standalone_indices = set()
    for index, report in enumerate(reports):
        key = study_keys[index] if report.study_uid else _compute_session_key(report)
        if key is not None:
            studies[key].append(index)
        if report.study_uid or (report.protocol and report.protocol.checked_against):
            standalone_indices.add(index)
    return [group for group in studies.values() if len(group) > 1 or group[0] in standalone_indices]


def _compute_session_key(report: Report) -> str | None:
    path, is_scored = Path(report.source.paths[0]), report.route in _SCORED_ROUTES
    session = re.match(r"sub-[^_]+(_ses-[^_]+)?(?=_)", path.name)
    if session and (is_scored or (report.protocol and not report.protocol.is_derived)):
        directory = path.parent.parent if path.parent.name in _BIDS_DATA_TYPES else path.parent
        return compute_digest(directory / session[0], report.labels)
    if is_scored and "_" in path.name:
        return compute_digest(path.parent / path.name.rpartition("_")[0], report.labels)
    return None


def _build_entries(reports: Iterable[Report]) -> tuple[StudyEntry, ...]:
    return tuple(
        StudyEntry(
            id=r.id,
            series_uids=r.source.series_uids,
            route=r.route,
            verdict=r.verdict,
            rena_mse=error.value if (error := r.measurements.get(_SCORE.name)) else None,
        )
        for r in sorted(reports, key=lambda r: (r.source.series_number or 0, r.id))
    )


def build_study_report(
    reports: Sequence[Report],
    protocols: Sequence[AcquisitionProtocol],
    status: Status,
    supersedes: str | None = None,
    *,
    has_conflict: bool = False,
    files_directory: Path = Path(),
    visit_reports: Sequence[Report] = (),
) -> StudyReport:
    """Return the report of a study. `has_conflict` means that another patient has its UID.

    The paths in each report's `files` are relative to `files_directory`. A required series may
    also be among `visit_reports`, those of the same subject and visit.
    """
    entries = _build_entries(reports)
    missing = find_missing_series(
        protocols, reports, is_final=status is Status.FINAL, visit_reports=visit_reports
    )
    findings = (CONFLICT_FINDING, *missing) if has_conflict else tuple(missing)
    values = {_SCORE.name: _compute_subject_score(entries)}
    if (snr := measure_study_snr(reports, files_directory)) is not None:
        values[SNR_NAME] = snr
    verdicts = [*(entry.verdict for entry in entries), compute_verdict(findings) or Verdict.SKIPPED]
    labels: TrialLabels = reduce(TrialLabels.fill_missing, (report.labels for report in reports))
    return StudyReport(
        id=compute_digest([entry.id for entry in entries], supersedes),
        created_at=datetime.now(UTC),
        study_uid=reports[0].study_uid,
        **labels.model_dump(),
        status=status,
        supersedes=supersedes,
        verdict=max(verdicts, key=list(Verdict).index),
        findings=findings,
        measurements=build_measurements([_SCORE, CATALOG.measurements[SNR_NAME]], values),
        reports=entries,
    )


def _compute_subject_score(entries: tuple[StudyEntry, ...]) -> float | str:
    """Return the paper's score. It needs every contrast, or it would be on another scale."""
    errors = {
        route: [e.rena_mse for e in entries if e.route is route and e.rena_mse is not None]
        for route in _SCORED_ROUTES
    }
    if missing := [route for route, values in errors.items() if not values]:
        return f"the study has no measured {' or '.join(missing)}"
    return fmean(map(fmean, errors.values()))
