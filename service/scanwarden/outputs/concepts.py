"""The DICOM concept codes for a report's content."""

from pydicom.sr.coding import Code

from scanwarden.pipeline.registry import CATALOG
from scanwarden.schemas.report import Finding, Report

SCHEME = "99SCANWARDEN"
DISCLAIMER = "Automatic quality control, for a person to review. Not a diagnosis."


def select_exportable_findings(report: Report) -> list[Finding]:
    """Return the findings that may be written to the patient's record."""
    return [f for f in report.findings if CATALOG.get_finding(f.code).is_exported_to_pacs]


def get_measurement_code(name: str) -> Code:
    """Return the concept code of the measurement `name`."""
    definition = CATALOG.get_measurement(name)
    return Code(*definition.sr_code) if definition.sr_code else build_code(name, definition.label)


def build_code(value: str, meaning: str | None = None) -> Code:
    """Return the code `value` in scanwarden's private coding scheme."""
    return Code(str(value), SCHEME, meaning or str(value))
