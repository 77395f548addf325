"""Checks files against protocols, from their headers alone."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future
from pathlib import Path

from scanwarden.analysis.context import ScanContext
from scanwarden.analysis.protocol.rules import AcquisitionProtocol
from scanwarden.analysis.site import Site
from scanwarden.batch.result_files import (
    PROGRESS_DIRECTORY_NAME,
    SUMMARY_FILENAME,
    write_report_json,
    write_visit_findings,
)
from scanwarden.batch.scan_index import ScanIndex
from scanwarden.batch.studies import build_studies, get_visit_key, list_study_findings
from scanwarden.checks.protocol_files import load_protocols
from scanwarden.checks.required_series import find_missing_visit_series, list_trial_visits
from scanwarden.checks.visits.trial_layout import TrialLayout
from scanwarden.errors import InputError
from scanwarden.inputs.sources import ScanSource
from scanwarden.inputs.workspace import Workspace, apply_provenance
from scanwarden.outputs.summary import write_summary
from scanwarden.pipeline.reporting import build_failure_report, describe_failure
from scanwarden.pipeline.run import run_protocol_check
from scanwarden.schemas.report import Report, Route, StudyReport
from scanwarden.schemas.trial import VisitFinding
from scanwarden.settings import Settings
from scanwarden.utils.filesystem import create_directory
from scanwarden.utils.sequences import DiskBackedList, prefetch_jobs
from scanwarden.workers.pool import WorkerPool, get_worker_count


class ProtocolCheck:
    """One run against the protocols in `settings`. It writes to `output_directory`, if any."""

    def __init__(self, settings: Settings, output_directory: Path | None = None) -> None:
        """Raises `InputError` without protocols, or for the output directory of `screen`."""
        self._settings, self._output_directory = settings, output_directory
        self._site = Site(protocols=load_protocols(settings.analysis.protocols_dir))
        if not self._site.protocols:
            raise InputError("There is no protocol. Pass a directory of them with --protocols.")
        if output_directory and (output_directory / PROGRESS_DIRECTORY_NAME).exists():
            raise InputError(f"{output_directory} holds results of `screen`. Choose another --out.")
        # Each with its first member.
        self.flagged_studies: list[tuple[StudyReport, Report]] = []
        self.visit_findings: list[VisitFinding] = []

    def check_paths(
        self,
        paths: Sequence[Path],
        route: Route | None = None,
        set_total: Callable[[int], object] = lambda count: None,
    ) -> Iterator[Report]:
        """Yield a report for each scan, then fill `flagged_studies` and `visit_findings`.

        The arguments are those of `screen_paths`.
        """
        reports: DiskBackedList[Report] = DiskBackedList()
        workers = get_worker_count(self._settings), self._settings.workers.timeout_seconds
        with Workspace() as workspace, WorkerPool(*workers) as pool:
            index = ScanIndex(pool, workspace, route)
            summaries = index.find_scans(paths, lambda: None)
            set_total(len(summaries))
            for report in self._check_sources(map(index.load_source, summaries), pool):
                reports.append(report)
                self._write_report(report, "reports")
                yield report
        protocols = self._site.protocols
        layout = TrialLayout([item.labels for item in summaries], list_trial_visits(protocols))
        self.visit_findings += _find_missing_visit_series(reports, protocols, layout)
        findings, study_keys = list(self.visit_findings), [item.study_key for item in summaries]
        for study, member in build_studies(reports, study_keys, protocols, layout):
            self._write_report(study, "studies")
            findings += list_study_findings(study)
            if study.findings:
                self.flagged_studies.append((study, member))
        if self._output_directory:
            write_summary(reports, self._output_directory / SUMMARY_FILENAME)
            write_visit_findings(dict.fromkeys(findings), self._output_directory)

    def _check_sources(self, sources: Iterator[ScanSource], executor: Executor) -> Iterator[Report]:
        def submit_source(source: ScanSource) -> Future[Report]:
            assert source.scan is not None
            context = ScanContext(source.scan, self._settings, self._site)
            return executor.submit(run_protocol_check, context)

        for source, job in prefetch_jobs(submit_source, sources):
            assert source.scan is not None
            try:
                report = job.result()
            except Exception as error:
                cause = describe_failure(error)
                report = build_failure_report(source.scan, cause, self._settings, None)
            yield apply_provenance(report, source.provenance)

    def _write_report(self, report: Report | StudyReport, directory_name: str) -> None:
        if self._output_directory:
            write_report_json(report, create_directory(self._output_directory / directory_name))


def _find_missing_visit_series(
    reports: Sequence[Report], protocols: Sequence[AcquisitionProtocol], layout: TrialLayout
) -> Iterator[VisitFinding]:
    indices_by_visit = defaultdict(list)
    for index, report in enumerate(reports):
        if report.subject and report.visit:
            indices_by_visit[get_visit_key(report, layout)].append(index)
    for indices in indices_by_visit.values():
        yield from find_missing_visit_series(protocols, [reports[index] for index in indices])
