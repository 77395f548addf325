"""The text of alerts. It never includes header text, which may identify a patient."""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby

from scanwarden.analysis.protocol.parameters import PARAMETERS
from scanwarden.analysis.protocol.rules import AcquisitionProtocol
from scanwarden.checks.definitions import DEVIATION, MISMATCH, MISSING_SERIES
from scanwarden.checks.header_consistency import EXPECTATION_PREFIX
from scanwarden.pipeline.registry import CATALOG
from scanwarden.schemas.records import Record
from scanwarden.schemas.report import Finding, Report, Severity

_MAX_NOTICES = 20


class Notice(Record):
    """One finding, without patient identifiers."""

    subject: str
    link: str  # relative to the service's base URL
    severity: Severity
    text: str


class Alert(Record):
    """One message: the grouped notices of one scanner."""

    scanner: str | None
    notices: tuple[Notice, ...]
    scanner_name: str | None = None
    is_digest: bool = False

    @property
    def severity(self) -> Severity:
        """The highest severity among the notices. A digest only repeats them, so it is `info`."""
        if self.is_digest:
            return Severity.INFO
        return max((notice.severity for notice in self.notices), key=list(Severity).index)

    @property
    def title(self) -> str:
        """The subject line, with the severity, the finding count and the scanner."""
        count = f"{len(self.notices)} finding{'s' if len(self.notices) > 1 else ''}"
        name = self.scanner_name or self.scanner or "an unidentified scanner"
        return (
            f"scanwarden {self.severity}: {'weekly digest' if self.is_digest else count} on {name}"
        )

    def format_body(self, base_url: str) -> str:
        """Return the message text, most severe notices first, with links under `base_url`."""
        ranks = list(Severity)
        shown = sorted(self.notices, key=lambda n: -ranks.index(n.severity))[:_MAX_NOTICES]
        parts = [
            _format_paragraph(list(notices), base_url)
            for _, notices in groupby(shown, lambda n: n.link)
        ]
        if omitted_count := len(self.notices) - len(shown):
            parts.append(f"And {omitted_count} more: {base_url}/")
        return "\n\n".join(parts)


def format_safe_text(finding: Finding) -> str:
    """Return the text for `finding`, omitting its message if that may quote a header."""
    if _is_safe(finding):
        return f"{finding.code}: {finding.message}"
    suffix = f" in {finding.parameter}" if finding.parameter else ""
    return f"{finding.code}{suffix}. The report has the details."


def hide_learned_name(finding: Finding, report: Report) -> Finding:
    """Replace the name of a learned protocol, which is a series description, by its version."""
    if not (report.protocol and (version := report.versions.get("protocol_baseline"))):
        return finding
    name = report.protocol.checked_against[-1]
    message = re.sub(rf"(?<=[Pp]rotocol ){re.escape(name)}", version, finding.message)
    return finding.model_copy(update={"message": message})


def hide_learned_series(finding: Finding, configured: Iterable[AcquisitionProtocol]) -> Finding:
    """Name a missing series only if a `configured` protocol requires it: others quote headers."""
    endings = tuple(f"; protocol {protocol.name} requires one." for protocol in configured)
    if finding.code != MISSING_SERIES.code or finding.message.endswith(endings):
        return finding
    message = "The study lacks a series that its approved protocol requires."
    return finding.model_copy(update={"message": message})


def _is_safe(finding: Finding) -> bool:
    if finding.code == DEVIATION.code:
        parameter = PARAMETERS.get(finding.parameter or "")
        return parameter is not None and bool(parameter.number_count or parameter.choices)
    if finding.code == MISMATCH.code:
        return not (finding.parameter or "").startswith(EXPECTATION_PREFIX)
    return not CATALOG.get_finding(finding.code).quotes_input


def _format_paragraph(notices: Sequence[Notice], base_url: str) -> str:
    lines = (f"- [{notice.severity}] {notice.text}" for notice in notices)
    return "\n".join([f"{notices[0].subject}: {base_url}{notices[0].link}", *lines])
