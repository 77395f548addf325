"""Formats scans and findings for the terminal."""

from pathlib import Path

from scanwarden.schemas.report import Finding, Report
from scanwarden.schemas.trial import VisitFinding


def format_label(report: Report) -> str:
    """Return a short printable name for the scan of `report`."""
    source, path = report.source, Path(report.source.paths[0])
    series = " ".join(str(part) for part in (source.series_number, source.description) if part)
    label = f"{path.parent.name}: {series or path.name}" if source.series_uids else path.name
    if not source.series_uids and len(source.paths) > 1:
        label += f" and {len(source.paths) - 1} more"
    return "".join(filter(str.isprintable, label))


def format_finding(finding: Finding) -> str:
    """Return the code, severity and message of `finding`."""
    return f"{finding.code} ({finding.severity}): {finding.message}"


def format_visit_finding(item: VisitFinding) -> str:
    """Return the finding of `item`, after its site, subject and visit."""
    labels = {"Site": item.site, "Subject": item.subject, "Visit": item.visit}
    location = ", ".join(f"{name} {label}" for name, label in labels.items() if label)
    return "".join(filter(str.isprintable, f"{location}: {format_finding(item.finding)}"))
