"""The measurements and findings of the checks."""

from scanwarden.analysis.definitions import (
    FindingDefinition,
    MeasurementDefinition,
    TrendDefinition,
)
from scanwarden.schemas.report import Severity

SIGNATURE_DISTANCE = MeasurementDefinition(
    "signature_distance", "Distance from the scanner's baseline", trend=TrendDefinition(0.3)
)
DUPLICATES = FindingDefinition(
    "series.duplicates",
    "Copies of images, or cine slices that were acquired again, were excluded",
    Severity.INFO,
)
NON_IMAGES = FindingDefinition(
    "series.non_images",
    "Objects without pixels were in the series, and were excluded",
    Severity.INFO,
)
DEVIATION = FindingDefinition(
    "protocol.deviation",
    "A parameter is outside its protocol. The protocol's rule sets the severity",
    quotes_input=True,
    check_label="Protocol",
)
UNCHECKED = FindingDefinition(
    "protocol.unchecked",
    "The header lacks a parameter that a protocol checks, or no variant covers the scan's vendor "
    "or site. A trial protocol sets the severity of the latter",
    Severity.INFO,
    check_label="Remaining protocol rules",
)
IDENTIFIERS = FindingDefinition(
    "input.identifiers",
    "The header of a scan with a subject or site seems to identify a person",
    is_exported_to_pacs=False,
    check_label="De-identification",
    is_exam_wide=True,
)
MISSING_SERIES = FindingDefinition(
    "study.missing_series",
    "In a study report: a required series is absent. The protocol sets the severity",
)
PATIENT_CONFLICT = FindingDefinition(
    "study.patient_conflict",
    "In a study report: another patient's images have the same Study Instance UID",
)
MISMATCH = FindingDefinition(
    "scanner.mismatch",
    "The scan is not from the scanner that its header names. It is `info` if the only evidence is "
    "the signature network or an unapproved baseline",
    quotes_input=True,
    check_label="Scanner identity",
)
DRIFT = FindingDefinition(
    "scanner.drift",
    "A measurement has shifted from the scanner's baseline. It is `info` until that is approved",
    check_label="Scanner drift",
)
PREDICTED = FindingDefinition(
    "scanner.predicted",
    "The pixels suggest a vendor or field strength that the header lacks",
    Severity.INFO,
)
SOFTWARE_CHANGE = FindingDefinition(
    "scanner.software",
    "The scanner's software version has changed",
    Severity.INFO,
    quotes_input=True,
)
OVERDUE = FindingDefinition(
    "phantom.overdue",
    "In an alert only: the scanner's last ACR phantom scan is older than "
    "`alerts.phantom_overdue_days`",
)
CHECK_FINDINGS = (
    IDENTIFIERS,
    OVERDUE,
    *(DUPLICATES, NON_IMAGES, DEVIATION, UNCHECKED, MISSING_SERIES, PATIENT_CONFLICT),
    *(MISMATCH, DRIFT, PREDICTED, SOFTWARE_CHANGE),
)
