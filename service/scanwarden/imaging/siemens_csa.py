"""Reads the private CSA headers of classic Siemens images."""

import warnings
from typing import Any, Literal

from scanwarden.imaging.header import Header

with warnings.catch_warnings(action="ignore", category=UserWarning):  # "highly experimental"
    from nibabel.nicom import csareader

_OFFSETS = {"image": 0x10, "series": 0x20}


def read_csa(header: Header, kind: Literal["image", "series"] = "image") -> dict[str, list[Any]]:
    """Return the values of each CSA field that has any. An absent or malformed header is empty."""
    try:
        (encoded,) = header.get_private_values(0x0029, "SIEMENS CSA HEADER", _OFFSETS[kind])
        tags = csareader.read(encoded)["tags"]
    except Exception:  # nibabel's errors for bad bytes share no base class
        return {}
    return {name: tag["items"] for name, tag in tags.items() if tag["items"]}
