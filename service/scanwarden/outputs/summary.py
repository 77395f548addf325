"""Reports as one CSV table."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from scanwarden.schemas.report import Report
from scanwarden.utils.sequences import DiskBackedList
from scanwarden.utils.tables import write_table


def write_summary(
    reports: Sequence[Report],
    path: Path,
    get_review_cells: Callable[[Report], Mapping[str, object]] = lambda report: {},
) -> None:
    """Write one CSV row per report to `path`, with a column for each measurement."""
    rows: DiskBackedList[dict[str, object]] = DiskBackedList()
    columns: dict[str, object] = {}
    for report in reports:
        rows.append(row := build_summary_row(report, **get_review_cells(report)))
        columns |= row
    write_table(path, list(columns), rows)


def build_summary_row(report: Report, **review_cells: object) -> dict[str, object]:
    """Return the CSV cells of `report` by column name: its id first, its measurements last."""
    source = report.source
    return {
        "id": report.id,
        "path": source.paths[0],
        "description": source.description,
        "study_uid": report.study_uid,
        "series_uids": " ".join(source.series_uids),
        "scanner": report.scanner.id,
        "route": report.route,
        "verdict": report.verdict,
        "findings": " ".join(finding.code for finding in report.findings),
        "reason": report.headline,
        "analyzer": report.analyzer,
        **dict(report.labels),
        **review_cells,
        **{name: measurement.value for name, measurement in report.measurements.items()},
    }
