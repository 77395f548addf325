"""Keeps the symptoms of a named fault from being reported as faults of their own."""

from collections.abc import Sequence
from dataclasses import replace

from scanwarden.analysis.results import StageResult
from scanwarden.pipeline.registry import CATALOG
from scanwarden.schemas.report import Finding, Severity


def find_explained_codes(findings: Sequence[Finding]) -> dict[str, str]:
    """Return the code of the fault in `findings` that explains each other code."""
    return {
        code: finding.code
        for finding in findings
        if finding.severity is not Severity.INFO
        for code in CATALOG.get_finding(finding.code).explains
    }


def demote_explained_findings(result: StageResult) -> StageResult:
    """Lower to `info` each finding of `result` that another one explains."""
    causes = find_explained_codes(result.findings)

    def demote_finding(finding: Finding) -> Finding:
        if finding.code not in causes or finding.severity is Severity.INFO:
            return finding
        message = f"Probably an effect of {causes[finding.code]}: {finding.message}"
        return finding.model_copy(update={"severity": Severity.INFO, "message": message})

    return replace(result, findings=list(map(demote_finding, result.findings)))
