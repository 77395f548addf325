import json

import nibabel
import numpy as np
import pytest

from scanwarden.analysis.context import ScanContext
from scanwarden.analysis.site import NO_SITE, Site
from scanwarden.checks.definitions import DEVIATION
from scanwarden.checks.protocol import check_protocols
from scanwarden.checks.protocol_files import format_protocol_toml, load_protocols
from scanwarden.checks.series import describe_series
from scanwarden.schemas.report import Route
from scanwarden.training.protocols import create_literal_rule, learn_protocol
from tests.support.dicom import (
    build_axial_series,
    build_enhanced_object,
    discover_scans,
    save_datasets,
)
from tests.support.diffusion import build_diffusion_images, create_scheme, save_diffusion_file


@pytest.fixture
def check_scan(tmp_path, settings):
    """A function that checks the scan in `tmp_path` against the rules in a TOML table."""

    def check(rules, options=""):
        path = tmp_path / "p.toml"
        path.write_text(f'{options}\napplies_to = {{ route = "*" }}\n[parameters]\n{rules}')
        (scan,) = discover_scans(*tmp_path.glob("*.dcm"), *tmp_path.glob("*.nii"))
        series = describe_series(ScanContext(scan, settings), Route.NONE)
        return check_protocols(series, Site(protocols=load_protocols(path)) if rules else NO_SITE)

    return check


def list_messages(result):
    return [finding.message for finding in result.findings]


def test_rules_see_every_b_value_and_direction(check_scan, tmp_path):
    b_values, vectors = create_scheme()
    b_values[4:] = 1995, 2000, 2005
    save_datasets(build_diffusion_images(np.ones((7, 2, 8, 8)), b_values, vectors), tmp_path)
    assert not check_scan("b_values = [2000, 0, 1000]\ndirections = 6\nvolumes = 7").findings
    assert list_messages(check_scan("b_values = [0, 1000]\ndirections = { min = 30 }")) == [
        "Set of b-values is 0, 1000, 2000 s/mm2; protocol p allows 0, 1000 s/mm2.",
        "Number of diffusion directions is 6; protocol p allows at least 30.",
    ]


def test_rules_see_every_frame_of_an_enhanced_object(check_scan, tmp_path):
    dataset = build_enhanced_object(build_axial_series(range(3), FlipAngle=90))
    dataset.PerFrameFunctionalGroupsSequence[2].MREchoSequence[0].FlipAngle = 60
    save_datasets([dataset], tmp_path)
    assert list_messages(check_scan("flip_deg = 90")) == [
        "Flip angle is 60 degrees in 1 of 3 images; protocol p allows 90 degrees."
    ]
    assert not check_scan("flip_deg = 90", 'images = "first"').findings


@pytest.mark.parametrize(
    ("rule", "depths", "is_incomplete"),
    [
        ("5", [0, 1, 2], True),
        ("{ min = 5, max = 9 }", [0, 1, 2], True),
        ("[2, 5]", [0, 1, 2], False),
        ("{ max = 2 }", [0, 1, 2], False),
        ("5", [0, 1, 2, 4], False),  # the integrity check reports the gap
    ],
)
def test_too_few_slices_are_incomplete(rule, depths, is_incomplete, check_scan, tmp_path):
    save_datasets(build_axial_series(depths), tmp_path)
    codes = [finding.code for finding in check_scan(f"slices = {rule}").findings]
    assert codes == ["protocol.deviation", *["series.incomplete"] * is_incomplete]


def test_the_check_says_why_it_did_not_run(check_scan, tmp_path):
    save_datasets(build_axial_series([0]), tmp_path)
    assert check_scan("slices = 1").checks == {DEVIATION: None}
    assert check_scan("").checks == {DEVIATION: "no protocol applies to it"}
    assert "gives none" in check_scan("ti_ms = 900").checks[DEVIATION]


def test_a_sidecar_gives_a_volume_file_its_parameters(check_scan, tmp_path):
    path = save_diffusion_file(tmp_path, np.ones((7, 5, 6, 8), np.float32), *create_scheme())
    assert "BIDS sidecar" in check_scan("tr_ms = 1").checks[DEVIATION]
    sidecar = {"RepetitionTime": 5.2, "Manufacturer": "Siemens", "PhaseEncodingDirection": "j-"}
    path.with_suffix(".json").write_text(json.dumps(sidecar))
    result = check_scan("tr_ms = 4000")
    assert list_messages(result) == ["Repetition time is 5200 ms; protocol p allows 4000 ms."]
    expected = {"voxel_mm": (4, 4, 4), "image_size": (6, 8), "slices": 5, "phase_polarity": "AP"}
    expected |= {"vendor": "Siemens", "b_values": (0, 1000), "directions": 6}
    assert result.acquisition.parameters.items() >= expected.items()


def test_a_reoriented_volume_has_the_geometry_of_its_acquisition(check_scan, tmp_path):
    image = nibabel.Nifti1Image(np.ones((5, 6, 8), np.float32), np.diag([1.2, 1, 1, 1]))
    image.to_filename(tmp_path / "a_T1w.nii")
    sidecar = {"MRAcquisitionType": "3D", "ImageOrientationPatientDICOM": [0, 1, 0, 0, 0, -1]}
    (tmp_path / "a_T1w.json").write_text(json.dumps(sidecar))
    rules = 'slices = 5\nimage_size = [8, 6]\nvoxel_mm = [1, 1, 1.2]\norientation = "sagittal"'
    assert not check_scan(rules).findings


def test_learning_keeps_each_set_of_b_values_and_no_clinical_slice_count(tmp_path):
    exams = [
        [{"b_values": b_values, "volumes": 2, "slices": 24}]
        for b_values in ((0, 1000), (0, 1000), (0, 500, 1000))
    ]
    learned = learn_protocol("p", {"protocol_name": create_literal_rule(["dwi"])}, exams)
    (tmp_path / "p.toml").write_text(format_protocol_toml(learned, "Learned from 3 exams."))
    (protocol,) = load_protocols(tmp_path)
    assert (protocol.images, list(protocol.parameters)) == ("all", ["b_values"])
    candidates = [(0, 990), (0, 500, 1000), (0, 800), (1000,)]
    rule = protocol.parameters["b_values"]
    assert list(map(rule.allows_value, candidates)) == [True, True, False, False]
