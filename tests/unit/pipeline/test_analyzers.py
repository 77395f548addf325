"""The contract that every analyzer keeps, and what the pipeline enforces."""

import subprocess
import sys

import pytest

from scanwarden.analysis.analyzer import Match
from scanwarden.analysis.catalog import build_catalog
from scanwarden.analysis.context import ScanContext
from scanwarden.analysis.definitions import FindingDefinition, MeasurementDefinition
from scanwarden.analysis.measurements import build_measurements
from scanwarden.analysis.results import AnalyzerResult, Skipped, StageResult
from scanwarden.pipeline.registry import ANALYZERS, CATALOG
from scanwarden.pipeline.run import run_pipeline
from scanwarden.schemas.report import Route
from tests.support.dicom import MPRAGE, build_axial_series, discover_scans, save_datasets

EXAMPLE_SERIES = {
    "brain": "siemens_t1-mprage-prisma_1",
    "cardiac": "siemens_cine-sax-series-per-slice_1",
    "diffusion": "uih_dwi-grid_1",
    "fmri": "ge_fmri_1",
    "generic": "hitachi_shoulder_1",
    "phantom": "siemens_phantom-acr-t1_1",
}
each_analyzer = pytest.mark.parametrize("analyzer", ANALYZERS, ids=lambda analyzer: analyzer.name)


def run_analyzer(analyzer, scan, models, settings):
    context = ScanContext(scan, settings)
    match = analyzer.match_scan(context)
    if isinstance(match, Match):
        return analyzer.analyze_scan(context, match, models.by_analyzer[analyzer.name])
    return match


@each_analyzer
def test_outputs_are_declared_and_deterministic(analyzer, corpus, models, settings):
    (scan,) = discover_scans(corpus / "dicom" / EXAMPLE_SERIES[analyzer.name])
    first, second = (run_analyzer(analyzer, scan, models, settings) for _ in range(2))
    assert isinstance(first, AnalyzerResult)
    declared = [
        m for m in analyzer.measurements if m.name in first.measurements or not m.is_optional
    ]
    assert list(first.measurements) == [m.name for m in declared]
    assert {finding.code for finding in first.findings} <= CATALOG.findings.keys()
    assert (first.measurements, first.findings) == (second.measurements, second.findings)


@each_analyzer
def test_a_skip_has_a_reason(analyzer, corpus, models, settings):
    (scan,) = discover_scans(corpus / "dicom" / "ge_prostate-adc_1")
    result = run_analyzer(analyzer, scan, models, settings)
    assert (isinstance(result, Skipped), result.reason.endswith(".")) == (True, True)


def test_each_route_has_one_owner():
    owned = [definition.route for analyzer in ANALYZERS for definition in analyzer.routes]
    assert sorted(owned) == sorted(set(Route) - {Route.NONE})


def test_the_registry_does_not_import_torch():
    code = "import sys, scanwarden.pipeline.registry; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_two_definitions_of_one_name_are_rejected():
    with pytest.raises(ValueError, match="snr has two definitions"):
        build_catalog(ANALYZERS, [MeasurementDefinition("snr", "Another SNR")], [])


@pytest.mark.parametrize("values", [{}, {"snr": 1, "undeclared": 2}])
def test_a_missing_or_undeclared_value_is_rejected(values):
    with pytest.raises(ValueError, match="undefined or have no value"):
        build_measurements([CATALOG.measurements["snr"]], values)


@pytest.fixture
def context(tmp_path, settings):
    (scan,) = discover_scans(*save_datasets(build_axial_series(range(3), **MPRAGE), tmp_path))
    return ScanContext(scan, settings)


def test_an_undefined_finding_code_cannot_be_emitted(context, models, monkeypatch):
    finding = FindingDefinition("quality.undeclared", "").create("Message.")
    result = StageResult(findings=[finding])
    monkeypatch.setattr("scanwarden.pipeline.run.check_surplus", lambda _: result)
    with pytest.raises(ValueError, match=r"quality\.undeclared"):
        run_pipeline(context, models)


def test_an_exception_in_an_analyzer_keeps_the_other_results(context, models, monkeypatch):
    def raise_error(*_):
        raise KeyError("text from a header")

    monkeypatch.setattr(type(ANALYZERS[0]), "match_scan", raise_error)
    report = run_pipeline(context, models).report
    assert (report.verdict, report.findings[0].code) == ("error", "analysis.failed")
    assert "text from a header" not in report.model_dump_json()
    assert report.protocol.parameters
