import csv
import subprocess

import highdicom
import pytest
from pydicom import dcmread
from pydicom.sr.codedict import codes as standard

import scanwarden
from scanwarden.outputs import sr
from scanwarden.outputs.summary import write_summary
from scanwarden.schemas.report import Measurement
from tests.support.dicom import (
    analyze_paths,
    build_axial_series,
    build_image,
    discover_scans,
    get_finding_codes,
    save_datasets,
)
from tests.support.validation import list_iod_errors


def write_sr_file(directory, **overrides):
    (stack,), (report,) = discover_scans(directory), analyze_paths(directory)
    path = directory.with_suffix(".sr")
    path.write_bytes(sr.encode_sr(report.model_copy(update=overrides), stack))
    return path


def test_an_sr_is_valid_although_its_source_is_not(tmp_path, dciodvfy):
    invalid = {
        "PatientSex": "male",
        "StudyTime": "25:61",
        "StudyID": "x" * 40,
        "PatientBirthDate": "***",
    }
    save_datasets(build_axial_series([0, 1, 3], StudyDate="2020.01.31", **invalid), tmp_path / "in")
    path = write_sr_file(tmp_path / "in")
    document = dcmread(path)
    assert list_iod_errors(dciodvfy, path) == []
    assert (document.StudyDate, document.PatientBirthDate) == ("20200131", "")


def test_measurements_and_findings_are_in_the_tid_1500_tree(tmp_path, dcmtk):
    save_datasets(build_axial_series([0, 1, 3]), tmp_path / "in")
    measurements = {
        "outlier_p": Measurement(value=1.2345678901234567e-120),
        "rena_mse": Measurement(value=None, reason="none"),
    }
    path = write_sr_file(tmp_path / "in", measurements=measurements)
    (group,) = highdicom.sr.srread(path).content.get_image_measurement_groups()
    assert [(m.name.value, m.value) for m in group.get_measurements()] == [
        ("outlier_p", measurements["outlier_p"].value)
    ]
    dump = subprocess.run(
        [dcmtk / "dsrdump", "+Pl", path], capture_output=True, text=True, check=True
    )
    assert "series.incomplete (fail)" in dump.stdout


def test_an_sr_keeps_its_uid_until_its_content_changes(tmp_path):
    save_datasets(build_axial_series([0]), tmp_path / "in")
    uids = [
        dcmread(write_sr_file(tmp_path / "in", route_reason=reason)).SOPInstanceUID
        for reason in "aab"
    ]
    assert uids[0] == uids[1] != uids[2]


def test_standard_codes_match_pydicom():
    assert (
        standard.DCM.ImageQuality,
        standard.DCM.Finding,
        standard.DCM.Comment,
    ) == (sr._IMAGE_QUALITY, sr._FINDING, sr._COMMENT)
    assert sr._UNUSABLE.meaning == standard.DCM.UnusableQualityRendersImageUnusable.meaning
    assert standard.DCM.UnusableQualityRendersImageUnusable == sr._UNUSABLE
    assert standard.cid100.MRIUnspecifiedBodyRegion == sr._MR_PROCEDURE


@pytest.mark.parametrize("script", ["latin1", "japanese", "korean", "cyrillic", "utf8", "gb18030"])
def test_names_are_preserved_in_any_script(script, corpus, tmp_path):
    (source,) = (corpus / "dicom" / f"other_charset-{script}_1").iterdir()
    (tmp_path / "in").symlink_to(source.parent)
    assert str(dcmread(write_sr_file(tmp_path / "in")).PatientName) == str(
        dcmread(source).PatientName
    )


def test_a_chinese_name_with_escape_sequences_is_preserved(tmp_path):
    name = b"Zhang^Dong=\x1b$)A\xd5\xc5^\x1b$)A\xb6\xab"
    save_datasets(
        [build_image(SpecificCharacterSet=["", "ISO 2022 IR 58"], PatientName=name)],
        tmp_path / "in",
    )
    assert str(dcmread(write_sr_file(tmp_path / "in")).PatientName) == "Zhang^Dong=张^东"


def test_a_source_with_an_invalid_uid_keeps_its_verdict_without_an_sr(tmp_path):
    save_datasets(build_axial_series([0], SeriesInstanceUID="../../x"), tmp_path / "in")
    (report,) = scanwarden.screen(tmp_path / "in", out=tmp_path / "out")
    assert (report.verdict, report.files, get_finding_codes(report)) == (
        "skipped",
        {},
        ["output.unavailable"],
    )


def test_a_formula_in_a_description_is_escaped_in_the_summary(tmp_path):
    save_datasets(build_axial_series([0], SeriesDescription='=HYPERLINK("x"), y'), tmp_path / "in")
    write_summary(analyze_paths(tmp_path / "in"), tmp_path / "summary.csv")
    (row,) = csv.DictReader((tmp_path / "summary.csv").read_text("utf-8-sig").splitlines())
    assert row["description"] == '\'=HYPERLINK("x"), y'
