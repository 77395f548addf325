"""The ventricles at ED and at ES, as DICOM segmentations."""

from collections.abc import Sequence
from pathlib import Path

import highdicom
import numpy as np
from highdicom import seg
from pydicom import Dataset
from pydicom.sr.coding import Code
from pydicom.uid import MRImageStorage
from pydicom.valuerep import format_number_as_ds

from scanwarden.imaging.conversion import align_phases
from scanwarden.imaging.nifti import open_voxel_proxy
from scanwarden.imaging.stack import Image, Stack
from scanwarden.outputs.evidence import (
    add_patient_and_study,
    build_reference,
    build_sop_attributes,
    derive_uid,
    encode_dataset,
    is_uid,
    read_source_header,
)
from scanwarden.schemas.cardiac_labels import CARDIAC_SEGMENTATION, LV, MYOCARDIUM, RV
from scanwarden.schemas.report import Report

_STRUCTURE = Code("91723000", "SCT", "Anatomical Structure")
_ARTIFICIAL_INTELLIGENCE = Code("123110", "DCM", "Artificial Intelligence")
_SEGMENTS = {
    RV: ("RV cavity", Code("53085002", "SCT", "Right ventricle")),
    MYOCARDIUM: ("LV myocardium", Code("74281007", "SCT", "Myocardium")),
    LV: ("LV cavity", Code("87878005", "SCT", "Left ventricle")),
}


def encode_seg(report: Report, stack: Stack, labels_file: Path, phase: str) -> bytes:
    """Return the segmentation in `labels_file` at `phase` ("ED" or "ES") as a DICOM SEG."""
    frame = int(report.measurements[f"{phase.lower()}_frame"].value or 0) - 1
    labels = np.asarray(open_voxel_proxy(labels_file)[..., frame]).T
    images = align_phases(stack.slices)[frame]
    algorithm = highdicom.AlgorithmIdentificationSequence(
        "scanwarden", _ARTIFICIAL_INTELLIGENCE, report.versions[CARDIAC_SEGMENTATION]
    )
    segmentation = seg.Segmentation(
        source_images=_build_placeholder_images(stack),
        pixel_array=np.ascontiguousarray(labels),
        segmentation_type=seg.SegmentationTypeValues.BINARY,
        segment_descriptions=[
            seg.SegmentDescription(label, name, _STRUCTURE, code, "AUTOMATIC", algorithm)
            for label, (name, code) in _SEGMENTS.items()
        ],
        manufacturer_model_name="scanwarden",
        device_serial_number="1",
        content_label=phase,
        content_description=f"The ventricles at {phase}, outlined automatically",
        **build_sop_attributes(report, "SEG", 92_000, 1 if phase == "ED" else 2),
    )
    _replace_placeholders(segmentation, stack, images)
    return encode_dataset(segmentation)


def _build_placeholder_images(stack: Stack) -> list[Dataset]:
    """Return one placeholder image per slice, uniform for classic, enhanced and invalid sources."""
    layout, plane, header = stack.layout, stack.plane, read_source_header(stack)
    assert layout
    assert plane
    frame_of_reference = layout.frame_of_reference
    if not is_uid(frame_of_reference):
        frame_of_reference = derive_uid("frame", stack.key)
    frames = []
    for index, item in enumerate(stack.slices):
        dataset = build_reference(stack.members[0], str(stack.study_uid))
        add_patient_and_study(dataset, header)
        dataset.SOPClassUID, dataset.SOPInstanceUID = MRImageStorage, _derive_placeholder_uid(index)
        dataset.Modality, dataset.FrameOfReferenceUID = "MR", frame_of_reference
        dataset.Rows, dataset.Columns = layout.rows, layout.columns
        dataset.ImagePositionPatient = _format_decimals(*item.position or ())
        dataset.ImageOrientationPatient = _format_decimals(*plane.along_row, *plane.along_column)
        dataset.PixelSpacing = _format_decimals(plane.row_spacing, plane.column_spacing)
        dataset.SliceThickness = _format_decimals(layout.thickness or 1)[0]
        frames.append(dataset)
    return frames


def _replace_placeholders(segmentation: Dataset, stack: Stack, images: Sequence[Image]) -> None:
    members = {member.path: member for member in stack.members}

    def build_item(image: Image) -> Dataset:
        item, member = Dataset(), members[image.path]
        item.ReferencedSOPClassUID, item.ReferencedSOPInstanceUID = member.sop_class, member.uid
        return item

    by_placeholder = {_derive_placeholder_uid(index): image for index, image in enumerate(images)}
    for group in segmentation.PerFrameFunctionalGroupsSequence:
        source = group.DerivationImageSequence[0].SourceImageSequence[0]
        # The segments of one slice share their item.
        if image := by_placeholder.get(source.ReferencedSOPInstanceUID):
            source.update(build_item(image))
            if source.ReferencedSOPClassUID != MRImageStorage:
                source.ReferencedFrameNumber = image.index + 1
    used = {image.path: image for image in images}.values()
    segmentation.SourceImageSequence = list(map(build_item, used))
    segmentation.ReferencedSeriesSequence = []
    for series_uid in stack.series_uids:
        series = Dataset()
        series.SeriesInstanceUID = series_uid
        in_series = (image for image in used if members[image.path].series_uid == series_uid)
        series.ReferencedInstanceSequence = list(map(build_item, in_series))
        segmentation.ReferencedSeriesSequence.append(series)


def _derive_placeholder_uid(index: int) -> str:
    return derive_uid("slice", str(index))


def _format_decimals(*numbers: float) -> list[str]:
    return [format_number_as_ds(float(number)) for number in numbers]
