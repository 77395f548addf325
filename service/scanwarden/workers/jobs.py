"""What a worker process does with one scan."""

from collections.abc import Mapping
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from scanwarden.analysis.context import ScanContext
from scanwarden.analysis.reference_samples import save_sample
from scanwarden.analysis.series_details import read_series_details
from scanwarden.analysis.site import NO_SITE, Site
from scanwarden.checks.visits.features import ScanFeatures, extract_features
from scanwarden.errors import DiskFullError, ModelError
from scanwarden.imaging.body import UNKNOWN_BODY, Body
from scanwarden.inputs.discovery import Scan
from scanwarden.inputs.workspace import Provenance, apply_provenance
from scanwarden.pipeline.models import get_worker_models
from scanwarden.pipeline.registry import ANALYZERS
from scanwarden.pipeline.reporting import build_failure_report, describe_failure
from scanwarden.pipeline.run import Analysis, run_pipeline
from scanwarden.schemas.baseline import BaselineKind, BaselineObservation
from scanwarden.schemas.report import Report
from scanwarden.schemas.series_details import SeriesDetails
from scanwarden.settings import Settings
from scanwarden.utils.logs import log
from scanwarden.workers.pool import lower_process_priority
from scanwarden.workers.report_files import write_report_files


@dataclass(frozen=True, kw_only=True)
class JobRequest:
    """A scan to analyze. The report's files and sample are written to the directories given."""

    scan: Scan
    settings: Settings
    site: Site = NO_SITE
    body: Body = UNKNOWN_BODY
    supersedes: str | None = None
    output_directory: Path | None = None
    samples_directory: Path | None = None
    previous_sr: Path | None = None
    provenance: Provenance | None = None
    is_batch: bool = False  # a batch run needs the scan's features, and the service its details


class JobResult(NamedTuple):
    """A report, and what the site's baselines store of its scan."""

    report: Report
    observations: Mapping[BaselineKind, BaselineObservation]
    details: SeriesDetails | None = None
    features: ScanFeatures | None = None


class Job:
    """The analysis of one scan. It yields a report even if its worker fails."""

    def __init__(self, executor: Executor, request: JobRequest) -> None:
        self._request = request
        self.future: Future[JobResult] = executor.submit(run_job, request)

    def result(self) -> JobResult:
        """Wait for the result. Raises `DiskFullError`, which is not the scan's fault."""
        request = self._request
        try:
            return self.future.result()
        except DiskFullError:
            raise
        except Exception as error:
            report = build_failure_report(
                request.scan, describe_failure(error), request.settings, request.supersedes
            )
            return JobResult(apply_provenance(report, request.provenance), {})


def prepare_worker(settings: Settings) -> None:
    """Do in advance the work that would slow the first scan."""
    models = get_worker_models(settings.analysis.models_dir)
    for analyzer in ANALYZERS:
        analyzer.warm_up_models(models.by_analyzer[analyzer.name], settings)


def start_service_worker(settings: Settings) -> None:
    """Initialize one of the service's analysis processes."""
    lower_process_priority()
    if settings.workers.warm_up:
        prepare_worker(settings)


def run_job(request: JobRequest) -> JobResult:
    """Run the pipeline in this process, and write the report's files and sample."""
    context = ScanContext(request.scan, request.settings, request.site, request.body)
    models = get_worker_models(request.settings.analysis.models_dir)
    report, result = run_pipeline(context, models, request.supersedes)
    report = apply_provenance(report, request.provenance)
    details = None if request.is_batch else read_series_details(context)
    features = extract_features(context, report, result) if request.is_batch else None
    del context  # frees pixels that no artifact needs
    if request.output_directory:
        report = write_report_files(
            Analysis(report, result), request.scan, request.output_directory, request.previous_sr
        )
    if request.samples_directory and result.sample:
        try:
            save_sample(request.samples_directory / report.id, result.sample)
        except ModelError as error:  # the verdict is valid without the sample
            log.error("specimen_not_kept", report=report.id, error=error)
    return JobResult(report, result.observations, details, features)
