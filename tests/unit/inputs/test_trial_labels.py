import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from scanwarden.outputs.summary import build_summary_row
from scanwarden.pipeline.reporting import build_failure_report
from scanwarden.pipeline.settings import load_settings
from scanwarden.pipeline.study import build_study_report, group_studies
from scanwarden.schemas.report import Status
from scanwarden.schemas.trial_labels import NO_LABELS
from scanwarden.workers.jobs import Job, JobRequest
from tests.support.dicom import build_axial_series, discover_scans, save_datasets
from tests.support.sources import discover_sources, save_volume

TRIAL_ATTRIBUTES = {
    "ClinicalTrialSubjectID": "S-7",
    "ClinicalTrialTimePointID": "0",
    "ClinicalTrialSiteName": "Leiden",
}


def list_labels(sources):
    return [(source.subject, source.visit, source.site) for source in sources]


@pytest.fixture
def dicom_directory(tmp_path):
    save_datasets(build_axial_series(range(3), **TRIAL_ATTRIBUTES), tmp_path / "dicom")
    return tmp_path / "dicom"


@pytest.mark.usefixtures("dicom_directory")
def test_the_manifest_overrides_the_header_field_by_field(tmp_path):
    (from_header,) = discover_sources(tmp_path)
    (merged,) = discover_sources(tmp_path, "Path;Participant ID;Centre\ndicom;n/a;Oslo")

    assert list_labels([from_header, merged]) == [("S-7", "0", "Leiden"), ("S-7", "0", "Oslo")]
    assert merged.cache_key != from_header.cache_key
    assert merged.scan.fingerprint == from_header.scan.fingerprint


def test_the_placeholder_of_an_anonymizer_is_no_label(tmp_path):
    attributes = {"ClinicalTrialSubjectID": "ANONYMIZED", "ClinicalTrialSiteID": "xxx"}
    save_datasets(build_axial_series([0], **attributes), tmp_path / "sub-folder")
    assert discover_scans(tmp_path)[0].labels == NO_LABELS


def test_a_failure_report_and_its_study_report_have_the_labels(dicom_directory):
    (stack,) = discover_scans(dicom_directory)
    report = build_failure_report(stack, "the worker died", load_settings(), None)
    study = build_study_report([report], (), Status.FINAL)

    assert list_labels([report, study]) == [("S-7", "0", "Leiden")] * 2
    assert build_summary_row(report).items() >= dict(stack.labels).items()


@pytest.mark.parametrize("is_archive", [False, True])
def test_bids_gives_the_site_of_a_session_or_else_of_its_participant(tmp_path, is_archive):
    root = tmp_path / "bids"
    for visit in ("a", "b"):
        save_volume(root / f"sub-01/ses-{visit}/anat/sub-01_ses-{visit}_T1w.nii.gz")
    save_volume(root / "sub-02/anat/sub-02_T1w.nii.gz")
    (root / "sub-03/anat").mkdir(parents=True)
    (root / "sub-03/anat/sub-03_T1w.zip").write_text("damaged")
    rows = "participant_id\tsite\nsub-01\tOslo\nsub-02\tn/a\nsub-03\tOSLO\n"
    (root / "participants.tsv").write_text(rows)
    (root / "sub-01/sub-01_sessions.tsv").write_text("session_id\tsite_id\nses-b\tLyon\n")
    if is_archive:
        shutil.make_archive(root, "zip", root)
        shutil.rmtree(root)

    expected = [("01", "a", "Oslo"), ("01", "b", "Lyon"), ("02", None, None), ("03", None, "Oslo")]
    assert list_labels(discover_sources(tmp_path)) == expected


def test_compatible_listings_of_one_scan_are_merged(tmp_path):
    save_volume(tmp_path / "east/a.nii")
    sources = discover_sources(tmp_path, "path,subject,site\neast,,East\neast/a.nii,s1,EAST")
    assert list_labels(sources) == [("s1", None, "East")]


@pytest.mark.usefixtures("dicom_directory")
@pytest.mark.parametrize("path", ["dicom", "dicom.zip", "a.nii"])
def test_one_path_listed_for_two_subjects_gets_two_reports(tmp_path, path):
    shutil.make_archive(tmp_path / "dicom", "zip", tmp_path / "dicom")
    save_volume(tmp_path / "a.nii")
    sources = discover_sources(tmp_path, f"path,subject\n{path},s1\n{path},s2\n{path},S2")
    with ThreadPoolExecutor(1) as executor:
        requests = (
            JobRequest(scan=source.scan, settings=load_settings(), provenance=source.provenance)
            for source in sources
        )
        first, second = (Job(executor, request).result().report for request in requests)

    assert (first.subject, second.subject) == ("s1", "s2")
    assert first.id != second.id
    assert first.source == second.source
    study_keys = [getattr(source.scan, "study_key", "") for source in sources]
    assert [0, 1] not in group_studies([first, second], study_keys)
