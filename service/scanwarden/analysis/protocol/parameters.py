"""Defines the acquisition parameters, and reads those of a header in a vendor-independent form."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from scanwarden.imaging.acquisition_setup import SIEMENS_COIL, read_coil, read_private_text
from scanwarden.imaging.header import Header
from scanwarden.imaging.instance import Equipment
from scanwarden.schemas.report import Route, Setting

ORIENTATIONS = ("sagittal", "coronal", "axial")
AXES = ("RL", "AP", "FH")  # the positive directions of DICOM's patient axes
_PHASE_DIRECTIONS = {"ROW": "ROW", "COL": "COL", "COLUMN": "COL"}
# Private tags as (group, creator, offset). Siemens has one before XA and one since.
_SIEMENS_PAT = ((0x0051, "SIEMENS MR HEADER", 0x11), (0x0021, "SIEMENS MR SDS 01", 0x09))
_GE_ASSET = (0x0043, "GEMS_PARM_01", 0x83)
_PHILIPS_ENHANCED = (0x2005, "Philips MR Imaging DD 005", 0x0F)
_PHILIPS_PREPULSE = (0x2001, "Philips Imaging DD 001", 0x1B)

# By key in `PARAMETERS`: a value, or None if it is unknown.
OptionalSettings = dict[str, Setting | None]


class Parameter(NamedTuple):
    """The label, type and unit of an acquisition parameter."""

    label: str
    number_count: int | None = 1  # 0 for text, None if it varies
    unit: str = ""
    choices: Sequence[str] = ()
    is_set: bool = False  # its numbers are listed in ascending order


PARAMETERS = {
    "protocol_name": Parameter("Protocol name", 0),
    "route": Parameter("Route", 0, choices=tuple(Route)),
    "vendor": Parameter("Vendor", 0),
    "model": Parameter("Model", 0),
    "field_t": Parameter("Field strength", unit="T"),
    "software": Parameter("Software version", 0),
    "coil": Parameter("Coil", 0),
    "tr_ms": Parameter("Repetition time", unit="ms"),
    "te_ms": Parameter("Echo time", unit="ms"),
    "ti_ms": Parameter("Inversion time", unit="ms"),
    "flip_deg": Parameter("Flip angle", unit="degrees"),
    "bandwidth_hz": Parameter("Pixel bandwidth", unit="Hz"),
    "voxel_mm": Parameter("Voxel size", 3, "mm"),
    "slice_spacing_mm": Parameter("Slice spacing", unit="mm"),
    "slices": Parameter("Number of slices"),
    "matrix": Parameter("Acquisition matrix", 2),
    "image_size": Parameter("Image matrix", 2),
    "orientation": Parameter("Orientation", 0, choices=(*ORIENTATIONS, "oblique")),
    "phase_direction": Parameter("Phase direction", 0, choices=("ROW", "COL")),
    "phase_axis": Parameter("Phase axis", 0, choices=("RL", "AP", "HF")),
    "phase_polarity": Parameter(
        "Phase-encoding polarity", 0, choices=(*AXES, *(axis[::-1] for axis in AXES))
    ),
    "acceleration": Parameter("Acceleration"),
    "cine_phases": Parameter("Number of cine phases"),
    "volumes": Parameter("Number of volumes"),
    "b_values": Parameter("Set of b-values", None, "s/mm2", is_set=True),
    "directions": Parameter("Number of diffusion directions"),
}
# The labels of a scan that may select a protocol or a variant. They are not checked.
LABEL_PARAMETERS = {"site": Parameter("Site", 0), "visit": Parameter("Visit", 0)}


def read_header_parameters(header: Header, equipment: Equipment) -> OptionalSettings:
    """Return the parameters that do not depend on the geometry or on the number of images."""
    # On GE scanners, ProtocolName names the whole exam.
    keywords = ("ProtocolName", "SeriesDescription")[:: -1 if equipment.vendor == "GE" else 1]
    direction = "".join(header.get_codes("InPlanePhaseEncodingDirection"))
    inversion_time = header.get_positive_number("InversionTime")
    return {
        "protocol_name": header.get_text(keywords[0]) or header.get_text(keywords[1]),
        "vendor": equipment.vendor,
        "model": equipment.model,
        "field_t": equipment.field_t,
        "software": header.get_text("SoftwareVersions"),
        "coil": read_coil(header),
        "tr_ms": header.get_positive_number("RepetitionTime"),
        "te_ms": header.get_positive_number("EchoTime"),
        "ti_ms": inversion_time or header.get_private_number(*_PHILIPS_PREPULSE),
        "flip_deg": header.get_positive_number("FlipAngle"),
        "bandwidth_hz": header.get_positive_number("PixelBandwidth"),
        "slice_spacing_mm": header.get_positive_number("SpacingBetweenSlices"),
        "matrix": _read_matrix(header),
        "phase_direction": _PHASE_DIRECTIONS.get(direction),
        "acceleration": _read_acceleration(header),
    }


def _read_matrix(header: Header) -> tuple[float, ...] | None:
    """Return the acquisition matrix as (frequency, phase)."""
    classic = header.get_numbers("AcquisitionMatrix")
    if len(classic) == 4 and any(classic):
        return max(classic[:2]), max(classic[2:])
    frequency = header.get_positive_number("MRAcquisitionFrequencyEncodingSteps")
    phase = header.get_positive_number("MRAcquisitionPhaseEncodingStepsInPlane")
    return (frequency, phase) if frequency and phase else None


def _read_acceleration(header: Header) -> float | None:
    """Return the parallel imaging factor: in-plane times through-plane."""
    for source in (header, header.get_private_item(*_PHILIPS_ENHANCED)):
        if in_plane := source.get_positive_number("ParallelReductionFactorInPlane"):
            return in_plane * (source.get_positive_number("ParallelReductionFactorOutOfPlane") or 1)
        if source.get_codes("ParallelAcquisition") == ("NO",):
            return 1
    if (fractions := header.get_private_numbers(*_GE_ASSET)) and min(fractions) > 0.01:
        return round(1 / math.prod(fractions[:2]), 2)
    if match := re.search(r"\bp(\d\d?)", read_private_text(header, _SIEMENS_PAT) or ""):
        return int(match[1])
    # Siemens omits the tag if acceleration is off. The coil tag shows that private tags are intact.
    return 1 if read_private_text(header, SIEMENS_COIL) else None
