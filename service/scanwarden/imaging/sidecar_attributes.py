"""Converts the keys of a BIDS sidecar to DICOM attributes."""

import math
import re
from collections.abc import Mapping
from typing import Any

from pydicom import DataElement, Dataset
from pydicom.config import IGNORE

# By DICOM keyword: the sidecar's keys, in order of preference. dcm2niix writes those not in BIDS.
_TEXT_KEYS: dict[str, tuple[str, ...]] = {
    keyword: (keyword,)
    for keyword in (
        *("Modality", "Manufacturer", "StationName", "DeviceSerialNumber", "SoftwareVersions"),
        *("InstitutionName", "PatientPosition", "PatientSex", "MRAcquisitionType", "ImageType"),
        *("SeriesDescription", "ProtocolName", "ScanningSequence", "SequenceVariant"),
        *("ScanOptions", "ContrastBolusIngredient", "ParallelAcquisitionTechnique"),
        *("PatientAge", "StudyDescription"),
    )
} | {
    "ManufacturerModelName": ("ManufacturersModelName", "ManufacturerModelName"),
    "BodyPartExamined": ("BodyPartExamined", "BodyPart"),
    "SequenceName": ("SequenceName", "PulseSequenceName"),
    "ReceiveCoilName": ("ReceiveCoilName", "CoilString"),
    "ContrastBolusAgent": ("ContrastBolusAgent", "ContrastBolusIngredient"),
}
_NUMBER_KEYS: dict[str, tuple[str, ...]] = {
    keyword: (keyword,)
    for keyword in (
        *("MagneticFieldStrength", "ImagingFrequency", "FlipAngle", "EchoTime", "InversionTime"),
        *("SliceThickness", "SpacingBetweenSlices", "PixelBandwidth", "EchoTrainLength"),
        *("PercentSampling", "ParallelReductionFactorInPlane", "SeriesNumber"),
        *("PatientWeight", "PatientSize"),
    )
} | {
    "RepetitionTime": ("RepetitionTime", "RepetitionTimePreparation", "RepetitionTimeExcitation"),
    "ParallelReductionFactorOutOfPlane": (
        "ParallelReductionFactorOutOfPlane",
        "ParallelReductionOutOfPlane",
    ),
    "NumberOfAverages": ("NumberOfAverages",),
    "PercentPhaseFieldOfView": ("PercentPhaseFOV",),
    "NumberOfPhaseEncodingSteps": ("PhaseEncodingSteps",),
    "MRAcquisitionPhaseEncodingStepsInPlane": ("AcquisitionMatrixPE",),
    "MRAcquisitionFrequencyEncodingSteps": ("BaseResolution", "FrequencyEncodingSteps"),
}
# BIDS has these in seconds, and DICOM in milliseconds. A larger value is in the wrong unit.
_MAX_SECONDS = {"EchoTime": 2, "InversionTime": 20, "RepetitionTime": 100}
_ABSENT: tuple[object, ...] = (None, "", "n/a", [])
# Older dcm2niix joins values with underscores, which Dixon image types also contain.
_VALUE_SEPARATOR = re.compile(r"(?<!_IN)(?<!_OUT)(?<!_OPP)_")
_NO_CONTRAST = ("none", "no", "false")


def convert_sidecar(sidecar: Mapping[str, Any], axis_order: list[int]) -> Dataset:
    """Return the valid values of `sidecar`. `axis_order` is the column, row and slice axes."""
    dataset = Dataset()
    for keyword, keys in _TEXT_KEYS.items():
        if (value := _find_value(sidecar, keys)) is None:
            continue
        text = "\\".join(map(str, value)) if isinstance(value, list) else str(value)
        text = " ".join(text.split())
        if keyword in ("ScanningSequence", "SequenceVariant", "ImageType") and isinstance(
            value, str
        ):
            text = _VALUE_SEPARATOR.sub(r"\\", text)
        if not (keyword.startswith("Contrast") and text.lower() in _NO_CONTRAST):
            dataset.add(DataElement(keyword, "LO", text, validation_mode=IGNORE))
    for keyword, keys in _NUMBER_KEYS.items():
        if numbers := _parse_numbers(keyword, _find_value(sidecar, keys)):
            dataset.add(DataElement(keyword, "FD", numbers))
    if direction := _find_phase_direction(sidecar, axis_order):
        dataset.InPlanePhaseEncodingDirection = direction
    return dataset


def list_invalid_values(sidecar: Mapping[str, Any]) -> list[str]:
    """Return a sentence for each numeric key of `sidecar` that `convert_sidecar` omits."""
    return [
        f"{keyword} in its sidecar was ignored: it is not a number"
        + (f" of seconds up to {_MAX_SECONDS[keyword]}." if keyword in _MAX_SECONDS else ".")
        for keyword, keys in _NUMBER_KEYS.items()
        if (value := _find_value(sidecar, keys)) is not None and not _parse_numbers(keyword, value)
    ]


def _find_value(sidecar: Mapping[str, Any], keys: tuple[str, ...]) -> Any:
    return next((sidecar[key] for key in keys if sidecar.get(key) not in _ABSENT), None)


def _parse_numbers(keyword: str, value: Any) -> list[float]:
    try:
        numbers = [float(item) for item in (value if isinstance(value, list) else [value])]
    except TypeError, ValueError, OverflowError:
        return []
    if not all(map(math.isfinite, numbers)) or max(numbers) > _MAX_SECONDS.get(keyword, math.inf):
        return []
    return [round(1000 * x, 6) for x in numbers] if keyword in _MAX_SECONDS else numbers


def _find_phase_direction(sidecar: Mapping[str, Any], axis_order: list[int]) -> str | None:
    letter = str(_find_value(sidecar, ("PhaseEncodingDirection", "PhaseEncodingAxis")))[:1]
    if letter in ("i", "j", "k"):
        return ("ROW", "COL", None)[axis_order.index("ijk".index(letter))]
    # dcm2niix reorients 3D acquisitions, whose rows are then not those of the DICOM images.
    direction = sidecar.get("InPlanePhaseEncodingDirectionDICOM")
    is_reoriented = sidecar.get("MRAcquisitionType") == "3D" or axis_order[2] != 2
    return direction if direction in ("ROW", "COL") and not is_reoriented else None
