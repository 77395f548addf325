import json

import nibabel
import numpy as np
import pytest

from scanwarden.analysis.context import ScanContext
from scanwarden.analysis.routing import explain_non_acquisition, find_fixed_route
from scanwarden.imaging.nifti import NiftiScan
from scanwarden.pipeline.registry import CATALOG


def route_file(path, settings, assumed_route=None):
    context = ScanContext(NiftiScan(path=str(path), assumed_route=assumed_route), settings)
    match = find_fixed_route(context, list(CATALOG.routes.values()))
    return match.route, explain_non_acquisition(context)


@pytest.mark.parametrize(
    ("name", "expected_route"),
    [
        ("sub-1_UNIT1.nii.gz", "brain-t1"),
        ("sub-1_part-mag_T2w.mgz", "brain-t2"),
        ("sub-1_FLAIR+orig.HEAD", "brain-flair"),
        ("sub-1_inv-1_MP2RAGE.nii", "none"),
        ("sub-1_dwi.nii", "none"),
        ("knee.nii", "none"),
    ],
)
def test_an_acquisition_is_routed_by_its_suffix(name, expected_route, settings, tmp_path):
    assert route_file(tmp_path / name, settings) == (expected_route, None)


@pytest.mark.parametrize(
    ("name", "sidecar", "phrase"),
    [
        ("sub-1_desc-preproc_T1w", {}, "derivative"),
        ("sub-1_part-phase_T1w", {}, "phase"),
        ("sub-1_rec-phase_T1w", {}, "phase"),
        ("gre_e2_ph", {}, "phase"),
        ("tof_MIP", {}, "projection"),
        ("liver_T1_map", {}, "parameter map"),
        ("brainmask", {}, "mask"),
        ("patient001_frame01_gt", {}, "label map"),
        ("sub-1_T1map", {}, "parameter map"),
        ("sub-1_T1w", {"ImageType": ["ORIGINAL", "PRIMARY", "P"]}, "phase"),
        ("head", {"ImageType": ["DERIVED", "SECONDARY", "MPR"]}, "derived"),
        ("head", {"Modality": "CT"}, "another modality"),
    ],
)
def test_other_images_have_no_route_even_with_as(name, sidecar, phrase, settings, tmp_path):
    (tmp_path / f"{name}.json").write_text(json.dumps(sidecar))
    route, reason = route_file(tmp_path / f"{name}.nii.gz", settings, "brain-t1")
    assert (route, phrase in reason) == ("none", True)


@pytest.mark.parametrize(
    "sidecar",
    [
        {"Modality": "MRI"},
        {"ImageType": ["DERIVED", "SECONDARY"]},
        {"ImageType": "ORIGINAL_PRIMARY_M_IN_PHASE"},
    ],
)
def test_an_unusual_sidecar_does_not_hide_an_acquisition(sidecar, settings, tmp_path):
    (tmp_path / "sub-1_T1w.json").write_text(json.dumps(sidecar))
    assert route_file(tmp_path / "sub-1_T1w.nii", settings) == ("brain-t1", None)


def test_a_file_deep_in_the_derivatives_of_a_dataset_has_no_route(settings, tmp_path):
    (tmp_path / "dataset_description.json").write_text("{}")
    path = tmp_path / "derivatives/tool/v1/sub-1/ses-1/anat/sub-1_T1w.nii"
    assert route_file(path, settings)[0] == "none"


def test_a_label_intent_marks_a_label_map(settings, tmp_path):
    image = nibabel.Nifti1Image(np.zeros((2, 2, 2), np.uint8), np.eye(4))
    image.header.set_intent("label")
    image.to_filename(tmp_path / "a.nii")
    assert "label map" in route_file(tmp_path / "a.nii", settings)[1]
