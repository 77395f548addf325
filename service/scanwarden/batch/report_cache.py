"""Caches the results of `screen`, so that a repeated run analyzes only what is new."""

import json
from contextlib import suppress
from pathlib import Path

from scanwarden.analysis.common_definitions import FAILED, OUTPUT_UNAVAILABLE
from scanwarden.batch.result_files import PROGRESS_DIRECTORY_NAME, write_report_json
from scanwarden.checks.visits.features import AnalyzedScan, ScanFeatures
from scanwarden.schemas.records import Record
from scanwarden.schemas.report import Report
from scanwarden.utils.filesystem import create_directory, write_file


class _Entry(Record):
    cache_key: str
    report: Report  # without the findings that depend on other scans
    features: ScanFeatures


class ReportCache:
    """The scans in an output directory, each with a cache key: a digest of its inputs."""

    def __init__(self, output_directory: Path) -> None:
        self.directory = create_directory(output_directory / "reports")
        self._entry_directory = create_directory(output_directory / PROGRESS_DIRECTORY_NAME)
        self._originals_path = output_directory / ".originals.json"

    def has_scan(self, report_id: str, cache_key: str) -> bool:
        """Return whether an entry has `cache_key`, without parsing it."""
        with suppress(OSError):
            return cache_key.encode() in (self._entry_directory / report_id).read_bytes()
        return False

    def load_scan(self, report_id: str, cache_key: str | None = None) -> AnalyzedScan | None:
        """Return the scan if `cache_key` matches and its files exist, or else invalidate it.

        Without `cache_key`, any stored scan is returned.
        """
        path = self._entry_directory / report_id
        with suppress(OSError, ValueError):
            entry = _Entry.model_validate_json(path.read_bytes())
            has_files = all(Path(file).is_file() for file in entry.report.files.values())
            if cache_key is None or (entry.cache_key == cache_key and has_files):
                return AnalyzedScan(entry.report, entry.features)
        path.unlink(missing_ok=True)
        return None

    def save_scan(self, scan: AnalyzedScan, cache_key: str) -> None:
        """Write the report of `scan`, and cache it unless its failure may be transient."""
        report = scan.report
        write_report_json(report, self.directory)
        if not any(f.code in (FAILED.code, OUTPUT_UNAVAILABLE.code) for f in report.findings):
            entry = _Entry(cache_key=cache_key, report=report, features=scan.features)
            (self._entry_directory / report.id).write_text(entry.model_dump_json(), "utf-8")

    def load_originals(self) -> dict[str, str]:
        """Return what `save_originals` stored, or nothing if that is unreadable."""
        with suppress(OSError, ValueError, TypeError):
            return dict(json.loads(self._originals_path.read_bytes()))
        return {}

    def save_originals(self, source_keys: dict[str, str]) -> None:
        """Store a key of the files of each first submission, by report id."""
        write_file(self._originals_path, json.dumps(source_keys).encode())
