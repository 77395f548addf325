"""Reads the training scans of the signature network, with their class labels."""

from dataclasses import dataclass

from scanwarden.analysis.context import ScanContext
from scanwarden.analysis.scanner import find_class_index, identify_scanner
from scanwarden.analyzers.brain.matching import require_brain
from scanwarden.analyzers.brain.signature.slices import (
    Midline,
    extract_head_midline,
    extract_midline,
)
from scanwarden.analyzers.brain.signature.texture import compute_texture
from scanwarden.errors import InputError
from scanwarden.imaging.instance import Equipment
from scanwarden.imaging.nifti import NiftiScan, is_nifti, load_nifti
from scanwarden.imaging.reading import normalize_vendor
from scanwarden.imaging.stack import Stack
from scanwarden.inputs.image_files import read_raster_image
from scanwarden.inputs.sources import ScanSource
from scanwarden.schemas.report import Route
from scanwarden.settings import Settings
from scanwarden.utils.arrays import Floats

_SLAB_MM = 20


@dataclass(frozen=True, kw_only=True)
class LabeledSignatureScan:
    """The midline and texture of a scan, with its class label and scanner id."""

    midline: Midline
    texture: Floats
    label: int
    scanner: str | None


def read_labeled_scan(source: ScanSource, settings: Settings) -> LabeledSignatureScan | None:
    """Read `source`, or return None to skip it. Manifest values override the header."""
    entry = source.entry
    equipment = source.scan.equipment if isinstance(source.scan, Stack) else Equipment()
    vendor = normalize_vendor(entry.vendor) if entry.vendor else equipment.vendor
    label = find_class_index(vendor, entry.field_t or equipment.field_t)
    if label is None and source.scan is None:
        raise InputError("it needs a vendor of GE, Philips or Siemens, and a field_t of 1.5 or 3")
    if label is None or (midline := _read_midline(source, settings)) is None:
        return None
    scanner = entry.site or identify_scanner(equipment, settings.scanners).id
    return LabeledSignatureScan(
        midline=midline, texture=compute_texture(midline), label=label, scanner=scanner
    )


def _read_midline(source: ScanSource, settings: Settings) -> Midline | None:
    """Return None for a DICOM series that is not a complete T1 head."""
    path, scan = source.entry.path, source.scan
    if scan is None and not is_nifti(path):
        return Midline(read_raster_image(path)[None], (1, 1))
    if scan is None and (volume := load_nifti(path)).extent.min() < _SLAB_MM:
        return extract_midline(volume)
    head = scan or NiftiScan(path=str(path), assumed_route=Route.BRAIN_T1)
    try:
        return extract_head_midline(require_brain(ScanContext(head, settings), Route.BRAIN_T1))
    except InputError:
        if scan is None:
            raise InputError("no whole T1 head was found in it") from None
        return None
