"""Recognizes a diffusion series by its header, its tables or its name."""

import re
from pathlib import Path

from scanwarden.analysis.context import ScanContext
from scanwarden.analysis.routing import explain_non_acquisition
from scanwarden.imaging.diffusion_scheme import is_weighted
from scanwarden.imaging.diffusion_tables import find_table_paths
from scanwarden.imaging.header import Header
from scanwarden.imaging.nifti import NiftiScan, get_bids_suffix
from scanwarden.imaging.stack import Stack, is_mr_image

MIN_IMAGE_SIZE = 32
_SUFFIX = re.compile(r"dwi|dti|trace|b\d+")
_NAME = re.compile(r"(?<![a-z])(dwi|dti|dki|diff(usion)?)(?![a-z])", re.IGNORECASE)
_TRACE_TYPES = {"TRACEW", "ISOTROPIC"}
_COMPUTED_TYPES = {"CALC_BVALUE", "MPR", "MIP"}


def is_diffusion_scan(context: ScanContext) -> bool:
    """Return whether the scan is a diffusion acquisition, or the scanner's trace images of one."""
    if isinstance(scan := context.scan, NiftiScan):
        path = Path(scan.path)
        is_named = not scan.assumed_route and _SUFFIX.fullmatch(get_bids_suffix(path))
        is_stated = ".bval" in find_table_paths(path) or _is_labelled(context.header)
        return bool(is_named or is_stated) and not explain_non_acquisition(context)
    layout = scan.layout
    if not (layout and is_mr_image(scan)) or min(layout.rows, layout.columns) < MIN_IMAGE_SIZE:
        return False
    if explain_non_acquisition(context):
        # On a clinical Siemens scanner, the trace images are all that is stored of the acquisition.
        image_type = set(context.header.get_codes("ImageType"))
        return bool(image_type & _TRACE_TYPES and not image_type & _COMPUTED_TYPES)
    return not scan.is_cine and _is_diffusion_stack(scan, context.header)


def _is_diffusion_stack(stack: Stack, header: Header) -> bool:
    encodings = [image.diffusion for item in stack.slices for image in item.images]
    if is_weighted(encodings) or _is_labelled(header):
        return True
    # Unweighted reference images, or a series whose b-values an anonymizer has removed.
    is_named = _NAME.search(stack.description or "") is not None
    return is_named and stack.layout is not None and stack.layout.is_echo_planar


def _is_labelled(header: Header) -> bool:
    return "DIFFUSION" in (*header.get_codes("ImageType"), *header.get_codes("AcquisitionContrast"))
