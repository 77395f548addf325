"""Which scanners need attention, and in which order."""

import pytest

from scanwarden.checks.definitions import DEVIATION
from scanwarden.pipeline.registry import CATALOG
from scanwarden.runtime.attention_reasons import explain_activity
from scanwarden.runtime.scanner_status import list_scanner_statuses
from scanwarden.schemas.exam import RepeatStatistics
from scanwarden.schemas.report import Severity
from scanwarden.schemas.scanner_status import ScannerActivity
from scanwarden.storage.phantom_qa import record_phantom_scan
from scanwarden.storage.reports import get_report
from scanwarden.storage.tables import WorklistRow
from tests.support.drift import SimulatedScanner

DAY_SECONDS = 86400


def list_reasons(service):
    with service.data.transaction() as session:
        statuses = list_scanner_statuses(session, service.data.clock, service.components.settings)
    return [(status.name, [reason.code for reason in status.reasons]) for status in statuses]


def test_scanners_are_ranked_by_their_most_severe_reason(start_service):
    service = start_service()
    healthy, deviating, failed = (SimulatedScanner(service, name, name) for name in "abc")
    healthy.add_scans([0])
    deviating.add_scans([0], verdict="review", findings=[DEVIATION.create("TE", Severity.REVIEW)])
    fault = CATALOG.get_finding("phantom.uniformity").create("Low", Severity.FAIL)
    failed.add_scans([0], verdict="fail", findings=[fault])
    with service.data.transaction() as session:
        session.query(WorklistRow).filter_by(scanner="b").one().is_checked = True
        report_id = session.query(WorklistRow).filter_by(scanner="c").one().id
        record_phantom_scan(session, get_report(session, report_id), None)
    assert list_reasons(service) == [("c", ["phantom_failed"]), ("b", ["deviations"]), ("a", [])]


def test_silence_is_relative_to_the_usual_interval_and_ends_with_retirement(start_service):
    service = start_service()
    daily, weekly = (SimulatedScanner(service, name, name) for name in ("daily", "weekly"))
    for day in range(8):
        service.advance(DAY_SECONDS)
        for scanner in (daily, weekly) if day % 7 == 0 else (daily,):
            scanner.add_scans([day])
    silent_names = []
    for days in (3, 2, 10, 20):
        service.advance(days * DAY_SECONDS)
        silent_names.append([name for name, codes in list_reasons(service) if codes == ["silent"]])
    assert silent_names == [[], ["daily"], ["daily", "weekly"], []]


@pytest.mark.parametrize(
    ("count", "total", "is_high"), [(2, 4, False), (3, 30, True), (3, 31, False)]
)
def test_a_high_repeat_rate_needs_several_repeats(count, total, is_high):
    repeats = RepeatStatistics(
        scanner="a",
        protocol=None,
        series_count=total,
        repeat_count=count,
        repeat_rate=count / total,
        lost_minutes=0,
        unknown_duration_count=0,
    )
    assert bool(list(explain_activity("a", ScannerActivity(repeats=repeats)))) == is_high
