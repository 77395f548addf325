import json

import pytest

from scanwarden.analysis.context import ScanContext
from scanwarden.checks.identifiers import check_identifiers, find_identifying_keys
from scanwarden.pipeline.settings import load_settings
from tests.support.dicom import analyze_paths, build_axial_series, discover_scans, save_datasets
from tests.support.sources import save_volume


@pytest.mark.parametrize(
    ("key", "value"),
    [
        *(("PatientName", name) for name in ("DOE^JANE", "O'Neil^J", "Ana Ruiz", "Berg_Ola")),
        ("PatientName", "山田^太郎"),
        ("ReferringPhysicianName", "Müller-Roth^Eva^^Dr."),
        ("PatientBirthDate", "19610314"),
        ("PatientBirthDate", "1961-03-14"),
        ("PatientAddress", "12 High Street"),
        ("PatientTelephoneNumbers", "+44 20 7946 0018"),
        ("PatientID", "123-45-6789"),
        ("ImageComments", "Patient: Jane Doe"),
        ("descrip", "Doe^Jane 3T"),
        ("descrip", "DOB 14/03/1961"),
    ],
)
def test_an_identifier_is_found(key, value):
    assert find_identifying_keys({key: value, "StudyDate": "20260105"}, "s1") == [key]


@pytest.mark.parametrize(
    ("key", "value"),
    [
        *(("PatientName", name) for name in ("Anonymous^Anna", "Sample^Subject", "ABC_DEF", "^^^")),
        *(("PatientName", name) for name in ("TRIAL^0042", "JD^AB", "Phantom", "Blue^Heron")),
        *(("PatientBirthDate", day) for day in ("19610101", "00000000", "19611231", "20260105")),
        ("PatientAddress", "Anon"),
        ("PatientTelephoneNumbers", "000-000-0000"),
        ("PatientID", "40021877"),
        ("descrip", "TE=2.5;Time=150441.525;phase=1"),
        ("descrip", "SNR in mm^2, name: brain_mask"),
    ],
)
def test_a_pseudonym_or_placeholder_is_not(key, value):
    assert find_identifying_keys({key: value, "StudyDate": "20260105"}, "blue-heron") == []


@pytest.mark.parametrize("attributes", [{}, {"ClinicalTrialSiteID": "7"}])
def test_only_a_scan_of_a_trial_is_checked(tmp_path, attributes):
    save_datasets(build_axial_series(range(3), PatientName="Doe^Jane", **attributes), tmp_path)
    (report,) = analyze_paths(tmp_path)

    statuses = [check.status for check in report.checks if check.name == "input.identifiers"]
    assert statuses == (["flagged"] if attributes else [])
    assert "Jane" not in report.model_dump_json()


def test_a_sidecar_and_the_text_fields_of_nifti_are_checked(tmp_path):
    save_volume(tmp_path / "sub-01_T1w.nii.gz", aux_file="jane@example.org")
    (tmp_path / "sub-01_T1w.json").write_text(json.dumps({"PatientName": "Doe^Jane"}))
    (scan,) = discover_scans(tmp_path)

    (finding,) = check_identifiers(ScanContext(scan, load_settings())).findings
    assert "in PatientName, aux_file." in finding.message
