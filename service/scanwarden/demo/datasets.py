"""Builds DICOM datasets from generated pixels."""

from collections.abc import Mapping

import numpy as np
from pydicom import Dataset, FileMetaDataset, uid

from scanwarden.utils.arrays import Floats

Attributes = Mapping[str, object]

T1_ATTRIBUTES: dict[str, object] = {
    "SeriesDescription": "T1 MPRAGE",
    "BodyPartExamined": "BRAIN",
    "ScanningSequence": ["GR", "IR"],
    "MRAcquisitionType": "3D",
    "RepetitionTime": 2300,
    "EchoTime": 3,
    "InversionTime": 900,
    "FlipAngle": 9,
    "PixelSpacing": [2, 2],
    "SliceThickness": 2,
    "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
}


def build_exam(
    name: str, pixels: Floats, spacing_mm: float, attributes: Attributes
) -> list[Dataset]:
    """Return a one-series study with `pixels` (phase, slice, row, column) and `attributes`."""
    study, series = uid.generate_uid(), uid.generate_uid()
    cosines = np.reshape(attributes["ImageOrientationPatient"], (2, 3))  # type: ignore[call-overload]
    images: list[Dataset] = []
    for phase, index in np.ndindex(pixels.shape[:2]):
        image = Dataset()
        image.file_meta = FileMetaDataset()
        image.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        image.SOPClassUID, image.Modality = uid.MRImageStorage, "MR"
        image.StudyInstanceUID, image.SeriesInstanceUID = study, series
        image.FrameOfReferenceUID, image.SeriesNumber = study, 1
        image.PatientName = f"Generated^{name}"
        image.PatientID = f"DEMO-{name.upper().replace(' ', '-')}"
        image.Manufacturer, image.ImageType = "Generated", ["ORIGINAL", "PRIMARY", "M"]
        image.InstanceNumber = len(images) + 1
        image.ImagePositionPatient = (np.cross(*cosines) * spacing_mm * index).round(3).tolist()
        if len(pixels) > 1:
            image.TriggerTime = 55 * phase
        for keyword, value in attributes.items():
            setattr(image, keyword, value)
        image.set_pixel_data(
            np.ascontiguousarray(pixels[phase, index], np.uint16), "MONOCHROME2", 16
        )
        images.append(image)
    return images


def build_head_images(name: str, voxels: Floats, attributes: Attributes) -> list[Dataset]:
    """Return an axial T1 study of `voxels`, which are 2 mm wide and in RAS order."""
    return build_exam(name, voxels.T[None, :, ::-1, ::-1], 2, {**T1_ATTRIBUTES, **attributes})
