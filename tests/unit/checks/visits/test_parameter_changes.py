from scanwarden.checks.visits.features import AnalyzedScan, ScanFeatures
from scanwarden.checks.visits.parameter_changes import check_parameter_changes
from scanwarden.schemas.report import Acquisition, Finding, Route
from tests.support.trial_reports import build_report


def build_scan(name, *findings, site="A", **parameters):
    parameters["protocol_name"] = name
    protocol = Acquisition(parameters=parameters, is_derived=False, checked_against=())
    update = {"protocol": protocol, "route": Route.BRAIN_T1, "findings": findings, "visit": "V1"}
    return AnalyzedScan(build_report("s1", site=site).model_copy(update=update), ScanFeatures())


def check_visit(scans, last_visit):
    return [check_parameter_changes(scan, scans, [last_visit]) for scan in scans]


def test_each_echo_has_its_counterpart_and_an_additional_series_is_no_change():
    echoes = [build_scan("me", te_ms=2), build_scan("me", te_ms=6)]
    *same, additional = check_visit([*echoes[::-1], build_scan("2d", te_ms=12)], echoes)
    assert [item[1:] for item in same] == [((), None)] * 2
    assert (additional.findings, "additional" in additional.not_run_reason) == ((), True)


def test_the_message_has_the_earlier_value_unless_it_is_another_sites():
    scan = build_scan("t1", voxel_mm=(1, 1, 1.2), flip_deg=9)
    earlier = (build_scan("t1", site=x, voxel_mm=(1.2, 1, 1), flip_deg=8) for x in "AB")
    messages = [x.message for item in earlier for x in check_visit([scan], [item])[0].findings]
    assert messages == [
        "Flip angle is 9 degrees; it was 8 degrees at visit V1.",
        "Flip angle is 9 degrees; it differed at visit V1.",
    ]


def test_a_corrected_deviation_needs_no_review():
    deviation = Finding(code="protocol.deviation", severity="review", message="", parameter="te_ms")
    (outcome,) = check_visit([build_scan("t1", te_ms=3)], [build_scan("t1", deviation, te_ms=5)])
    assert [finding.severity for finding in outcome.findings] == ["info"]
