"""The page of a report in Chromium."""

import time
from datetime import datetime, timedelta, timezone
from io import BytesIO

import pytest
from playwright.sync_api import expect
from pypdf import PdfReader

from scanwarden.storage.tables import ReportRow
from tests.support.records import build_series


def settle_report(service, images):
    service.receive(images)
    service.run_until(service.is_settled)
    (row,) = service.select(ReportRow, is_current=True)
    return row.id


def test_an_open_report_leads_to_its_successor_and_back(start_service, open_dashboard):
    service, images = start_service(), build_series("A", depths=(0, 5, 10))
    page, first_id = open_dashboard(service), settle_report(service, images[:2])
    page.clock.install()
    page.goto(f"/reports/{first_id}")
    page.get_by_label("Comment").fill("Two slices suffice")
    with page.expect_navigation():
        page.get_by_role("button", name="Accept").press("Enter")
    second_id = settle_report(service, images[2:])
    page.clock.run_for(3000)
    page.get_by_role("link", name="Open the current report").press("Enter")
    page.wait_for_url(f"**/reports/{second_id}")
    expect(page.locator("#history")).to_contain_text("Two slices suffice")
    page.get_by_role("link", name="Earlier report, 2 images").press("Enter")
    page.wait_for_url(f"**/reports/{first_id}")
    expect(page.get_by_role("button", name="Accept")).to_have_count(0)
    history = page.request.get(f"/api/v1/reports/{first_id}/history").json()["items"]
    assert [(item["id"], item["is_current"]) for item in history] == [
        (second_id, True),
        (first_id, False),
    ]


def test_a_rejected_report_is_shown_as_rejected(start_service, open_dashboard):
    service = start_service()
    page, report_id = open_dashboard(service), settle_report(service, build_series("A"))
    page.goto(f"/reports/{report_id}")
    page.get_by_role("button", name="Reject").press("Enter")
    expect(page.locator(".verdict strong")).to_have_text("rejected")
    expect(page.locator(".verdict strong")).to_have_css("color", "rgb(180, 35, 24)")
    expect(page.locator("#siblings .badge")).to_have_text("rejected")
    assert "REJECTED" in read_pdf_text(page, report_id)


def read_pdf_text(page, report_id):
    content = page.request.get(f"/api/v1/reports/{report_id}/pdf").body()
    return PdfReader(BytesIO(content)).pages[0].extract_text()


@pytest.fixture
def india_time():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "IST-5:30")
        time.tzset()
        yield timezone(timedelta(hours=5.5))
    time.tzset()


def test_pages_and_exports_state_one_time_zone(start_service, open_dashboard, india_time):
    service = start_service()
    report_id = settle_report(service, build_series("A"))
    page = open_dashboard(service, timezone_id="America/Denver")
    created_at = page.request.get(f"/api/v1/reports/{report_id}").json()["created_at"]
    expected = datetime.fromisoformat(created_at).astimezone(india_time)
    page.goto(f"/reports/{report_id}")
    expect(page.locator(".verdict")).to_contain_text(f"{expected:%Y-%m-%d %H:%M}")
    expect(page.locator("footer")).to_contain_text("Times are in IST (UTC+05:30).")
    assert f"{expected:%Y-%m-%d %H:%M} IST" in " ".join(read_pdf_text(page, report_id).split())
    assert expected.isoformat(timespec="seconds") in page.request.get("/api/v1/worklist.csv").text()
