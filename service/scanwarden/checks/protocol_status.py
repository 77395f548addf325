"""How a report counts in compliance statistics."""

from scanwarden.checks.definitions import DEVIATION
from scanwarden.schemas.report import CheckStatus, Report, Severity


def is_protocol_checked(report: Report) -> bool:
    """Return whether any parameter of `report` was compared with a rule."""
    is_skipped = any(c.name == DEVIATION.code for c in report.list_checks(CheckStatus.NOT_RUN))
    return bool(report.protocol and report.protocol.checked_against) and not is_skipped


def has_deviation(report: Report) -> bool:
    """Return whether `report` deviates, even from a proposal. A noted upgrade does not count."""
    return any(
        finding.severity is not Severity.INFO or finding.parameter != "software"
        for finding in report.findings
        if finding.code == DEVIATION.code
    )
