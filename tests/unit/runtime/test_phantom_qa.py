"""The phantom QA record: schedule, overdue alert, sign-off and exports."""

import csv
import json
from datetime import UTC, date, datetime, timedelta
from io import BytesIO

import pytest
from pypdf import PdfReader
from sqlalchemy import select

from scanwarden.errors import NotFoundError, StateError
from scanwarden.outputs.phantom_record import encode_record_csv
from scanwarden.outputs.phantom_record_pdf import encode_record_pdf
from scanwarden.outputs.trend_charts import build_phantom_charts
from scanwarden.schemas.phantom_qa import Period, SignOff
from scanwarden.schemas.report import Measurement, Report, Scanner, Source
from scanwarden.schemas.review import Decision
from scanwarden.storage import phantom_qa
from scanwarden.storage.decisions import record_decision
from scanwarden.storage.reports import add_report, withdraw_report
from scanwarden.storage.tables import DeliveryRow, StudyRow

DAY_SECONDS = 86400
PERIOD = Period(scanner="mr1")


@pytest.fixture
def service(start_service, webhook):
    webhook.start()
    channels = [{"name": "physics", "url": webhook.url}]
    return start_service(alerts={"channels": channels, "weekly_digest": False})


def store_scan(service, days_ago, thickness=5.1, name="acr_slice_thickness", description="ACR T1"):
    """Store a phantom report that was acquired `days_ago`, and return its id."""
    report = Report(
        id=f"{days_ago}-{name}",
        created_at=datetime.now(UTC),
        source=Source(paths=("a",), series_uids=(), instances=11, description=description),
        study_uid=None,
        scanner=Scanner(id="mr1", vendor="GE", model="Artist", field_t=1.5),
        status="final",
        supersedes=None,
        route="none",
        route_reason="",
        analyzer="phantom",
        verdict="pass" if thickness < 5.7 else "fail",
        findings=(),
        measurements={name: Measurement(value=thickness, unit="mm", low=4.3, high=5.7)},
        versions={"scanwarden": "0"},
    )
    with service.data.transaction() as session:
        study = session.merge(
            StudyRow(key="s", last_arrival=service.data.clock.now(), is_open=False)
        )
        add_report(session, report, study)
        phantom_qa.record_phantom_scan(session, report, get_day(service, days_ago))
    return report.id


def get_day(service, days_ago):
    return service.data.clock.get_date() - timedelta(days_ago)


def load_record(service, period=PERIOD, max_days=8):
    with service.data.transaction() as session:
        return phantom_qa.load_record(session, period, get_day(service, 0), max_days)


def sign_off(service, user, *report_ids, **fields):
    with service.data.transaction() as session:
        phantom_qa.sign_off_scans(session, SignOff(report_ids=report_ids, **fields), user)


def list_alert_texts(service):
    with service.data.transaction() as session:
        contents = session.scalars(select(DeliveryRow.content))
        return [notice["text"] for text in contents for notice in json.loads(text)["notices"]]


def test_an_overdue_test_is_alerted_once_a_week(service):
    store_scan(service, 7)
    due_by, alert_counts = get_day(service, -1), []
    for days in (1, 1, 6, 1):
        service.advance(days * DAY_SECONDS)
        service.advance(11)
        alert_counts.append(len(list_alert_texts(service)))
    assert alert_counts == [0, 1, 1, 2]
    assert (
        f"phantom.overdue: The ACR phantom scan was due by {due_by}" in list_alert_texts(service)[0]
    )


def test_only_a_current_valid_acr_scan_meets_the_schedule(service):
    store_scan(service, 20)
    store_scan(service, 0, name="phantom_snr")
    rejected, superseded = store_scan(service, 1), store_scan(service, 2)
    rejection = Decision(decision="rejected", user="physicist", decided_at=datetime.now(UTC))
    with service.data.transaction() as session:
        record_decision(session, rejected, rejection)
        withdraw_report(session, superseded)
    schedule = load_record(service).schedule
    assert (schedule.last_test, schedule.is_overdue) == (get_day(service, 20), True)
    assert not load_record(service, max_days=0).schedule.is_overdue


def test_a_future_date_does_not_postpone_the_next_test(service):
    store_scan(service, -400)
    assert load_record(service).schedule.last_test <= date.today()  # noqa: DTZ011


def test_a_period_has_its_own_scans_and_gaps(service):
    for days_ago in (3, 38, 31, 10, 60):
        store_scan(service, days_ago)
    record = load_record(service, Period(scanner="mr1", since=get_day(service, 38)))
    assert [scan.acquired_on for scan in record.scans] == [
        get_day(service, n) for n in (38, 31, 10, 3)
    ]
    assert [(gap.start, gap.end) for gap in record.gaps] == [
        (get_day(service, 31), get_day(service, 10))
    ]
    ((chart,),) = build_phantom_charts(record.scans).values()
    first, second, third, _ = (point.x for point in chart.points)
    assert third - second == pytest.approx(3 * (second - first), abs=0.5)
    assert [label for _, label in chart.limits] == ["Limit 4.3", "Limit 5.7"]
    with pytest.raises(NotFoundError):
        load_record(service, Period(scanner="another"))


def test_a_sign_off_needs_a_name_and_for_a_failure_a_comment(service):
    passed, failed = store_scan(service, 1), store_scan(service, 0, thickness=7)
    with pytest.raises(StateError, match="needs a name"):
        sign_off(service, "local", passed)
    with pytest.raises(StateError, match="needs a comment"):
        sign_off(service, "physicist", passed, failed, comment=" ")
    assert [scan.is_signed_off for scan in load_record(service).scans] == [False, False]
    sign_off(service, "local", passed, name="Physicist 1")
    sign_off(service, "physicist", failed, comment="Service called.", name="Someone else")
    users = [scan.decision.user for scan in load_record(service).scans if scan.is_signed_off]
    assert users == ["Physicist 1 (no login)", "physicist"]


def test_the_exports_have_values_limits_and_sign_offs_and_keep_text_as_text(service):
    store_scan(service, 30, description="=<b>ACR")
    sign_off(service, "physicist", store_scan(service, 0, thickness=7), comment="Service called.")
    record = load_record(service)
    first, second = csv.DictReader(encode_record_csv(record).decode("utf-8-sig").splitlines())
    assert (first["protocol"], first["signed_off_by"]) == ("'=<b>ACR", "")
    columns = ("acr_slice_thickness", "acr_slice_thickness_max", "verdict", "signed_off_by")
    assert [second[column] for column in columns] == ["7.0", "5.7", "fail", "physicist"]
    text = " ".join(
        page.extract_text() for page in PdfReader(BytesIO(encode_record_pdf(record))).pages
    )
    for part in (
        "=<b>ACR",
        "30 days",
        "4.3 to 5.7 mm",
        "Signed off by physicist",
        "Not signed off: 1",
    ):
        assert part in text
