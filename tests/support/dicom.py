"""Build DICOM objects for tests, and analyze them in this process."""

import copy
import struct
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
from nibabel.affines import apply_affine
from pydicom import Dataset, FileMetaDataset, uid

from scanwarden.analysis.context import ScanContext
from scanwarden.analysis.mni_template import load_mni_template
from scanwarden.imaging.volume import Volume
from scanwarden.inputs.discovery import find_scans
from scanwarden.pipeline.models import load_models
from scanwarden.pipeline.run import run_pipeline
from scanwarden.pipeline.settings import load_settings

PATIENT_NAME, PATIENT_ID = "Secret^Patient", "SECRET-0042"
MPRAGE = {
    "ScanningSequence": ["GR", "IR"],
    "MRAcquisitionType": "3D",
    "RepetitionTime": 2300,
    "EchoTime": 3,
    "InversionTime": 900,
    "FlipAngle": 9,
}
SHORT_AXIS = [0.7071, 0.7071, 0, -0.35, 0.35, -0.8689]


def build_image(pixels=None, **attributes):
    """Return a classic MR image with `pixels` (default: 8 x 8 noise) and `attributes`."""
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    defaults = {
        "SOPClassUID": uid.MRImageStorage,
        "SOPInstanceUID": uid.generate_uid(),
        "StudyInstanceUID": "1.2.3",
        "SeriesInstanceUID": "1.2.3.1",
        "FrameOfReferenceUID": "1.2.3.0",
        "Modality": "MR",
        "PatientName": PATIENT_NAME,
        "PatientID": PATIENT_ID,
        "ImageType": ["ORIGINAL", "PRIMARY", "M"],
        "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
        "ImagePositionPatient": [0, 0, 0],
        "PixelSpacing": [1, 1],
    }
    for keyword, value in (defaults | attributes).items():
        setattr(dataset, keyword, value)
    if pixels is None:
        pixels = np.random.default_rng(0).integers(0, 1000, (8, 8))
    dataset.set_pixel_data(
        np.ascontiguousarray(pixels, np.uint16), "MONOCHROME2", 16, generate_instance_uid=False
    )
    return dataset


def build_axial_series(depths, **attributes):
    """Return one small axial image for each z position in `depths`."""
    return [build_image(ImagePositionPatient=[0, 0, depth], **attributes) for depth in depths]


def build_uids(study_number):
    """Return the Study and Series Instance UIDs of a study with one series."""
    return {"StudyInstanceUID": f"1.{study_number}", "SeriesInstanceUID": f"1.{study_number}.1"}


def build_cine_slice(slice_index, phases=range(10), orientation=SHORT_AXIS, **attributes):
    """Return one image for each of `phases`, at 10 mm times `slice_index` along the normal."""
    position = np.cross(orientation[:3], orientation[3:]) * 10 * slice_index
    defaults = {
        "ScanningSequence": "GR",
        "RepetitionTime": 35,
        "EchoTime": 1.5,
        "FlipAngle": 55,
        "SliceThickness": 8,
        "ImageOrientationPatient": orientation,
        "ImagePositionPatient": position.round(3).tolist(),
    }
    return [build_image(TriggerTime=80 * phase, **defaults | attributes) for phase in phases]


def slice_volume(volume, **attributes):
    """Return `volume` as classic images, one for each index of its last axis."""
    affine = np.diag([-1, -1, 1, 1]) @ volume.affine
    spacing = volume.spacing.round(4).tolist()
    geometry = {
        "ImageOrientationPatient": (affine[:3, :2] / spacing[:2]).T.ravel().round(6).tolist(),
        "PixelSpacing": [spacing[1], spacing[0]],
        "SliceThickness": spacing[2],
    }
    return [
        build_image(
            volume.voxels[:, :, k].T,
            ImagePositionPatient=apply_affine(affine, [0, 0, k]).round(4).tolist(),
            **geometry | attributes,
        )
        for k in range(volume.voxels.shape[2])
    ]


def build_enhanced_object(images):
    """Merge classic `images` into an enhanced object, with attributes in functional groups."""

    def build_functional_group(**contents):
        group = Dataset()
        for keyword, attributes in contents.items():
            item = Dataset()
            item.update(attributes)
            setattr(group, keyword, [item])
        return group

    first = images[0]
    dataset = copy.deepcopy(first)
    dataset.SOPClassUID = uid.EnhancedMRImageStorage
    shared = {
        "PlaneOrientationSequence": ["ImageOrientationPatient"],
        "PixelMeasuresSequence": ["PixelSpacing", "SliceThickness"],
        "MRTimingAndRelatedParametersSequence": ["RepetitionTime", "FlipAngle"],
    }
    dataset.SharedFunctionalGroupsSequence = [
        build_functional_group(
            **{name: {key: first.get(key) for key in keys} for name, keys in shared.items()},
            MRModifierSequence={"InversionTimes": first.get("InversionTime")},
        )
    ]
    dataset.PerFrameFunctionalGroupsSequence = [
        build_functional_group(
            PlanePositionSequence={"ImagePositionPatient": item.ImagePositionPatient},
            MREchoSequence={"EffectiveEchoTime": item.get("EchoTime")},
            CardiacSynchronizationSequence={
                "NominalCardiacTriggerDelayTime": item.get("TriggerTime")
            },
            PixelValueTransformationSequence={
                "RescaleSlope": item.get("RescaleSlope", 1),
                "RescaleIntercept": 0,
            },
        )
        for item in images
    ]
    per_frame_keywords = [
        "ImagePositionPatient",
        "EchoTime",
        "InversionTime",
        "TriggerTime",
        "RescaleSlope",
    ]
    for keyword in [*per_frame_keywords, *(key for keys in shared.values() for key in keys)]:
        dataset.pop(keyword, None)
    dataset.set_pixel_data(np.stack([item.pixel_array for item in images]), "MONOCHROME2", 16)
    return dataset


@cache
def build_synthetic_head(grey=500, white=800, fluid=150):
    """Return the MNI template with these tissue signals and noise. It cannot measure accuracy."""
    template = load_mni_template()
    fluid_fraction = np.clip(template.brain - template.grey - template.white, 0, 1)
    voxels = grey * template.grey + white * template.white + fluid * fluid_fraction
    noise = np.random.default_rng(0).normal(0, 15, voxels.shape)
    return Volume(voxels=np.abs(voxels + noise).astype(np.float32), affine=template.affine)


def save_datasets(datasets, directory):
    """Save `datasets`, numbered after the files already in `directory`, and return the paths."""
    directory.mkdir(parents=True, exist_ok=True)
    first_index = len(list(directory.iterdir()))
    paths = [directory / f"{first_index + index:05}.dcm" for index in range(len(datasets))]
    for dataset, path in zip(datasets, paths, strict=True):
        dataset.save_as(path, enforce_file_format=True)
    return paths


def insert_private_bytes(path, content):
    """Insert `content` into the file at `path`, before its last Pixel Data tag."""
    prefix, tag, suffix = path.read_bytes().rpartition(b"\xe0\x7f\x10\x00")
    path.write_bytes(prefix + content + tag + suffix)


def encode_nested_sequences(depth):
    opening = struct.pack(
        "<HH2sHIHHI", 0x71, 0x1000, b"SQ", 0, 2**32 - 1, 0xFFFE, 0xE000, 2**32 - 1
    )
    closing = struct.pack("<HHIHHI", 0xFFFE, 0xE00D, 0, 0xFFFE, 0xE0DD, 0)
    return opening * depth + closing * depth


def encode_private_block(byte_count):
    return struct.pack("<HH2sHI", 0x71, 0x1000, b"OB", 0, byte_count) + bytes(byte_count)


def discover_scans(*paths, route=None):
    with ThreadPoolExecutor(1) as executor:
        return list(find_scans(paths, executor, route))


def analyze_scan(scan, models, settings, **options):
    return run_pipeline(ScanContext(scan, settings, **options), models)


def analyze_paths(*paths, settings=None, route=None):
    """Return the report of each scan in `paths`, using the shipped models."""
    settings = settings or load_settings()
    return [
        analyze_scan(scan, load_models(None), settings).report
        for scan in discover_scans(*paths, route=route)
    ]


def get_finding_codes(report):
    return [finding.code for finding in report.findings]
