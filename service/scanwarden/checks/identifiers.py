"""Finds identifiers that were left in the header of a trial's scan. It never quotes a value."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import date
from pathlib import Path

import nibabel

from scanwarden.analysis.context import ScanContext
from scanwarden.analysis.results import StageResult
from scanwarden.checks.definitions import IDENTIFIERS
from scanwarden.checks.identifier_values import (
    has_identifier,
    is_birth_date,
    is_contact_detail,
    is_person_name,
)
from scanwarden.errors import InputError
from scanwarden.imaging.bids import read_sidecar
from scanwarden.imaging.nifti import NiftiScan
from scanwarden.imaging.trial_attributes import is_placeholder
from scanwarden.imaging.volume_files import open_image

_NAME_KEYS = (
    *("PatientName", "OtherPatientNames", "PatientBirthName", "PatientMotherBirthName"),
    *("ResponsiblePerson", "ReferringPhysicianName", "PerformingPhysicianName", "OperatorsName"),
    *("RequestingPhysician", "PhysiciansOfRecord", "NameOfPhysiciansReadingStudy"),
)
_CONTACT_KEYS = ("PatientAddress", "PatientTelephoneNumbers", "PatientTelecomInformation")
_ID_KEYS = ("PatientID", "OtherPatientIDs", "AccessionNumber", "MedicalRecordLocator")
_VOLUME_FIELDS = ("descrip", "aux_file", "db_name", "intent_name")
_COMMENT_KEYS = ("PatientComments", "AdditionalPatientHistory", "StudyComments", "ImageComments")
_KEYWORDS = (
    *(*_NAME_KEYS, *_CONTACT_KEYS, *_ID_KEYS, *_COMMENT_KEYS, "PatientBirthDate", "StudyDate"),
    *("AcquisitionDateTime", "DeidentificationMethod", "LongitudinalTemporalInformationModified"),
)
_MAX_TEXT_LENGTH = 256
# This anonymizer invents realistic names, addresses and dates.
_INVENTING_METHOD = "dicognito"


def check_identifiers(context: ScanContext) -> StageResult:
    """Check a scan that has a subject or a site. A hospital's own scans have neither."""
    scan = context.scan
    if not (scan.labels.subject or scan.labels.site):
        return StageResult()
    if isinstance(scan, NiftiScan):
        texts = _read_volume_texts(Path(scan.path))
    elif scan.layout is None and scan.damaged:
        texts = None
    else:
        texts = {key: text for key in _KEYWORDS if (text := context.header.get_text(key))}
    if texts is None:
        return StageResult(checks={IDENTIFIERS: "it could not be read"})
    findings = []
    if keys := find_identifying_keys(texts, scan.labels.subject):
        message = (
            f"Its header seems to identify a person, in {', '.join(keys)}. "
            "Remove the identifiers, and send it again."
        )
        findings.append(IDENTIFIERS.create(message))
    return StageResult(findings=findings, checks={IDENTIFIERS: None})


def find_identifying_keys(texts: Mapping[str, str], subject: str | None) -> list[str]:
    """Return the keys of `texts`, by DICOM keyword or NIfTI field, that identify a person."""
    if _INVENTING_METHOD in texts.get("DeidentificationMethod", "").casefold():
        return []
    pseudonyms = {_strip_separators(text) for text in (subject, texts.get("PatientID")) if text}
    values = {key: text for key, text in texts.items() if not is_placeholder(text)}
    tests = (
        (_NAME_KEYS, lambda x: is_person_name(x) and _strip_separators(x) not in pseudonyms),
        (_CONTACT_KEYS, is_contact_detail),
        ((*_ID_KEYS, *_COMMENT_KEYS, *_VOLUME_FIELDS), has_identifier),
    )
    found = [key for keys, test in tests for key in keys if key in values and test(values[key])]
    birth = _parse_date(texts.get("PatientBirthDate"))
    acquired = _parse_date(texts.get("StudyDate") or texts.get("AcquisitionDateTime"))
    is_shifted = texts.get("LongitudinalTemporalInformationModified") == "MODIFIED"
    if is_birth_date(birth, acquired) and not is_shifted:
        found.append("PatientBirthDate")
    return found


def _read_volume_texts(path: Path) -> dict[str, str] | None:
    sidecar = read_sidecar(path)
    texts = {key: str(sidecar[key])[:_MAX_TEXT_LENGTH] for key in _KEYWORDS if sidecar.get(key)}
    try:
        with open_image(path) as image:
            fields = _VOLUME_FIELDS if isinstance(image, nibabel.AnalyzeImage) else ()
            raw = {field: image.header[field].item() for field in fields if field in image.header}
    except InputError:
        return texts or None
    return texts | {field: value.decode(errors="replace") for field, value in raw.items()}


def _strip_separators(text: str) -> str:
    return re.sub(r"[\W_]", "", text.casefold())


def _parse_date(text: str | None) -> date | None:
    with suppress(ValueError):
        return date.fromisoformat(re.sub(r"[.-]", "", text or "")[:8])
    return None
