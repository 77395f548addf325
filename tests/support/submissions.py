"""Write a volume as a site would submit it: as DICOM, as a zip of DICOM, or in BIDS."""

import json
import shutil
from pathlib import Path

import nibabel
import numpy as np
from pydicom.uid import generate_uid

from tests.support.dicom import MPRAGE, save_datasets, slice_volume

SIEMENS_T1 = MPRAGE | {
    "Manufacturer": "SIEMENS",
    "ManufacturerModelName": "Prisma fit",
    "MagneticFieldStrength": 3,
    "DeviceSerialNumber": "66001",
    "ReceiveCoilName": "HeadNeck 64",
    "ProtocolName": "T1 MPRAGE",
}
_TIME_KEYWORDS = ("RepetitionTime", "EchoTime", "InversionTime")


def write_dicom(volume, directory, attributes):
    """Add `volume` to `directory` as a series with new UIDs, unless `attributes` give them."""
    uids = {"StudyInstanceUID": generate_uid(), "SeriesInstanceUID": generate_uid()}
    anonymous = {"PatientName": "", "PatientID": ""}
    save_datasets(slice_volume(volume, **uids | anonymous | attributes), directory)
    return directory


def replace_with_zip(directory):
    archive = shutil.make_archive(str(directory), "zip", directory)
    shutil.rmtree(directory)
    return Path(archive)


def write_bids(volume, root, subject, visit, attributes, suffix="T1w"):
    """Write `volume` to the BIDS dataset at `root`, with `attributes` spelled as dcm2niix does."""
    stem = root / f"sub-{subject}/ses-{visit}/anat/sub-{subject}_ses-{visit}_{suffix}"
    stem.parent.mkdir(parents=True, exist_ok=True)
    if not (description := root / "dataset_description.json").exists():
        description.write_text('{"Name": "Test trial", "BIDSVersion": "1.9.0"}')
    sidecar = {
        key.replace("ManufacturerModel", "ManufacturersModel"): _convert_value(key, value)
        for key, value in attributes.items()
        if not key.startswith(("Patient", "Study", "ClinicalTrial"))
    }
    stem.with_suffix(".json").write_text(json.dumps(sidecar))
    path = stem.with_suffix(".nii.gz")
    nibabel.Nifti1Image(volume.voxels.astype(np.int16), volume.affine).to_filename(path)
    return path


def _convert_value(keyword, value):
    if keyword in _TIME_KEYWORDS:
        return value / 1000
    if isinstance(value, list):
        return "\\".join(value)
    return value.replace(" ", "_") if isinstance(value, str) else value
