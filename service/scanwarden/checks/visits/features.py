"""What is kept of a scan to compare it with others, without reading its files again."""

import re
import zlib
from datetime import date
from pathlib import Path
from typing import NamedTuple

from scanwarden.analysis.context import ScanContext
from scanwarden.analysis.results import StageResult
from scanwarden.analysis.scanner import read_scan_equipment, remove_placeholders
from scanwarden.checks.exam_protocols import is_localizer_name
from scanwarden.checks.visits.brain_pattern import compute_brain_pattern
from scanwarden.checks.visits.fingerprint import BASE64_CONFIG, Fingerprint, compute_fingerprint
from scanwarden.imaging.acquisition_setup import SIEMENS_COIL, read_private_text
from scanwarden.imaging.bids import read_sidecar
from scanwarden.imaging.completeness import is_localizer
from scanwarden.imaging.nifti import NiftiScan
from scanwarden.imaging.reading import read_acquisition_time
from scanwarden.schemas.records import Record, compute_digest
from scanwarden.schemas.report import Report, Route, Verdict

_PLACEHOLDER_ID = re.compile(r"anonymous|anonymi[sz]ed|anon|unknown|none|removed|na|0*")
_ELEMENT_LIST = re.compile(r"[A-Za-z]:.*|.*;.*")  # such as T:HEA;HEP


class ScanFeatures(Record):
    """The pixel fingerprint, brain pattern and header values that its report lacks."""

    model_config = BASE64_CONFIG

    fingerprint: Fingerprint | None = None
    pixel_digest: str | None = None  # a reviewer's decision is bound to it
    brain_pattern: bytes | None = None
    no_pattern_reason: str = "the brain was not measured"
    acquired_on: date | None = None
    is_localizer: bool = False
    # Digests of the patient ID, the scanner's serial number and its station name.
    patient_key: str | None = None
    serial_key: str | None = None
    station_key: str | None = None
    coil_name: str | None = None
    coil_elements: str | None = None


class AnalyzedScan(NamedTuple):
    """A scan's report before any comparison with other scans, and its features."""

    report: Report
    features: ScanFeatures


def extract_features(context: ScanContext, report: Report, result: StageResult) -> ScanFeatures:
    """Return the features of the scan in `context`, whose analysis gave `report` and `result`."""
    if report.verdict is Verdict.ERROR or not (report.analyzer or report.protocol):
        return ScanFeatures()
    header, equipment = context.header, read_scan_equipment(context.scan)
    known, serial = remove_placeholders(equipment), equipment.serial or ""
    series = context.require_series() if report.analyzer else None
    patient_id = header.get_text("PatientID")
    is_placeholder = _PLACEHOLDER_ID.fullmatch(normalize_name(patient_id))
    day = read_acquisition_time(header)[:10]
    coil_name, coil_elements = _read_coil(context)
    features = ScanFeatures(
        fingerprint=series and compute_fingerprint(series.pixels),
        pixel_digest=series and f"{zlib.crc32(series.pixels.ravel(order='K').data):08x}",
        acquired_on=date.fromisoformat(day) if day else None,
        is_localizer=_is_planning_scan(context, report),
        patient_key=None if is_placeholder else _compute_key(patient_id),
        # A number such as 12345 cannot identify a scanner, but it can differ from another.
        serial_key=_compute_key(serial if serial.strip("0").isdecimal() else known.serial),
        station_key=_compute_key(known.station),
        coil_name=coil_name,
        coil_elements=coil_elements,
    )
    if isinstance(brain := result.aligned_brain, str):
        return features.model_copy(update={"no_pattern_reason": brain})
    if brain is None or report.subject is None:
        return features
    return features.model_copy(update={"brain_pattern": compute_brain_pattern(brain)})


def normalize_name(text: object) -> str:
    """Return the case-folded letters and digits of `text`. Converters replace other characters."""
    return "".join(filter(str.isalnum, str(text or "").casefold()))


def _is_planning_scan(context: ScanContext, report: Report) -> bool:
    parameters = report.protocol.parameters if report.protocol else {}
    has_name = is_localizer_name(str(parameters.get("protocol_name", "")))
    is_flagged = context.stack is not None and is_localizer(context.stack)
    return is_flagged or (has_name and report.route is Route.NONE)


def _compute_key(text: str | None) -> str | None:
    return compute_digest(name) if (name := normalize_name(text).lstrip("0")) else None


def _read_coil(context: ScanContext) -> tuple[str | None, str | None]:
    """Return the coil's name and its active elements. Siemens DICOM often has only the latter."""
    name, elements = context.header.get_text("ReceiveCoilName"), None
    if name and _ELEMENT_LIST.fullmatch(name):
        name, elements = None, name
    if not isinstance(context.scan, NiftiScan):
        return name, read_private_text(context.header, SIEMENS_COIL) or elements
    sidecar = read_sidecar(Path(context.scan.path))
    text = str(sidecar.get("CoilString") or "")
    active = sidecar.get("ReceiveCoilActiveElements") or (_ELEMENT_LIST.fullmatch(text) and text)
    return name, str(active) if active else elements
