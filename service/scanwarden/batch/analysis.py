"""Analyzes the scans of a run of `screen`, except those whose results are cached."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field

from scanwarden.analysis.site import Site
from scanwarden.batch.report_cache import ReportCache
from scanwarden.batch.scan_index import ScanIndex, ScanSummary
from scanwarden.checks.visits.features import AnalyzedScan, ScanFeatures
from scanwarden.imaging.body import Body
from scanwarden.schemas.records import compute_digest
from scanwarden.settings import Settings
from scanwarden.utils.sequences import prefetch_jobs
from scanwarden.version import __version__
from scanwarden.workers.jobs import Job, JobRequest


@dataclass
class CachingAnalyzer:
    """Runs jobs on `executor`. `inputs_digest` covers all that affects a report but its source."""

    executor: Executor
    index: ScanIndex
    cache: ReportCache | None
    inputs_digest: str
    settings: Settings
    site: Site
    body: Body
    _source_keys: dict[str, str] = field(default_factory=dict, init=False)  # by report id

    def analyze_sources(self, sources: Sequence[ScanSummary]) -> Iterator[AnalyzedScan]:
        """Yield the result of each of `sources`, in order."""
        # Headers are read first, or they would wait behind the analyses and delay every result.
        for summary in sources:
            if self.cache and not self.cache.has_scan(*self._identify_result(summary)):
                self.index.read_files(summary)
        for _, (pending, cache_key) in prefetch_jobs(self._start_job, sources):
            if not isinstance(pending, Job):
                yield pending
                continue
            result = pending.result()
            scan = AnalyzedScan(result.report, result.features or ScanFeatures())
            if self.cache:
                self.cache.save_scan(scan, cache_key)
            yield scan

    def load_originals(self, sources: Iterable[ScanSummary]) -> Iterator[AnalyzedScan]:
        """Yield the first submissions of the last run that are still in `sources`, unchanged."""
        if not self.cache or not (originals := self.cache.load_originals()):
            return
        for report_id, source_key in map(self._identify_source, sources):
            if originals.get(report_id) == source_key and (scan := self.cache.load_scan(report_id)):
                yield scan

    def save_originals(self, is_original: Callable[[str], bool]) -> None:
        """Store the scans whose report id `is_original`, so that no later copy displaces them."""
        if self.cache:
            self.cache.save_originals(
                {k: v for k, v in self._source_keys.items() if is_original(k)}
            )

    def _identify_source(self, summary: ScanSummary) -> tuple[str, str]:
        """Return the report id of `summary`, and a key that changes with its files and labels."""
        source_key = compute_digest(__version__, summary.cache_key, summary.labels)
        self._source_keys[summary.report_id] = source_key
        return summary.report_id, source_key

    def _identify_result(self, summary: ScanSummary) -> tuple[str, str]:
        report_id, source_key = self._identify_source(summary)
        return report_id, compute_digest(self.inputs_digest, source_key)

    def _start_job(self, summary: ScanSummary) -> tuple[AnalyzedScan | Job, str]:
        report_id, cache_key = self._identify_result(summary)
        if self.cache and (scan := self.cache.load_scan(report_id, cache_key)):
            return scan, cache_key
        source = self.index.load_source(summary)
        assert source.scan is not None
        request = JobRequest(
            scan=source.scan,
            settings=self.settings,
            site=self.site,
            body=self.body.fill_missing(source.body),
            output_directory=self.cache.directory if self.cache else None,
            provenance=source.provenance,
            is_batch=True,
        )
        return Job(self.executor, request), cache_key
