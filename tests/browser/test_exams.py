"""The radiographer's pages in Chromium."""

import re
from datetime import date

import pytest
from playwright.sync_api import expect

from tests.support.dicom import build_image
from tests.support.exams import (
    MOTION,
    OUTLIER,
    build_report,
    receive_and_settle,
    store_decision,
    store_reports,
)
from tests.support.records import build_series, copy_images, identify_patient


@pytest.fixture
def service(start_service):
    return start_service()


@pytest.fixture
def page(service, open_dashboard):
    page = open_dashboard(service)
    page.clock.install()
    return page


def wait_for_refresh(page):
    with page.expect_response(page.url.partition("#")[0]):
        page.clock.fast_forward(3000)


def submit_search(page, text):
    page.keyboard.press("/")
    page.keyboard.press("Control+a")
    page.keyboard.insert_text(text)
    press_to_navigate(page, "Enter")


def press_to_navigate(page, key):
    with page.expect_navigation():
        page.keyboard.press(key)


def send_series(service, number, name, depths):
    identity = {
        "SeriesInstanceUID": f"1.1.{number}",
        "SeriesNumber": number,
        "StudyDate": "20260302",
    }
    receive_and_settle(
        service, build_series("A", depths=depths, SeriesDescription=name, **identity)
    )


def test_a_radiographer_repeats_a_series_by_keyboard(service, page):
    send_series(service, 5, "T2 tra", (0, 5, 15, 20))
    page.goto("/")
    exam, series = page.locator("tr.exam"), page.locator(".series-list li")
    expect(exam).to_contain_text("Resend or repeat series 5, T2 tra: images missing")
    expect(exam).to_contain_text("2026-03-02")
    page.keyboard.press("j")
    press_to_navigate(page, "Enter")
    expect(exam.get_by_role("link", expanded=True)).to_be_focused()
    expect(series.locator("img")).to_have_js_property("naturalWidth", 160)
    send_series(service, 6, "T2 tra rpt", range(0, 25, 5))
    wait_for_refresh(page)
    expect(series).to_contain_text(["Repeated as series 6, T2 tra rpt", "6. T2 tra rpt"])
    expect(exam).not_to_contain_text("images missing")
    expect(page.locator("#to-review")).to_be_empty()
    page.keyboard.press("j")
    press_to_navigate(page, "Enter")
    expect(page.locator("h1")).to_contain_text("T2 tra")


def test_a_three_plane_localizer_is_one_row(service, page):
    planes = ([1, 0, 0, 0, 1, 0], [0, 1, 0, 0, 0, -1], [1, 0, 0, 0, 0, -1])
    receive_and_settle(
        service, (build_image(ImageOrientationPatient=p, SeriesDescription="Loc") for p in planes)
    )
    page.goto("/")
    expect(page.locator("tr.exam")).to_contain_text("1 series")
    page.locator("tr.exam a").click()
    page.get_by_role("link", name="Open the exam").click()
    expect(page.get_by_role("link", name="PDF")).to_be_visible()
    expect(page.locator(".series-list li")).to_have_count(1)


def test_search_by_either_name_without_accents_and_by_exam_date(service, page):
    images = build_series("A", StudyDate="20250131", SpecificCharacterSet="ISO_IR 192")
    for patient in (identify_patient("A"), {"PatientName": "Müller^José"}):
        receive_and_settle(service, copy_images(images, **patient))
    store_reports(service, build_report(1, "T1", exam=2), name="Lefevre Zoe")
    page.goto("/")
    names = page.locator("tr.exam a")
    for text, name in (
        ("muller", "Müller José"),
        ("PtAx Test", "Müller José"),
        ("Lefèvre", "Lefevre Zoe"),
    ):
        submit_search(page, text)
        expect(names).to_have_text([name])
    page.goto("/")
    page.get_by_label("Exam date to").fill("2025-01-31")
    press_to_navigate(page, "Enter")
    expect(names).to_have_text(["Müller José"])


def test_trial_filters(service, page):
    for exam, site in enumerate(("leeds", "york")):
        store_reports(service, build_report(1, "T1", exam=exam, site=site, subject=f"S{exam}"))
    page.goto("/")
    page.get_by_label("Site").fill("york")
    press_to_navigate(page, "Enter")
    expect(page.locator("tr.exam")).to_contain_text("Subject S1 · Site york")
    expect(page.get_by_role("link", name="Export CSV")).to_have_attribute(
        "href", re.compile("york")
    )


def test_a_rejected_pass_shows_as_rejected(service, page):
    key = store_reports(service, report := build_report(5, "T1"))
    store_decision(service, report, "rejected")
    page.goto(f"/?open={key}")
    expect(page.locator("tr.exam")).to_contain_text("A reviewer rejected series 5, T1")
    expect(page.locator(".series-list .badge")).to_have_text("Rejected")
    expect(page.locator("main .pass")).to_have_count(0)


def test_next_to_review_goes_through_the_whole_list(service, page):
    reports = [build_report(1, f"Scan {exam}", MOTION, exam=exam) for exam in range(3)]
    store_reports(service, *reports)
    page.goto(f"/reports/{reports[2].id}")
    for exam in (1, 0, 2):
        page.get_by_role("link", name="Next to review").press("Enter")
        expect(page.locator("h1")).to_contain_text(f"Scan {exam}")


def test_anatomy_findings_have_their_own_list(service, page):
    store_reports(service, build_report(5, "T1", OUTLIER), build_report(6, "T2", MOTION, exam=2))
    page.goto("/")
    expect(page.locator("tr.exam")).to_contain_text(["Repeat series 6, T2", "Nothing to repeat"])
    page.goto("/anatomy")
    expect(page.locator("a.row")).to_have_text(["5. T1"])
    expect(page.locator("main")).not_to_contain_text("repeat", ignore_case=True)


def test_the_live_page_follows_the_scanner_and_reports_a_lost_connection(service, page):
    store_reports(service, build_report(1, "T1"), exam_date=date.today())  # noqa: DTZ011
    page.goto("/live")
    page.keyboard.press("j")
    press_to_navigate(page, "Enter")
    advice, notice = page.locator(".live-advice h2"), page.get_by_text("Connection lost")
    expect(advice).to_have_text("Nothing to repeat")
    next_exam = build_report(5, "T1 MPRAGE", MOTION, OUTLIER, exam=2)
    store_reports(service, next_exam, name="Secret Person", exam_date=date.today())  # noqa: DTZ011
    store_reports(service, build_report(2, "Late"), build_report(1, "Old exam", exam=3))
    wait_for_refresh(page)
    expect(advice).to_have_text("Repeat series 5, T1 MPRAGE: motion")
    assert not re.search("Secret|ID-1|Anatomy", page.locator("main").inner_html())
    expect(notice).to_be_hidden()
    held_requests = []
    page.route("**/live/*", lambda route: held_requests.append(route))
    with page.expect_request("**/live/*"):
        page.clock.fast_forward(11_000)
    expect(notice).to_be_visible()
    # The reply's clock may read the same second as the page's.
    page.locator("#live-clock").evaluate("clock => { clock.firstChild.data = '' }")
    held_requests[0].continue_()
    expect(notice).to_be_hidden()


def test_the_scanner_page_shows_repeats_and_lost_minutes(service, page):
    store_reports(
        service, build_report(5, "T1", MOTION), build_report(6, "T1"), duration_seconds=330
    )
    store_reports(service, build_report(7, "T2", MOTION), build_report(8, "T2_2"))
    page.goto("/scanners/mr1")
    rows = page.locator("#repeats tbody tr")
    expect(rows).to_have_text(["T11 of 250.0%5.5", "T21 of 250.0%Unknown"])
