"""Writes what `screen` knows only at the end of a run: visit findings and pages."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from scanwarden.batch.result_files import SUMMARY_FILENAME, write_visit_findings
from scanwarden.outputs.summary import write_summary
from scanwarden.outputs.trial_pages.writing import write_trial_pages
from scanwarden.schemas.report import Report
from scanwarden.schemas.trial import VisitFinding


def write_run_outputs(
    reports: Sequence[Report],
    visit_findings: Iterable[VisitFinding],
    pixel_digests: Mapping[str, str | None],
    output_directory: Path,
) -> None:
    """Write the table of `visit_findings`, the pages, and the summary with their decisions."""
    distinct = list(dict.fromkeys(visit_findings))
    write_visit_findings(distinct, output_directory)
    outcomes = write_trial_pages(reports, distinct, output_directory, pixel_digests)
    write_summary(
        reports,
        output_directory / SUMMARY_FILENAME,
        lambda report: outcomes[report.id].build_summary_cells(),
    )
