"""The findings of the checks across visits."""

from typing import NamedTuple

from scanwarden.analysis.definitions import FindingDefinition
from scanwarden.schemas.report import Finding, Report

RESUBMITTED = FindingDefinition(
    "series.resubmitted",
    "In `screen`: an earlier scan has the same pixels. It is `info` unless the two name different "
    "subjects, visits, patient IDs or dates",
    check_label="Resubmitted images",
)
SCANNER_CHANGED = FindingDefinition(
    "visit.scanner_changed",
    "In `screen`: the scanner is not that of the subject's last visit",
    quotes_input=True,
    check_label="Same scanner as at the last visit",
)
COIL_CHANGED = FindingDefinition(
    "visit.coil_changed",
    "In `screen`: the receive coil is not that of the subject's last visit",
    quotes_input=True,
    check_label="Same coil as at the last visit",
)
PARAMETERS_CHANGED = FindingDefinition(
    "visit.parameters_changed",
    "In `screen`: an acquisition parameter differs from the subject's last visit",
    quotes_input=True,
    check_label="Same parameters as at the last visit",
)
DIFFERENT_PERSON = FindingDefinition(
    "visit.different_person",
    "In `screen`: the brain in a T1 scan matches none of the subject's earlier visits",
    quotes_input=True,
    check_label="Same person as at the last visit",
)
MISSING_VISIT = FindingDefinition(
    "visit.missing",
    "In `screen`, about a subject: a visit has not arrived. It is `info` if it may not be due yet",
    quotes_input=True,
)
VISIT_FINDINGS = (
    *(RESUBMITTED, SCANNER_CHANGED, COIL_CHANGED, PARAMETERS_CHANGED),
    *(DIFFERENT_PERSON, MISSING_VISIT),
)


class CheckOutcome(NamedTuple):
    """The findings of the check that raises `definition`, or the reason why it did not run."""

    definition: FindingDefinition
    findings: tuple[Finding, ...] = ()
    not_run_reason: str | None = None


def describe_visit(report: Report) -> str:
    """Return how a message refers to the visit of an earlier `report`."""
    return f"visit {report.visit}" if report.visit else "an earlier visit"
