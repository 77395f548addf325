"""What a report says it checked, and what lossy compression withholds."""

from dataclasses import replace

import pytest

from scanwarden.analysis.common_definitions import GHOSTING, LOSSY, MOTION, SPIKE
from scanwarden.analysis.context import ScanContext
from scanwarden.analysis.measurements import build_measurements, check_limits
from scanwarden.analysis.results import StageResult
from scanwarden.outputs.formatting import describe_checks_not_run, get_advice
from scanwarden.pipeline.causes import demote_explained_findings
from scanwarden.pipeline.checklist import build_checks
from scanwarden.pipeline.lossy import withhold_lossy_results
from scanwarden.pipeline.registry import CATALOG
from scanwarden.pipeline.reporting import build_report
from scanwarden.pipeline.run import run_pipeline
from scanwarden.schemas.report import Route, Severity
from tests.support.dicom import build_axial_series, discover_scans, save_datasets


def measure_values(values, limits):
    definitions = [CATALOG.measurements[name] for name in values]
    return StageResult(
        measurements=build_measurements(definitions, values, limits),
        findings=check_limits(definitions, values, limits),
    )


def list_outcomes(result):
    return {check.name: (check.status, check.reason) for check in build_checks(result, None)}


@pytest.fixture
def scan(tmp_path):
    return discover_scans(*save_datasets(build_axial_series(range(3)), tmp_path))[0]


@pytest.mark.parametrize(
    ("value", "limits", "status"),
    [
        (1, {"max_ghosting": 5}, "passed"),
        (9, {"max_ghosting": 5}, "flagged"),
        (9, {}, "not_run"),
        ("there is no air", {"max_ghosting": 5}, "not_run"),
    ],
)
def test_a_limit_is_a_check(value, limits, status):
    (outcome,) = list_outcomes(measure_values({"ghosting": value}, limits)).values()
    assert (outcome[0], outcome[1] is None) == (status, status == "passed")


def test_a_check_has_run_if_any_stage_ran_it():
    ran, skipped = StageResult(checks={MOTION: None}), StageResult(checks={MOTION: "too short"})
    for result in (ran.merge(skipped), skipped.merge(ran)):
        assert list_outcomes(result) == {MOTION.code: ("passed", None)}


def test_only_a_finding_above_info_flags_a_check():
    findings = [SPIKE.create("Stripes."), GHOSTING.create("Faint.", Severity.INFO)]
    assert list_outcomes(StageResult(findings=findings)) == {SPIKE.code: ("flagged", "Stripes.")}


def test_a_series_without_pixel_checks_says_so(scan, models, settings):
    report = run_pipeline(ScanContext(scan, settings), models).report
    assert (report.analyzer, report.verdict) == (None, "skipped")
    assert report.headline.startswith("Only its header was checked")
    assert describe_checks_not_run(report)[0].startswith("Pixels: ")


def test_a_pass_on_the_protocol_alone_says_so(scan, settings):
    result = StageResult(checks={LOSSY: None}, follows_approved_protocol=True)
    report = build_report(scan, Route.NONE, "It is tiny.", result, settings, None)
    assert (report.verdict, report.headline[:27]) == ("pass", "Only its header was checked")
    assert "pixels were not checked" in get_advice(report)


def test_lossy_compression_withholds_values_and_the_findings_that_rest_on_them():
    limits = {"max_noise": 5, "max_wrap_area": 5}
    original = measure_values({"noise": 9, "wrap_area": 9}, limits)
    assert withhold_lossy_results(original) == original
    lossy = replace(original, findings=[*original.findings, LOSSY.create("Lossy.")])
    result = withhold_lossy_results(lossy)
    assert [item.value for item in result.measurements.values()] == [None, 9]
    assert {name: status for name, (status, _) in list_outcomes(result).items()} == {
        "quality.noise": "not_run",
        "quality.wrap": "flagged",
        "input.lossy": "flagged",
    }


def test_a_named_fault_explains_its_symptoms():
    original = measure_values({"ghosting": 9, "fwhm": 9}, {"max_ghosting": 5, "max_fwhm": 5})
    assert demote_explained_findings(original) == original
    result = demote_explained_findings(
        original.merge(StageResult(findings=[SPIKE.create("Stripes.")]))
    )
    assert {name: status for name, (status, _) in list_outcomes(result).items()} == {
        "quality.ghosting": "not_run",
        "quality.blur": "flagged",
        "quality.spike": "flagged",
    }


def test_explained_codes_are_defined_and_each_check_has_a_label():
    assert {
        code for d in CATALOG.findings.values() for code in d.explains
    } <= CATALOG.findings.keys()
    assert all(d.limit.finding.check_label for d in CATALOG.measurements.values() if d.limit)
