"""Reads the b-value and gradient direction of a frame, in each vendor's encoding."""

import math
import re
from collections.abc import Callable, Sequence

from pydicom import Dataset
from pydicom.datadict import add_private_dict_entries

from scanwarden.imaging.header import Header
from scanwarden.imaging.instance import DiffusionEncoding
from scanwarden.imaging.siemens_csa import read_csa

# A b-value, and a gradient vector that may be empty or zero.
_Weighting = tuple[float | None, Sequence[float]]

MAX_B_VALUE = 100_000  # Philips writes 1.7e38 for "not applicable"
_SIEMENS = (0x0019, "SIEMENS MR HEADER")
_GE_ACQUISITION = (0x0019, "GEMS_ACQU_01")
_UIH = (0x0065, "Image Private Header")
_GE_B_VALUE_TAG, _GE_B_VALUE_OFFSET, _GE_B_VALUE_STEP = 0x00431039, 10**9, 5
# A gradient vector of a length between these scales the b-value, as in dcm2niix.
_MIN_LENGTH, _MIN_UNIT_LENGTH = 0.03, 0.97
_SIEMENS_SEQUENCE_NAME = re.compile(r"(?:ep|re)_b(\d+)")
_CANON_COMMENT = re.compile(r"b=(\d+)\(%s,%s,%s\)" % ((r" *([-+]?\d*\.?\d+)",) * 3))

# pydicom restores a private VR that was lost in transfer from its dictionary, which lacks these.
add_private_dict_entries(
    _UIH[1],
    {0x00651009: ("FD", "1", "B Value", ""), 0x00651037: ("FD", "3", "Gradient Orientation", "")},
)


def read_diffusion_encoding(header: Header) -> DiffusionEncoding | None:
    """Return the diffusion weighting that `header` states, if any.

    The axes of the direction are the vendor's, so only angles within a series have a meaning.
    """
    b_value, vector = header.get_number("DiffusionBValue"), _read_standard_vector(header)
    if b_value is not None or _may_be_diffusion(header):
        vendor = re.split(r"[ _]", (header.get_text("Manufacturer") or "").upper())[0]
        if read_weighting := _VENDOR_READERS.get(vendor):
            b_value, vector = read_weighting(header, b_value, vector)
    if b_value is None or not 0 <= b_value <= MAX_B_VALUE:
        return None
    is_isotropic = header.get_codes("DiffusionDirectionality") == ("ISOTROPIC",)
    return create_encoding(b_value, () if is_isotropic else vector)


def create_encoding(b_value: float, vector: Sequence[float]) -> DiffusionEncoding:
    """Return an encoding along `vector`, or without a direction if it or `b_value` is zero."""
    length = math.hypot(*vector)
    if not (b_value and len(vector) == 3 and _MIN_LENGTH < length < math.inf):
        return DiffusionEncoding(b_value=b_value, direction=None)
    x, y, z = (round(component / length, 5) for component in vector)
    return DiffusionEncoding(b_value=b_value, direction=(x, y, z))


def read_stated_direction_count(header: Header) -> int | None:
    """Return the number of tensor directions that a GE header says were planned."""
    count = header.get_private_number(*_GE_ACQUISITION, 0xE0)
    return int(count) if count and count >= 1 else None


def _may_be_diffusion(header: Header) -> bool:
    """Spare other images the look-ups of private attributes."""
    is_labelled = "DIFFUSION" in header.get_codes("ImageType")
    return is_labelled or not {"EP", "SE"}.isdisjoint(header.get_codes("ScanningSequence"))


def _read_standard_vector(header: Header) -> Sequence[float]:
    for item in header.get_values("DiffusionGradientDirectionSequence")[:1]:
        header = Header(item) if isinstance(item, Dataset) else header
    return header.get_numbers("DiffusionGradientOrientation")


def _read_siemens(header: Header, b_value: float | None, vector: Sequence[float]) -> _Weighting:
    if b_value is not None:
        return b_value, vector
    if (b_value := header.get_private_number(*_SIEMENS, 0x0C)) is not None:
        return b_value, header.get_private_numbers(*_SIEMENS, 0x0E)
    csa = read_csa(header) if "DIFFUSION" in header.get_codes("ImageType") else {}
    numbers = [*csa.get("B_value", [])[:1], *csa.get("DiffusionGradientDirection", [])]
    if "B_value" in csa and all(isinstance(number, int | float) for number in numbers):
        return numbers[0], numbers[1:]
    # Only the sequence name, such as *ep_b1000#3, survives the removal of private attributes.
    match = _SIEMENS_SEQUENCE_NAME.search(header.get_text("SequenceName") or "")
    return (float(match[1]) if match else None), vector


def _read_ge(header: Header, b_value: float | None, vector: Sequence[float]) -> _Weighting:
    # Other sequences use the same private attributes for other purposes.
    sequence = header.get_codes("ScanningSequence")
    if b_value is None and "EP" in sequence and "GR" not in sequence:
        stored = header.get_private_number(0x0043, "GEMS_PARM_01", 0x39)
        stored = _read_ge_b_value_without_creator(header) if stored is None else stored
        b_value = None if stored is None or stored < 0 else stored % _GE_B_VALUE_OFFSET
    if not b_value or vector:
        return b_value, vector
    vector = _read_components(header, _GE_ACQUISITION, 0xBB)
    if vector and not any(vector) and read_stated_direction_count(header):
        return 0, vector  # a zero row of the tensor table, under the series' nominal b-value
    return _scale_b_value(b_value, vector), vector


def _read_ge_b_value_without_creator(header: Header) -> float | None:
    """De-identification in TCIA keeps the attribute, and removes its private creator and VR."""
    match = re.match(rb" *(\d{1,10})\\", header.get_bytes(_GE_B_VALUE_TAG))
    return float(match[1]) if match else None


def _scale_b_value(b_value: float, vector: Sequence[float]) -> float:
    """A multi-shell GE series states its highest b-value, and shortens the other vectors."""
    if not _MIN_LENGTH < (length := math.hypot(*vector)) < _MIN_UNIT_LENGTH:
        return b_value
    steps = min(b_value, MAX_B_VALUE) * length**2 / _GE_B_VALUE_STEP
    return _GE_B_VALUE_STEP * max(math.floor(steps + 0.5), 1)


def _read_philips(header: Header, b_value: float | None, vector: Sequence[float]) -> _Weighting:
    if b_value is None:
        b_value = header.get_private_number(0x2001, "Philips Imaging DD 001", 0x03)
    if b_value and not vector:
        vector = _read_components(header, (0x2005, "Philips MR Imaging DD 001"), 0xB0)
    return b_value, vector


def _read_canon(header: Header, b_value: float | None, vector: Sequence[float]) -> _Weighting:
    if not vector and (match := _CANON_COMMENT.search(header.get_text("ImageComments") or "")):
        stated, *vector = map(float, match.groups())
        b_value = stated if b_value is None else b_value
    return b_value, vector


def _read_uih(header: Header, b_value: float | None, vector: Sequence[float]) -> _Weighting:
    actual = header.get_private_number(*_UIH, 0x09)
    return b_value if actual is None else actual, vector or header.get_private_numbers(*_UIH, 0x37)


def _read_components(header: Header, block: tuple[int, str], offset: int) -> list[float]:
    """Return the three private numbers from `offset`, or none unless all are present."""
    numbers = [header.get_private_number(*block, offset + axis) for axis in range(3)]
    return [] if None in numbers else [number or 0.0 for number in numbers]


_VENDOR_READERS: dict[str, Callable[[Header, float | None, Sequence[float]], _Weighting]] = {
    "SIEMENS": _read_siemens,
    "PHILIPS": _read_philips,
    **dict.fromkeys(("GE", "GEMS"), _read_ge),
    **dict.fromkeys(("CANON", "TOSHIBA"), _read_canon),
    **dict.fromkeys(("UIH", "UNITED"), _read_uih),
}
