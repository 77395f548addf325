"""The results of the scanner's prescan, from the header."""

import re

from scanwarden.analysis.measurements import Values
from scanwarden.imaging.header import Header
from scanwarden.imaging.reading import read_frequency_mhz

_ABSENT = "the header does not give it"
# The text protocol of Siemens syngo MR A to E, and of XA.
_SIEMENS_PROTOCOLS = ((0x0029, "SIEMENS CSA HEADER", 0x20), (0x0021, "SIEMENS MR SDS 01", 0x19))
_REFERENCE_AMPLITUDE = re.compile(r"\[0\]\.flReferenceAmplitude\s*=\s*(\d{1,4}(\.\d+)?)")


def read_calibration(header: Header) -> Values:
    """Return the centre frequency, and GE's transmit gain or Siemens' reference voltage."""
    mhz = read_frequency_mhz(header)
    values: Values = {"centre_frequency": round(1e6 * mhz) if mhz else _ABSENT}
    for address in _SIEMENS_PROTOCOLS:
        if match := _REFERENCE_AMPLITUDE.search(header.get_private_text(*address) or ""):
            return values | {"transmit_voltage": float(match[1])}
    # GE's TG counts tenths of a decibel.
    gain = header.get_private_number(0x0019, "GEMS_ACQU_01", 0x94)
    return values | {"transmit_gain": gain / 10 if gain else _ABSENT}
