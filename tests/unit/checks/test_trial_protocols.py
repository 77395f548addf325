import json
from pathlib import Path

import pytest

from scanwarden.analysis.site import Site
from scanwarden.checks.protocol_files import load_protocols
from scanwarden.checks.required_series import (
    find_missing_visit_series,
    find_visit_index,
    list_trial_visits,
)
from scanwarden.errors import SettingsError
from scanwarden.pipeline.models import load_models
from scanwarden.pipeline.settings import load_settings
from scanwarden.pipeline.study import build_study_report, group_studies
from scanwarden.schemas.report import CheckStatus, Severity, Status
from scanwarden.schemas.trial_labels import TrialLabels
from tests.support.dicom import analyze_scan, build_axial_series, discover_scans, save_datasets
from tests.support.sources import save_volume

TRIAL = """
required_series = ["knee"]
visits = [
    { name = "baseline", aliases = ["1"], required_series = ["*dual echo*"] },
    { name = "Month 6" },
]
[[series]]
name = "knee"
applies_to = { protocol_name = "sag knee" }
parameters = { flip_deg = 90, matrix = [8, 8] }
variants = [
    { when = { vendor = "Siemens" }, parameters = { tr_ms = 500 } },
    { when = { vendor = "GE" }, parameters = { tr_ms = 600 } },
    { when = { site = "Oslo" }, parameters = { flip_deg = 70 } },
]
"""


def load_text(directory, text):
    (directory / "trial.toml").write_text(text)
    return load_protocols(directory / "trial.toml")


@pytest.fixture
def protocols(tmp_path):
    return load_text(tmp_path, TRIAL)


@pytest.fixture
def analyze_series(tmp_path_factory, protocols):
    def analyze_series(form, name="sag knee", vendor="Siemens", **labels):
        directory = tmp_path_factory.mktemp("scan")
        shared = {"Manufacturer": vendor, "FlipAngle": 90}
        if form == "dicom":
            attributes = {"SeriesDescription": name, "AcquisitionMatrix": [8, 0, 0, 8], **shared}
            save_datasets(build_axial_series(range(3), RepetitionTime=500, **attributes), directory)
        else:
            save_volume(directory / "sub-01_PDw.nii")
            sidecar = {"SeriesDescription": name.replace(" ", "_"), "RepetitionTime": 0.5, **shared}
            (directory / "sub-01_PDw.json").write_text(json.dumps(sidecar))
        scan = discover_scans(directory)[0].model_copy(update={"labels": TrialLabels(**labels)})
        site = Site(protocols=protocols)
        return analyze_scan(scan, load_models(None), load_settings(), site=site).report

    return analyze_series


def list_problems(report):
    findings = (item for item in report.findings if item.code.startswith("protocol."))
    return [(item.code, item.parameter) for item in findings if item.severity is not Severity.INFO]


@pytest.mark.parametrize("form", ["dicom", "bids"])
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, []),
        ({"vendor": "GE MEDICAL SYSTEMS"}, [("protocol.deviation", "tr_ms")]),
        ({"site": "OSLO"}, [("protocol.deviation", "flip_deg")]),
        ({"vendor": "Canon", "site": "Lyon"}, [("protocol.unchecked", "vendor")]),
    ],
)
def test_variants_are_selected_by_vendor_and_site(analyze_series, form, options, expected):
    assert list_problems(analyze_series(form, **options)) == expected


def test_a_parameter_that_a_sidecar_lacks_is_listed_as_not_checked(analyze_series):
    def list_reasons(form):
        checks = analyze_series(form).list_checks(CheckStatus.NOT_RUN)
        return [check.reason for check in checks if check.name == "protocol.unchecked"]

    assert list_reasons("dicom") == []
    assert "does not give matrix" in list_reasons("bids")[0]


def test_required_series_depend_on_the_visit_and_may_span_formats(analyze_series, protocols):
    def list_missing(*reports):
        return [item.finding.parameter for item in find_missing_visit_series(protocols, reports)]

    knee = analyze_series("dicom", subject="a", visit="01")
    dual = analyze_series("bids", "PD dual echo", subject="a", visit="01")

    assert list_missing(knee) == ["*dual echo*"]
    assert list_missing(dual) == ["knee"]
    assert list_missing(knee, dual) == []
    assert list_missing(knee.model_copy(update={"visit": "month6"})) == []
    assert build_study_report([knee], protocols, Status.FINAL).findings
    assert not build_study_report([knee], protocols, Status.FINAL, visit_reports=[dual]).findings


def test_a_single_bids_file_under_a_protocol_is_a_study(analyze_series):
    reports = [analyze_series("bids"), analyze_series("bids", "other")]
    assert group_studies(reports, ["", ""]) == [[0]]


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        ("ses-01", 0),
        ("BASELINE", 0),
        ("month06", 1),
        ("month-60", None),
        ("10", None),
        (None, None),
    ],
)
def test_a_visit_is_found_by_any_spelling(protocols, label, expected):
    assert find_visit_index(list_trial_visits(protocols), label) == expected


@pytest.mark.parametrize(
    ("old", "new", "expected_message"),
    [
        ('"Month 6"', '"01"', "alias of an earlier visit"),
        ("flip_deg = 70", 'site = "Oslo"', "site: it is allowed only in applies_to and when"),
        ("aliases", "alias", "visits.0.alias: unknown key"),
    ],
)
def test_an_invalid_trial_protocol_names_the_key(tmp_path, old, new, expected_message):
    with pytest.raises(SettingsError, match=expected_message):
        load_text(tmp_path, TRIAL.replace(old, new))


def test_the_example_lists_its_visits_in_order():
    protocols = load_protocols(Path(__file__).parents[3] / "config" / "trial-protocols")
    assert [visit.name for visit in list_trial_visits(protocols)] == ["baseline", "month-12"]
