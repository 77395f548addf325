"""Writes the reports and the table of visit findings of a run."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from scanwarden.schemas.report import Report, StudyReport
from scanwarden.schemas.trial import VisitFinding
from scanwarden.utils.tables import write_table

SUMMARY_FILENAME, VISIT_FINDINGS_FILENAME = "summary.csv", "visit_findings.csv"
# In an output directory of `screen`: the cached results.
PROGRESS_DIRECTORY_NAME = ".progress"
_VISIT_COLUMNS = ["site", "subject", "visit", "code", "severity", "parameter", "message"]
_CREATION_TIME = re.compile(rb'\n  "created_at": "[^"]+"')


def write_report_json(report: Report | StudyReport, directory: Path) -> None:
    """Write `report` to `<report.id>.json` in `directory`, unless the file has that content.

    Each run builds the study reports again, so their `created_at` alone is no difference.
    """
    path, content = directory / f"{report.id}.json", report.model_dump_json(indent=2).encode()
    with suppress(OSError):
        versions = [path.read_bytes(), content]
        if isinstance(report, StudyReport):
            versions = [_CREATION_TIME.sub(b"", version, count=1) for version in versions]
        if versions[0] == versions[1]:
            return
    path.write_bytes(content)


def write_visit_findings(visit_findings: Iterable[VisitFinding], output_directory: Path) -> None:
    """Write a row for each of `visit_findings`."""
    rows = (dict(item) | dict(item.finding) for item in visit_findings)
    write_table(output_directory / VISIT_FINDINGS_FILENAME, _VISIT_COLUMNS, rows)
