"""A Key Object note that marks a series with an acquisition fault."""

from highdicom import ko
from pydicom.sr.coding import Code

from scanwarden.analysis.common_definitions import FAILED, LOSSY, UNREADABLE
from scanwarden.imaging.stack import Stack
from scanwarden.outputs.evidence import build_evidence, build_sop_attributes, encode_dataset
from scanwarden.schemas.report import Finding, Report

# Never 113001, Rejected for Quality Reasons, on which some archives hide the images.
_QUALITY_ISSUE = Code("113010", "DCM", "Quality Issue")


def select_noted_faults(report: Report) -> list[Finding]:
    """Return the acquisition faults in `report`, except those that only our copy may have."""
    excluded_codes = (UNREADABLE.code, LOSSY.code, FAILED.code)
    return [fault for fault in report.faults if fault.code not in excluded_codes]


def encode_kos(report: Report, stack: Stack) -> bytes:
    """Return a Key Object Selection document that marks `stack` with the faults in `report`."""
    evidence = build_evidence(stack)
    for dataset in evidence if stack.layout else ():
        # highdicom recognizes an image by these attributes.
        dataset.Rows = dataset.Columns = 1
    # A note that release 0.1.0 queued may have no other fault.
    description = " ".join(fault.message for fault in select_noted_faults(report) or report.faults)
    content = ko.KeyObjectSelection(_QUALITY_ISSUE, evidence, description=description)
    attributes = build_sop_attributes(report, "note", 93_000)
    return encode_dataset(ko.KeyObjectSelectionDocument(evidence, content, **attributes))
