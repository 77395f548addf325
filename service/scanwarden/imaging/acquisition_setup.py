"""Reads the coil and the phase-encoding polarity, and detects a change within a series."""

from collections.abc import Sequence

from scanwarden.imaging.header import Header
from scanwarden.schemas.records import compute_digest

# Private tags as (group, creator, offset). Siemens has one before XA and one since.
SIEMENS_COIL = ((0x0051, "SIEMENS MR HEADER", 0x0F), (0x0021, "SIEMENS MR SDI 02", 0x4F))
UIH_PHASE_LABEL = (0x0065, "Image Private Header", 0x05)
_UIH_COIL = (0x0065, "Image Private Header", 0x03)
_CSA_POLARITY = b"PhaseEncodingDirectionPositive\0"
_CSA_VALUE_OFFSET = 100  # the headers of a CSA field and of its first item
_SIGNS: dict[object, int] = {b"1": 1, b"0": -1, 1: 1, 0: -1}
_GE_SIGNS = {"LINEAR": -1, "REVERSE_LINEAR": 1}
# The inversion time varies by design, and the echo time and the plane separate stacks.
_SETUP_KEYWORDS = (
    *("RepetitionTime", "FlipAngle", "PixelBandwidth", "SliceThickness", "AcquisitionMatrix"),
    *("InPlanePhaseEncodingDirection", "ParallelReductionFactorInPlane"),
)


def compute_setup_key(header: Header) -> str | None:
    """Return a key that differs between frames whose protocol parameters differ."""
    values = [header.get_values(keyword) for keyword in _SETUP_KEYWORDS]
    settings = [read_coil(header), *(str(value) for group in values for value in group[:4])]
    if "EP" in header.get_codes("ScanningSequence") or header.get_text("EchoPlanarPulseSequence"):
        settings += [str(read_phase_sign(header)), header.get_private_text(*UIH_PHASE_LABEL)]
    return compute_digest(settings)[:8] if any(settings) else None


def read_coil(header: Header) -> str | None:
    """Return the name of the receive coil, or else its active elements."""
    name = header.get_text("ReceiveCoilName")
    return name or read_private_text(header, (*SIEMENS_COIL, _UIH_COIL))


def read_phase_sign(header: Header) -> int | None:
    """Return 1 if phase encoding follows the rising pixel index, and -1 if it opposes it."""
    if (header.get_text("Manufacturer") or "").upper().startswith("GE"):
        return _GE_SIGNS.get(header.get_text("RectilinearPhaseEncodeReordering") or "")
    # Parsing the whole CSA header would double the time to read an image.
    for csa in header.get_private_values(0x0029, "SIEMENS CSA HEADER", 0x10)[:1]:
        if isinstance(csa, bytes) and (start := csa.find(_CSA_POLARITY)) >= 0:
            return _SIGNS.get(csa[start + _CSA_VALUE_OFFSET :][:1])
    return _SIGNS.get(header.get_private_number(0x0021, "SIEMENS MR SDI 02", 0x1C))


def read_private_text(header: Header, tags: Sequence[tuple[int, str, int]]) -> str | None:
    """Return the text of the first of the private `tags` that has any."""
    return next(filter(None, (header.get_private_text(*tag) for tag in tags)), None)
