"""Source references, sanitized patient attributes and deterministic UIDs for DICOM outputs."""

import re
from datetime import date
from io import BytesIO
from pathlib import Path
from typing import Any

import highdicom
from pydicom import Dataset, dcmread
from pydicom.uid import UID, ExplicitVRLittleEndian
from pydicom.valuerep import TM

from scanwarden.errors import InputError, SourceMissingError
from scanwarden.imaging.files import read_header
from scanwarden.imaging.header import CHINESE_ESCAPE, Header
from scanwarden.imaging.reading import OUTPUT_MANUFACTURER
from scanwarden.imaging.stack import Member, Stack
from scanwarden.schemas.records import compute_digest
from scanwarden.schemas.report import Report
from scanwarden.version import __version__

_IDENTIFIERS = (
    *("PatientName", "PatientID", "IssuerOfPatientID", "PatientBirthDate"),
    *("AccessionNumber", "StudyID", "ReferringPhysicianName"),
)
_EXPIRY_METHOD = "scanwarden expiry"
_TEXT_LENGTHS = {
    "PatientID": 64,
    "IssuerOfPatientID": 64,
    "AccessionNumber": 16,
    "StudyID": 16,
    "StudyDescription": 64,
}
# Leading zeros are invalid but in real use, and outputs must reuse the source study's UID.
_UID = re.compile(r"[0-9]+(\.[0-9]+)+")


def is_uid(text: str | None) -> bool:
    """Return whether `text` has the syntax of a UID, allowing leading zeros."""
    return text is not None and len(text) <= 64 and _UID.fullmatch(text) is not None


def read_source_header(stack: Stack) -> Header:
    """Return the first member's header. Raises if it is gone, since outputs need its patient."""
    header = read_header(stack.root / stack.members[0].path)
    if header.get_text("StudyInstanceUID") != stack.study_uid:
        raise SourceMissingError("the source image can no longer be read")
    return header


def build_evidence(stack: Stack) -> list[Dataset]:
    """Return a reference to each member of `stack`. The first includes the patient and study."""
    member_uids = (uid for m in stack.members for uid in (m.uid, m.sop_class, m.series_uid))
    if not all(map(is_uid, (stack.study_uid, *member_uids))):
        raise InputError("the source has a missing or invalid UID")
    sop_class = UID(str(stack.members[0].sop_class))
    if sop_class.type != "SOP Class" or sop_class.is_retired:
        raise InputError("the source is of a private or retired class")
    evidence = [build_reference(member, str(stack.study_uid)) for member in stack.members]
    add_patient_and_study(evidence[0], read_source_header(stack))
    return evidence


def derive_uid(*parts: str) -> highdicom.UID:
    """Return a UID derived from `parts`, so that encoding an object again creates no duplicate."""
    return highdicom.UID(f"2.25.{int(compute_digest('scanwarden', *parts), 16)}")


def build_sop_attributes(
    report: Report, kind: str, first_series: int, number: int = 1
) -> dict[str, Any]:
    """Return the highdicom keyword arguments that identify one DICOM output of `report`."""
    content = report.model_dump_json(
        exclude={"created_at", "status", "files", "analyzer", "checks", "subject", "visit", "site"}
    )
    series_number = first_series + (report.source.series_number or 0) % 1000
    return derive_sop_attributes(
        content, kind, series_number, f"scanwarden {kind}: {report.verdict}", number
    )


def derive_sop_attributes(
    content: str, kind: str, series_number: int, description: str, number: int = 1
) -> dict[str, Any]:
    """Return the highdicom keyword arguments of an output whose UIDs derive from `content`."""
    return {
        "series_instance_uid": derive_uid("series", kind, content),
        "series_number": series_number,
        "series_description": description,
        "sop_instance_uid": derive_uid("instance", kind, str(number), content),
        "instance_number": number,
        "manufacturer": OUTPUT_MANUFACTURER,
        "software_versions": __version__,
        "specific_character_set": "ISO_IR 192",
        "transfer_syntax_uid": ExplicitVRLittleEndian,
    }


def encode_dataset(dataset: Dataset) -> bytes:
    """Return `dataset` encoded as a DICOM file."""
    dataset.save_as(encoded := BytesIO(), enforce_file_format=True)
    return encoded.getvalue()


def remove_identifiers(path: Path) -> bytes:
    """Return the DICOM output at `path` with its patient identifiers emptied."""
    dataset = dcmread(path)
    for keyword in _IDENTIFIERS:
        if keyword in dataset:
            dataset[keyword].clear()
    dataset.PatientIdentityRemoved, dataset.DeidentificationMethod = "YES", _EXPIRY_METHOD
    return encode_dataset(dataset)


def has_expired_identifiers(dataset: Dataset) -> bool:
    """Return whether `dataset` is from `remove_identifiers`, and so must not be sent to a PACS."""
    return bool(dataset.get("DeidentificationMethod") == _EXPIRY_METHOD)


def build_reference(member: Member, study_uid: str) -> Dataset:
    """Return a dataset with the study, series, class and instance UIDs of `member`."""
    dataset = Dataset()
    dataset.StudyInstanceUID = study_uid
    dataset.SeriesInstanceUID = member.series_uid
    dataset.SOPClassUID = member.sop_class
    dataset.SOPInstanceUID = member.uid
    return dataset


def add_patient_and_study(dataset: Dataset, source: Header) -> None:
    """Copy the attributes that highdicom needs from `source`, leaving invalid ones empty."""
    for keyword, length in _TEXT_LENGTHS.items():
        setattr(dataset, keyword, _get_first_text(source, keyword)[:length])
    for keyword in ("PatientName", "ReferringPhysicianName"):
        setattr(dataset, keyword, _get_first_text(source, keyword))
    for keyword in ("PatientBirthDate", "StudyDate"):
        setattr(dataset, keyword, _sanitize_date(_get_first_text(source, keyword)))
    dataset.StudyTime = _sanitize_time(_get_first_text(source, "StudyTime"))
    sex = _get_first_text(source, "PatientSex").upper()
    dataset.PatientSex = sex if sex in ("M", "F", "O") else ""


def _get_first_text(source: Header, keyword: str) -> str:
    text = str(next(iter(source.get_values(keyword)), "")).replace(CHINESE_ESCAPE, "")
    return re.sub(r"[\x00-\x1f]", "", text).strip()


def _sanitize_date(text: str) -> str | None:
    try:
        parsed = date.fromisoformat(text.replace(".", ""))
    except ValueError:
        return None
    return parsed.strftime("%Y%m%d") if 1000 <= parsed.year < 3000 else None


def _sanitize_time(text: str) -> str | None:
    try:
        return str(TM(text.replace(":", ""))) if text else None
    except ValueError:
        return None
