"""Finds evidence of lossy compression in an object's encoding and in its history."""

import re

from pydicom import Dataset, uid

from scanwarden.imaging.header import Header

_LOSSY_DERIVATION = re.compile(
    r"(?<!non-)(?<!non )(?<!not )(?<!no )\blossy|irreversible|near.?lossless|jpeg baseline"
    r"|point transform [1-9]",
    re.IGNORECASE,
)
_LOSSY_DERIVATION_CODE = "113040"  # (113040, DCM, "Lossy Compression")
_DCT_METHOD = "ISO_10918_1"
# Some lossless encoders state their ratio too, which stays below this for an MR image.
_MAX_LOSSLESS_RATIO = 5
_JPEG_START, _JPEG_2000_START = b"\xff\xd8\xff", b"\xff\x4f\xff\x51"
_START_OF_SCAN, _CODING_STYLE = b"\xff\xda", b"\xff\x52"
_WAVELET_OFFSET = 9  # in the coding style segment; 0 is the irreversible 9-7 wavelet
_ALWAYS_LOSSY_SYNTAXES = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, *uid.MPEGTransferSyntaxes)


def find_lossy_evidence(header: Header, syntax: str, pixel_prefix: bytes) -> str | None:
    """Return a clause that says how lossy compression is evident, or None if it is not.

    `pixel_prefix` is the start of the encoded pixel data.
    """
    if syntax in _ALWAYS_LOSSY_SYNTAXES or _is_lossy_codestream(syntax, pixel_prefix):
        return f"the encoding is lossy ({uid.UID(syntax).name})"
    return header.compute_cached(_find_lossy_history)


def _find_lossy_history(header: Header) -> str | None:
    flag = header.get_number("LossyImageCompression")
    if flag == 1:
        return "LossyImageCompression is 01"
    ratio = max(header.get_numbers("LossyImageCompressionRatio"), default=0)
    if ratio > (1 if flag is None else _MAX_LOSSLESS_RATIO):
        return f"LossyImageCompressionRatio is {ratio:.3g}"
    methods = header.get_codes("LossyImageCompressionMethod")
    if _DCT_METHOD in methods or (methods and flag is None):
        return "LossyImageCompressionMethod is set"
    if any(_LOSSY_DERIVATION.search(str(x)) for x in header.get_values("DerivationDescription")):
        return "DerivationDescription records it"
    items = (x for x in header.get_values("DerivationCodeSequence") if isinstance(x, Dataset))
    if any(Header(item).get_text("CodeValue") == _LOSSY_DERIVATION_CODE for item in items):
        return "DerivationCodeSequence records it"
    return None


def _is_lossy_codestream(syntax: str, prefix: bytes) -> bool:
    if syntax in uid.JPEG2000TransferSyntaxes:
        style = _find_segment(prefix, _JPEG_2000_START, _CODING_STYLE)
        return len(style) > _WAVELET_OFFSET and style[_WAVELET_OFFSET] == 0
    if syntax not in (*uid.JPEGTransferSyntaxes, *uid.JPEGLSTransferSyntaxes):
        return False
    if len(scan := _find_segment(prefix, _JPEG_START, _START_OF_SCAN)) < 3:
        return syntax == uid.JPEGLSNearLossless
    # A scan header ends with JPEG-LS's error bound NEAR, one other byte, and the point transform.
    return bool(scan[-1] & 0x0F or (syntax in uid.JPEGLSTransferSyntaxes and scan[-3]))


def _find_segment(data: bytes, start: bytes, marker: bytes) -> bytes:
    """Return the first `marker` segment of the codestream that begins with `start`, or b""."""
    offset = data.find(start) + 2
    while offset > 1 and data[offset : offset + 1] == b"\xff":
        end = offset + 2 + int.from_bytes(data[offset + 2 : offset + 4])
        if data.startswith(marker, offset):
            return data[offset + 4 : end] if end <= len(data) else b""
        offset = end
    return b""
