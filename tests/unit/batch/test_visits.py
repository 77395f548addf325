import csv
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import scanwarden
from scanwarden.batch import screening
from scanwarden.imaging.volume import Volume
from tests.support.dicom import build_axial_series, build_uids, save_datasets
from tests.support.service import run_cli
from tests.support.submissions import SIEMENS_T1, replace_with_zip, write_bids, write_dicom

KNEE = SIEMENS_T1 | {"ProtocolName": "Knee PD", "BodyPartExamined": "KNEE", "InversionTime": 0}
KNEE |= {"ScanningSequence": "SE", "MRAcquisitionType": "2D"}
RESUBMITTED = "series.resubmitted"


@pytest.fixture(autouse=True)
def _run_in_process(monkeypatch, tmp_path):
    monkeypatch.setattr(screening, "create_worker_pool", lambda _: ThreadPoolExecutor(1))
    monkeypatch.chdir(tmp_path)


def generate_volume(seed):
    rng, disk = np.random.default_rng(seed), np.hypot(*np.ogrid[-20:20, -20:20]) < 15
    texture = 1500 * gaussian_filter(rng.random((40, 40, 3)), 1)
    voxels = np.abs(disk[..., None] * texture + rng.normal(0, 10, texture.shape)).round()
    return Volume(voxels=voxels, affine=np.diag([2.0, 2.0, 4.0, 1.0]))


def submit_dicom(seed, subject, visit, site="A", **attributes):
    labels = {"SubjectID": subject, "TimePointID": visit, "SiteID": site}
    attributes |= {f"ClinicalTrial{key}": value for key, value in labels.items()}
    return write_dicom(generate_volume(seed), Path(f"in/{subject}-{visit}"), KNEE | attributes)


def submit_bids(seed, subject, visit, **attributes):
    return write_bids(generate_volume(seed), Path("in/b"), subject, visit, KNEE | attributes, "PDw")


def screen_by_visit(path="in", **options):
    return {(r.subject, r.visit): r for r in scanwarden.screen(path, **options)}


def list_findings(report):
    """Return the code and severity of each finding that depends on other scans."""
    found = (item for item in report.findings if item.code.startswith(("visit.", RESUBMITTED)))
    return [(item.code, item.severity) for item in found]


def get_statuses(report):
    return {c.name: c.status for c in report.checks if c.name.startswith("visit.")}


def test_dicom_and_bids_of_one_scanner_are_no_change():
    submit_dicom(0, "s1", "1")
    submit_bids(1, "s1", "2", EchoTime=3.1)
    first, second = screen_by_visit().values()
    assert list(get_statuses(first).values()) == ["not_run"] * 3
    assert (list_findings(second), list(get_statuses(second).values())) == ([], ["passed"] * 3)


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({"DeviceSerialNumber": "66002"}, "visit.scanner_changed"),
        ({"ManufacturerModelName": "Vida"}, "visit.scanner_changed"),
        ({"ReceiveCoilName": "Flex 4"}, "visit.coil_changed"),
        ({"EchoTime": 30}, "visit.parameters_changed"),
    ],
)
def test_a_change_needs_review_and_its_reversal_does_not(changes, code):
    submit_dicom(0, "s1", "V10")
    submit_dicom(1, "s1", "V1")
    submit_bids(2, "s1", "V2", **changes)
    _, changed, restored = screen_by_visit().values()
    assert (list_findings(changed), changed.verdict) == ([(code, "review")], "review")
    assert get_statuses(changed)[code] == "flagged"
    assert list_findings(restored) == [(code, "info")]


def test_a_localizer_in_bids_is_not_compared():
    submit_bids(0, "s1", "1", ProtocolName="scout")
    submit_bids(1, "s1", "2", ProtocolName="scout", EchoTime=30)
    assert get_statuses(screen_by_visit()["s1", "2"]) == {}


def test_a_renamed_station_and_other_coil_elements_are_no_change():
    header = {"ReceiveCoilName": "", "StationName": "MR1", "ReceiveCoilActiveElements": "HE1-4"}
    submit_bids(0, "s1", "1", **header)
    header |= {"StationName": "MR2", "ReceiveCoilActiveElements": "HE1-4;NE1,2"}
    submit_bids(1, "s1", "2", **header)
    assert set(get_statuses(screen_by_visit()["s1", "2"]).values()) == {"passed"}


def test_a_copy_is_found_across_formats_and_names_nothing_of_another_site():
    replace_with_zip(submit_dicom(0, "zulu", "1", site="Oslo"))
    submit_bids(1, "alpha", "1")
    submit_bids(0, "alpha", "2")
    Path("trial.csv").write_text("path,site\nin/b,Lima\nin/zulu-1.zip,")
    reports = screen_by_visit("trial.csv", out="out")
    flagged = {key: found for key, report in reports.items() if (found := list_findings(report))}
    assert flagged == {("alpha", "2"): [(RESUBMITTED, "review")]}
    letter = Path("out/sites/Lima.html").read_text()
    assert RESUBMITTED in letter
    assert not any(text in letter for text in ("zulu", "Oslo", reports["zulu", "1"].id))


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"PatientID": "P2"}, "review"),
        ({"PatientID": "P1", "StudyDate": "20250601"}, "review"),
        ({"PatientID": "P1"}, "info"),
        ({"PatientID": "ANONYMOUS"}, "info"),
    ],
)
def test_a_copy_outside_a_trial_needs_review_if_it_claims_to_be_another_exam(attributes, expected):
    header = KNEE | {"PatientID": "P1", "StudyDate": "20250101"}
    write_dicom(generate_volume(0), Path("a"), header)
    write_dicom(generate_volume(0), Path("b"), header | attributes)
    found = map(list_findings, scanwarden.screen(["a", "b"]))
    assert sorted(found) == [[], [(RESUBMITTED, expected)]]


def test_a_path_that_is_listed_for_two_subjects_is_resubmitted():
    write_dicom(generate_volume(0), Path("a"), KNEE)
    Path("trial.csv").write_text("path,subject\na,s1\na,s2")
    assert list(map(list_findings, scanwarden.screen("trial.csv"))) == [
        [],
        [(RESUBMITTED, "review")],
    ]


def test_a_changed_directory_gives_the_reports_of_a_fresh_run_and_only_new_scans_are_analyzed():
    submit_dicom(0, "s1", "1")
    submit_dicom(1, "s1", "3", ReceiveCoilName="Flex 4")
    before = screen_by_visit(out="out")
    added = submit_dicom(2, "s1", "2", ReceiveCoilName="Flex 4")
    grown, fresh = screen_by_visit(out="out"), screen_by_visit()
    assert all(grown[key].created_at == report.created_at for key, report in before.items())
    assert [bool(list_findings(report)) for report in grown.values()] == [False, True, False]
    for key, report in grown.items():
        assert Path(f"out/reports/{report.id}.json").read_text() == report.model_dump_json(indent=2)
        assert (
            report.model_copy(update={"created_at": fresh[key].created_at, "files": {}})
            == fresh[key]
        )
    shutil.rmtree(added)
    assert screen_by_visit(out="out") == before


def test_the_first_submission_stays_the_original_until_it_is_removed():
    original = submit_bids(0, "s2", "1")
    screen_by_visit(out="out")
    submit_bids(0, "s1", "1")
    for _ in range(2):
        found = {key[0]: list_findings(r) for key, r in screen_by_visit(out="out").items()}
        assert found == {"s1": [(RESUBMITTED, "review")], "s2": []}
    original.unlink()
    assert list_findings(screen_by_visit(out="out")["s1", "1"]) == []


def test_a_missing_visit_and_series_reach_the_table_and_the_letter():
    submit_dicom(0, "s1", "2")
    Path("protocols").mkdir()
    Path("protocols/trial.toml").write_text(
        'name = "t"\nrequired_series = ["t1"]\nvisits = [{name = "1"}, {name = "2"}]\n'
        'series = [{name = "t1", applies_to = {route = "brain-t1"}, parameters = {flip_deg = 9}}]'
    )
    screen_by_visit(out="out", protocols="protocols")
    with Path("out/visit_findings.csv").open(encoding="utf-8-sig") as file:
        rows = [(r["site"], r["subject"], r["visit"], r["code"]) for r in csv.DictReader(file)]
    assert rows == [("A", "s1", "1", "visit.missing"), ("A", "s1", "2", "study.missing_series")]
    letter = Path("out/sites/A.html").read_text()
    assert [letter.count(f'data-code="{code}"') for *_, code in rows] == [1, 1]


def test_a_missing_visit_alone_is_printed_and_sets_the_exit_status(tmp_path):
    for index, (subject, visit) in enumerate(("a1", "a2", "b2")):
        labels = {"ClinicalTrialSubjectID": subject, "ClinicalTrialTimePointID": visit}
        images = build_axial_series([0], **build_uids(index), **labels, PatientName="")
        save_datasets(images, Path("in"))
    result = run_cli("screen", "in", "--out", "out", cwd=tmp_path)
    assert (result.returncode, "\n3 skipped." in result.stdout) == (1, True)
    assert "Subject b, Visit 1: visit.missing (review)" in result.stdout
    assert result.stdout.endswith("out/index.html\n")
