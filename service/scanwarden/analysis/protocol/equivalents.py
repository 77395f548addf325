"""The other forms that a parameter's value takes in DICOM or in its BIDS conversion."""

import math
import re
from collections.abc import Mapping
from typing import Any

from scanwarden.imaging.bids import matches_converted_text
from scanwarden.imaging.header import Header
from scanwarden.imaging.reading import normalize_vendor
from scanwarden.imaging.stack import Stack
from scanwarden.schemas.report import Setting

_CSA_COIL_NAME = re.compile(rb'sCoilElementID\.tCoilID\s*=\s*"+([^"\n]{1,64})"')
_APPENDED_IMAGE_TYPE = re.compile(r"\\(MAGNITUDE|PHASE|REAL|IMAGINARY)$")


def read_stack_equivalents(stack: Stack, header: Header) -> dict[str, Setting]:
    """Return the values that the conversion of `stack`, whose first image has `header`, states."""
    equivalents: dict[str, Setting] = {}
    for csa in header.get_private_values(0x0029, "SIEMENS CSA HEADER", 0x20)[:1]:
        if isinstance(csa, bytes) and (match := _CSA_COIL_NAME.search(csa)):
            equivalents["coil"] = match[1].decode("latin-1")
    # dcm2niix moves the isotropic volumes that a scanner computes to another file.
    encodings = [image.diffusion for image in max(stack.slices, key=lambda s: len(s.images)).images]
    if any(item and item.direction for item in encodings):
        computed = [item for item in encodings if item and item.b_value and not item.direction]
        equivalents["volumes"] = len(encodings) - len(computed)
    return equivalents


def read_volume_equivalents(header: Header, parameters: Mapping[str, Any]) -> dict[str, Setting]:
    """Return the second values of a volume file with the sidecar `header` and `parameters`."""
    equivalents: dict[str, Setting] = {}
    if coil_name := header.get_text("ReceiveCoilName"):
        equivalents["coil"] = coil_name
    if "MOSAIC" in header.get_codes("ImageType"):
        tiles_per_side = math.ceil(math.sqrt(parameters["slices"]))
        equivalents["image_size"] = tuple(tiles_per_side * n for n in parameters["image_size"])
    return equivalents


def matches_sidecar_text(key: str, pattern: str, text: str) -> bool:
    """Return whether `pattern`, written for DICOM, matches the `text` of `key` in a sidecar."""
    pairs = [(pattern, text)]
    if key == "Manufacturer":
        pairs.append((normalize_vendor(pattern), normalize_vendor(text)))
    elif key == "ImageType":
        pairs.append((pattern, _APPENDED_IMAGE_TYPE.sub("", text)))
    elif key == "InPlanePhaseEncodingDirection" and text == "COL":
        pairs.append((pattern, "COLUMN"))
    return any(matches_converted_text(*pair) for pair in pairs)
