import json

import nibabel
import numpy as np
import pytest

from scanwarden.imaging.bids import (
    explain_derivative,
    list_sidecar_paths,
    list_sidecar_problems,
    read_sidecar,
    read_sidecar_header,
)

SIDECAR = {
    "ManufacturersModelName": "Prisma",
    "StationName": "Süd",
    "ContrastBolusIngredient": "GADOLINIUM",
    "EchoTime": 0.0046,
    "RepetitionTime": "2.3",
    "InversionTime": "n/a",
    "ImageType": ["ORIGINAL", "PRIMARY", "M"],
    "ScanningSequence": "GR_IR",
    "PhaseEncodingDirection": "j-",
}


def write_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))
    return path


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_a_sidecar_gives_dicom_attributes_in_any_encoding(encoding, tmp_path):
    text = json.dumps(SIDECAR, indent=1, ensure_ascii=False)
    (tmp_path / "a.json").write_text(text, encoding, newline="\r\n")
    header = read_sidecar_header(path := tmp_path / "a.nii.gz")
    assert (read_sidecar(path), list_sidecar_problems(path)) == (SIDECAR, [])
    times = map(header.get_number, ("EchoTime", "RepetitionTime", "InversionTime"))
    assert list(times) == [4.6, 2300, None]
    texts = map(header.get_text, ("ManufacturerModelName", "StationName", "ContrastBolusAgent"))
    assert list(texts) == ["Prisma", "Süd", "GADOLINIUM"]
    assert header.get_codes("ScanningSequence") == ("GR", "IR")


@pytest.mark.parametrize(
    ("shape", "expected"), [((16, 16, 3), "COL"), ((3, 16, 16), "ROW"), ((16, 3, 16), None)]
)
def test_the_phase_encoding_direction_follows_the_slice_axis(shape, expected, tmp_path):
    nibabel.Nifti1Image(np.zeros(shape), np.eye(4)).to_filename(path := tmp_path / "a.nii")
    write_json(tmp_path / "a.json", SIDECAR)
    assert read_sidecar_header(path).get_text("InPlanePhaseEncodingDirection") == expected


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ("", "not valid JSON"),
        ('{\n"EchoTime": 0,03}', "line 2"),
        ("[1]", "not a JSON object"),
        ('{"EchoTime": 30}', "seconds up to 2"),
        ('{"EchoTime": {}}', "not a number"),
        ('{"EchoTime": NaN}', "not a number"),
    ],
)
def test_a_broken_sidecar_is_a_problem_and_gives_no_value(text, phrase, tmp_path):
    (tmp_path / "a.json").write_text(text)
    (problem,) = list_sidecar_problems(tmp_path / "a.nii")
    assert phrase in problem
    assert read_sidecar_header(tmp_path / "a.nii").get_number("EchoTime") is None


def test_sidecars_are_inherited_within_the_dataset(tmp_path):
    root = tmp_path / "study"
    path = root / "sub-1/func/sub-1_task-rest_bold.nii.gz"
    write_json(tmp_path / "bold.json", {"Outside": 1})
    write_json(root / "task-motor_bold.json", {"OtherTask": 1})
    expected_paths = [
        write_json(root / "dataset_description.json", {}),
        write_json(root / "task-rest_bold.json", {"EchoTime": 0.03, "FlipAngle": 90}),
        write_json(path.with_name("sub-1_task-rest_bold.json"), {"FlipAngle": 70}),
    ]
    assert read_sidecar(path) == {"EchoTime": 0.03, "FlipAngle": 70}
    assert list_sidecar_paths(path) == expected_paths


@pytest.mark.parametrize(
    ("root", "dataset_type", "is_derivative"),
    [
        ("study", None, False),
        ("fmriprep", "derivative", True),
        ("derivatives/fmriprep", None, True),
        ("derivatives/input", "raw", False),
    ],
)
def test_a_derivative_is_known_by_its_dataset(root, dataset_type, is_derivative, tmp_path):
    write_json(tmp_path / root / "dataset_description.json", {"DatasetType": dataset_type})
    assert bool(explain_derivative(tmp_path / root / "sub-1/anat/sub-1_T1w.nii")) is is_derivative
