"""Finds the patients of a data set in ACDC's layout, and reads their masks for training."""

from dataclasses import dataclass, replace

import numpy as np

from scanwarden.analyzers.cardiac.view import View, create_heart_view
from scanwarden.errors import InputError
from scanwarden.inputs.acdc import INFO, read_patient
from scanwarden.inputs.manifest import ManifestEntry
from scanwarden.inputs.sources import ScanSource
from scanwarden.schemas.cardiac_labels import LV, N_LABELS, RV, is_base_first
from scanwarden.utils.arrays import Floats, Labels


@dataclass(frozen=True, kw_only=True, eq=False)
class LabelledHeart:
    """A patient's images and ground truth labels, for training."""

    images: Floats  # (frame, slice, x, y), ED then ES, base first
    labels: Labels
    spacing: Floats  # (2,), in plane
    slice_mm: float
    view: View


def find_patient_sources(entry: ManifestEntry) -> list[ScanSource]:
    """Return a source for each patient directory in or below that of `entry`."""
    directories = sorted(info.parent for info in entry.path.rglob(INFO))
    if directories == [entry.path]:
        return [ScanSource(entry=entry)]
    return [ScanSource(entry=replace(entry, path=path, subject=None)) for path in directories]


def read_labelled_heart(entry: ManifestEntry) -> LabelledHeart:
    """Load and validate the images and masks in the patient directory of `entry`."""
    patient = read_patient(entry.path)
    cine, masks = patient.load(), patient.load("_gt").pixels
    if masks.shape != cine.pixels.shape or not np.isin(masks, range(N_LABELS)).all():
        raise InputError("its masks must have the shape of its images, and the labels 0 to 3")
    if not ((masks[0] == RV).any() and (masks[0] == LV).any()):
        raise InputError("its mask at ED lacks a ventricle")
    labels = masks.astype(np.uint8)
    order = slice(None, None, 1 if is_base_first(labels[0]) else -1)
    return LabelledHeart(
        images=np.ascontiguousarray(cine.pixels[:, order]),
        labels=np.ascontiguousarray(labels[:, order]),
        spacing=cine.spacing,
        slice_mm=float(cine.slice_widths[0]),
        view=create_heart_view(labels[0], cine.spacing),
    )
