"""The administrator's pages in Chromium: status, deliveries and upload."""

from playwright.sync_api import expect
from pydicom.fileset import FileSet

from scanwarden.storage.senders import list_sender_activity
from scanwarden.storage.tables import DeliveryRow, ReportRow, StudyRow
from tests.support.records import build_series

VERDICTS = ["skipped", "pass", "review", "fail", "error"]


def start_with_destination(start_service, archive, **options):
    destination = archive.peer | {"verdicts": VERDICTS, "objects": ["sr"]} | options
    return start_service(destinations=[destination])


def test_an_administrator_finds_and_clears_an_outage(start_service, open_dashboard, archive):
    service = start_with_destination(start_service, archive)
    page = open_dashboard(service)
    page.goto("/status")
    expect(page.get_by_role("heading", level=1)).to_have_text(
        "Ready, and nothing has arrived lately"
    )
    service.receive(build_series("A", SeriesDescription="t2 tra", SeriesNumber=4))
    service.run_until(lambda: any(row.attempts for row in service.select(DeliveryRow)))
    page.reload()
    expect(page.get_by_text("Deliveries to pacs fail. Waiting: 1.")).to_be_visible()
    page.get_by_role("link", name="all deliveries").press("Enter")
    row = page.get_by_role("row").last
    for text in ("PtAx", "ID-PtAx", "Structured report", "4. t2 tra"):
        expect(row).to_contain_text(text)
    page.set_viewport_size({"width": 820, "height": 1000})
    expect(row.get_by_role("button", name="Discard")).to_be_in_viewport(ratio=1)
    archive.start()
    with page.expect_navigation():
        page.get_by_role("button", name="Retry all that wait").press("Enter")
    service.run_until(lambda: service.select(DeliveryRow, state="delivered"), 0)
    page.goto("/status")
    expect(page.get_by_role("heading", level=1)).to_have_text("Everything is flowing")


def test_retry_on_a_stale_page_sends_nothing_again(start_service, open_dashboard, archive):
    service = start_with_destination(start_service, archive)
    page = open_dashboard(service)
    service.receive(build_series("A"))
    service.run_until(lambda: any(row.attempts for row in service.select(DeliveryRow)))
    page.clock.install(time=0)
    page.clock.pause_at(1000)  # so that the page does not refresh itself
    page.goto("/deliveries")
    archive.start()
    service.run_until(lambda: service.select(DeliveryRow, state="delivered"))
    with page.expect_navigation():
        page.get_by_role("button", name="Retry now").click()
    assert not service.select(DeliveryRow, state="waiting")
    page.get_by_text("More").press("Enter")
    with page.expect_navigation():
        page.get_by_role("button", name="Send again").press("Enter")
    service.run_until(lambda: service.select(DeliveryRow, state="delivered"))
    assert len(archive.received) == 2


def test_a_sender_is_silent_only_after_longer_than_its_weekends(start_service, open_api):
    service = start_service()
    clock, day = service.data.clock, 24 * 3600
    with service.data.transaction() as session:
        for sender, pause_days in (("WEEKEND", 3), ("BROKEN", 5)):
            for index in (index for index in range(24) if index % 7 < 5):
                for exam in range(2):
                    arrival = clock.now() - (pause_days + index + exam / 24) * day
                    key = f"{sender}{index}-{exam}"
                    session.add(
                        StudyRow(key=key, sender=sender, last_arrival=arrival, is_open=False)
                    )
        activity = list_sender_activity(session, clock)
    assert {item.sender: item.is_silent for item in activity} == {"WEEKEND": False, "BROKEN": True}
    (problem,) = open_api(service).get("/api/v1/status").json()["problems"]
    assert problem.startswith("BROKEN has sent nothing since")


def test_an_uploaded_dicomdir_gets_no_report(start_service, open_dashboard, tmp_path):
    attributes = {"StudyDate": "20270101", "StudyTime": "0800", "StudyID": "1", "SeriesNumber": 1}
    file_set, service = FileSet(), start_service()
    for number, image in enumerate(build_series("A", **attributes), 1):
        image.InstanceNumber = number
        file_set.add(image)
    file_set.write(tmp_path / "disc")
    page = open_dashboard(service)
    page.goto("/upload")
    page.get_by_label("Or a whole folder").set_input_files(tmp_path / "disc")
    expect(page.get_by_role("status")).to_have_text(
        "2 of 2 files stored. Housekeeping files, which hold no scan: 1."
    )
    service.run_until(service.is_settled)
    assert len(service.select(ReportRow)) == 1
