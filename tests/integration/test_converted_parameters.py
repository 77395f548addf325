import json

import nibabel
import numpy as np
import pytest

from scanwarden.analysis.context import ScanContext
from scanwarden.analysis.protocol.rules import Rule
from scanwarden.checks.series import describe_series
from scanwarden.pipeline.settings import load_settings
from scanwarden.schemas.report import Route
from tests.support.dicom import discover_scans

# As dcm2niix writes a sagittal 3D acquisition: the phase axis precedes its reorientation.
SIDECAR = {
    "Manufacturer": "Siemens",
    "SoftwareVersions": "syngo MR E11",
    "MRAcquisitionType": "3D",
    "ImageType": ["ORIGINAL", "PRIMARY", "M", "ND", "NORM", "MAGNITUDE"],
    "ReceiveCoilName": "HeadNeck_20",
    "ReceiveCoilActiveElements": "HE1-4;NE1,2",
    "PhaseEncodingAxis": "i",
    "ImageOrientationPatientDICOM": [0, 1, 0, 0, 0, -1],
    "InPlanePhaseEncodingDirectionDICOM": "ROW",
}


def describe_path(path, route=Route.NONE):
    (scan,) = discover_scans(path)
    return describe_series(ScanContext(scan, load_settings()), route)


def describe_conversion(directory, sidecar, shape=(4, 4, 4), route=Route.NONE):
    nibabel.save(nibabel.Nifti1Image(np.ones(shape, np.int16), np.eye(4)), directory / "a.nii")
    (directory / "a.json").write_text(json.dumps(sidecar))
    return describe_path(directory / "a.nii", route)


def test_a_rule_gives_one_result_for_a_series_and_its_conversion(corpus, tmp_path):
    dicom_path = next((corpus / "dicom" / "siemens_t1-mprage-prisma_1").iterdir())
    expected_results = {
        ("coil", "HE1-4;NE1,2"): True,
        ("coil", "HeadNeck_20"): True,
        ("coil", "HeadNeck_64"): False,
        ("phase_axis", "AP"): True,
        ("phase_direction", "ROW"): True,
        ("ImageType", "ORIGINAL\\PRIMARY\\M\\ND\\NORM"): True,
        ("PixelSpacing", (1, 1)): True,
    }
    for series in (describe_path(dicom_path), describe_conversion(tmp_path, SIDECAR)):
        assert series.parameters["coil"] == "HE1-4;NE1,2"
        for (key, value), expected in expected_results.items():
            assert series.allows(key, Rule(value=value), series.get_parameter(key)) == expected


@pytest.mark.parametrize(
    ("route", "key"), [(Route.CARDIAC_SAX, "cine_phases"), (Route.NONE, "volumes")]
)
def test_the_frames_of_a_cine_are_its_phases(tmp_path, route, key):
    assert describe_conversion(tmp_path, SIDECAR, (4, 4, 4, 5), route).parameters[key] == 5


def test_the_compressed_sense_factor_of_philips_is_its_acceleration(tmp_path):
    sidecar = {"ParallelReductionFactorInPlane": 1, "CompressedSensingFactor": 4}
    series = describe_conversion(tmp_path, sidecar | {"Manufacturer": "Philips"})
    assert series.parameters["acceleration"] == 4


def test_a_count_of_volumes_may_omit_the_isotropic_one(corpus):
    series = describe_path(corpus / "clinical" / "diffusion" / "philips_dti-classic-trace")
    results = [series.allows("volumes", Rule(value=count), 17) for count in (15, 16, 17)]
    assert results == [False, True, True]
