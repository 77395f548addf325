"""Every corpus series gets the route in series.csv, by each way in."""

import csv
import json
import re

import pytest
from pydicom import dcmread

from tests.support.service import RunningService, run_cli, run_storescu
from tests.support.validation import check_schema, list_iod_errors

# The series that are faulty, with the verdict and its finding.
FAULTS = {
    "philips_phantom-t1ffe-missingslice_1": ("fail", "series.incomplete"),
    "siemens_fmri-enhanced-interrupted_1": ("fail", "series.incomplete"),
    "philips_shoulder-j2k-lossy_1": ("review", "input.lossy"),
    "siemens_fmri-mosaic_1": ("review", "quality.motion"),  # the head turns in its second volume
    "hyperfine_enhanced-noise_1": ("fail", "quality.no_signal"),
    "philips_enhanced-anat-noise_1": ("fail", "quality.no_signal"),
    "philips_mixed-orientation-noise_1": ("fail", "quality.no_signal"),
}
# The series that are no MR acquisition.
UNMEASURED = re.compile("derived|adc|charset|capture|_sr-|rawdata")


@pytest.fixture(scope="module")
def series_groups(corpus):
    """The series, in groups within which no two share a UID."""
    groups = []
    for row in csv.DictReader((corpus / "dicom" / "series.csv").read_text().splitlines()):
        row["path"] = corpus / "dicom" / row["folder"]
        row["files"] = sorted(row["path"].rglob("*.dcm"))
        row["uids"] = {dcmread(f, stop_before_pixels=True).SeriesInstanceUID for f in row["files"]}
        free = (g for g in groups if all(row["uids"].isdisjoint(other["uids"]) for other in g))
        if (group := next(free, None)) is None:
            groups.append(group := [])
        group.append(row)
    assert sum(map(len, groups)) == 52
    return groups


def assert_expected_routes(rows, reports):
    for row in rows:
        name = row["folder"]
        own = [report for report in reports if row["uids"] & set(report["source"]["series_uids"])]
        assert {report["route"] for report in own} == {row["route"]}, name
        assert len(own) == 1 or row["route"] == "none", name
        usual = "review" if row["route"] == "cardiac-sax" else "pass"
        expected, code = FAULTS.get(name, (usual, None))
        for report in own:
            check_schema(report)
            findings = {finding["code"]: finding for finding in report["findings"]}
            is_measured = not (UNMEASURED.search(name) or "a phase image" in report["route_reason"])
            outcome = (report["verdict"], bool(report["analyzer"]), "sr" in report["files"])
            assert outcome == (expected if is_measured else "skipped", is_measured, True), name
            assert code is None or code in findings, name
            if "phantom" in name and "t1" in name:
                assert findings["anatomy.mismatch"]["severity"] == "info", name
            if row["route"] == "cardiac-sax":
                # The GE cines are of patients with heart failure, and the other has wide gaps.
                raised = {code for code, item in findings.items() if item["severity"] == "review"}
                assert ("cardiac.outlier" if "ge_" in name else "cardiac.coverage") in raised, name
                assert not any(code.startswith("quality.") for code in raised), name
                assert report["files"].keys() == {"sr", "segmentation", "figure"}, name


def test_through_screen(series_groups, dciodvfy, tmp_path):
    for rows in series_groups:
        result = run_cli("screen", *(row["path"] for row in rows), "--out", tmp_path, "--json")
        reports = [json.loads(line) for line in result.stdout.splitlines()]
        assert_expected_routes(rows, reports)
        for report in reports:
            errors = list_iod_errors(dciodvfy, report["files"]["sr"])
            # These cines have UIDs with leading zeros, and their SRs have to repeat them.
            if "ge_cine" in report["source"]["paths"][0]:
                errors = [
                    e for e in errors if not re.search("Leading zeroes|invalid data values", e)
                ]
            assert errors == [], report["source"]["paths"][0]


def test_over_the_network(series_groups, dcmtk, tmp_path_factory):
    for rows in series_groups:
        overrides = {"workers__count": 2} if len(rows) > 9 else {}
        service = RunningService(tmp_path_factory.mktemp("service"), overrides)
        try:
            for row in rows:
                run_storescu(dcmtk, service.port, row["files"])
            assert_expected_routes(
                rows, service.wait_for_final_reports(sum(len(row["files"]) for row in rows))
            )
        finally:
            service.kill()
