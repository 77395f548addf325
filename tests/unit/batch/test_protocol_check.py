"""`scanwarden protocol check` gives the protocol findings of `screen`, without reading pixels."""

import csv
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import pytest
from typer.testing import CliRunner

import scanwarden
from scanwarden.analysis.context import ScanContext
from scanwarden.batch import protocol_check, screening
from scanwarden.cli import options
from scanwarden.cli.app import app
from scanwarden.cli.commands import protocol_check as command
from scanwarden.schemas.report import PIXEL_CHECK, CheckStatus, Report
from scanwarden.utils import logs
from tests.support.archives import encode_series, encode_zip, write_files
from tests.support.dicom import build_axial_series, build_uids, save_datasets

PROTOCOL = b"""
applies_to = { protocol_name = "t1" }
parameters = { te_ms = 3 }
required_series = ["flair"]
"""


@pytest.fixture(autouse=True)
def _write_exams(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(screening, "create_worker_pool", lambda _: ThreadPoolExecutor(1))
    monkeypatch.setattr(protocol_check, "WorkerPool", lambda *_: ThreadPoolExecutor(1))
    # These would change the state of the test process.
    monkeypatch.setattr(options, "_fork_workers", lambda _: nullcontext())
    monkeypatch.setattr(logs, "configure_logging", lambda _: None)
    monkeypatch.setattr(command, "accelerate_imports", nullcontext)
    monkeypatch.setattr(command, "exit_on_sigterm", lambda: None)
    write_files(Path("protocols"), [("t1.toml", PROTOCOL)])
    for index, name in enumerate(("t1", "flair")):
        uids = build_uids(1) | {"SeriesInstanceUID": f"1.1.{index}", "SeriesNumber": index + 1}
        series = build_axial_series(range(3), ProtocolName=name, EchoTime=3, **uids)
        save_datasets(series, Path("good"))
    members = encode_series(ProtocolName="t1", EchoTime=5, **build_uids(2))
    Path("bad.zip").write_bytes(encode_zip(members))


def run_check(*arguments):
    return CliRunner().invoke(app, ["protocol", "check", "--protocols=protocols", *arguments])


def read_findings_table(directory):
    with Path(directory, "visit_findings.csv").open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("paths", [("good", "bad.zip"), ("scans.csv",)])
def test_the_findings_are_those_of_screen_and_no_pixel_is_read(paths, monkeypatch):
    def select_fields(report):
        findings = [item for item in report.findings if item.code.startswith("protocol.")]
        return report.id, report.source, report.labels, report.protocol, findings

    Path("scans.csv").write_text("path,subject,visit\ngood,S1,1\nbad.zip,S2,1\n")
    expected = list(scanwarden.screen(paths, out="screened", protocols="protocols"))
    monkeypatch.delattr(ScanContext, "_decode_pixels")
    monkeypatch.delattr(ScanContext, "_verification_errors")
    result = run_check(*paths, "--json", "--out=checked")
    reports = list(map(Report.model_validate_json, result.stdout.splitlines()))
    assert list(map(select_fields, reports)) == list(map(select_fields, expected))
    assert (result.exit_code, [r.verdict for r in reports]) == (1, ["pass", "skipped", "review"])
    for report in reports:
        assert PIXEL_CHECK in [check.name for check in report.list_checks(CheckStatus.NOT_RUN)]
    rows = read_findings_table("checked")
    assert [row["code"] for row in rows] == ["study.missing_series"]
    assert rows == read_findings_table("screened")


def test_the_output_names_each_finding_and_what_was_not_checked():
    result = run_check("good", "bad.zip")
    for text in ("Echo time is 5 ms", "no series 'flair'", "no protocol applies", "not pixels"):
        assert text in result.stdout
    assert run_check("good").exit_code == 0


def test_a_missing_series_alone_needs_attention():
    assert run_check(*(f"good/0000{index}.dcm" for index in range(3))).exit_code == 1


def test_an_unreadable_file_is_an_error():
    Path("good/cut.dcm").write_bytes(b"Not an image. " * 20)
    result = run_check("good")
    assert (result.exit_code, "input.unreadable" in result.stdout) == (1, True)


def test_a_wrong_call_exits_with_2():
    Path("screened/.progress").mkdir(parents=True)
    without_protocols = CliRunner().invoke(app, ["protocol", "check", "good"])
    results = without_protocols, run_check("absent"), run_check("good", "--out=screened")
    assert [result.exit_code for result in results] == [2, 2, 2]
