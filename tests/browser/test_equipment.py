"""The scanner records in Chromium, by keyboard."""

import pytest
from playwright.sync_api import expect

from tests.support.scanners import send_scan


@pytest.fixture
def service(start_service):
    return start_service()


def press_enter(page, role, name):
    """Activate a control by keyboard, and wait for the page that follows."""
    with page.expect_navigation():
        page.get_by_role(role, name=name).last.press("Enter")


def test_a_scanner_is_named_and_split(service, open_dashboard):
    for station in ("MR1", "MR2"):
        send_scan(service, "45001", station)
    page = open_dashboard(service)
    page.goto("/equipment")
    expect(page.get_by_role("row").last).to_contain_text("45001MR1MR2PACSsyngo MR E11")
    press_enter(page, "link", "Siemens Prisma, MR2")
    page.get_by_role("textbox", name="Name").press_sequentially("<Room> 1")
    press_enter(page, "textbox", "Name")
    expect(page.get_by_role("heading", level=1)).to_have_text("<Room> 1")
    press_enter(page, "button", "Split off")
    expect(page.get_by_role("region", name="Changes")).to_contain_text(
        "Split Siemens Prisma, MR2 from <Room> 1."
    )
    press_enter(page, "link", "All records")
    expect(page.locator("a.row")).to_have_text(["<Room> 1", "Siemens Prisma, MR2"])


def test_a_suggested_merge_is_accepted_undone_and_made_again(service, open_dashboard):
    for station in ("MR1", "MR2"):
        send_scan(service, station=station)
    page = open_dashboard(service)
    page.goto("/equipment")
    press_enter(page, "button", "Merge them")
    expect(page.locator("a.row")).to_have_count(1)
    press_enter(page, "link", "Siemens Prisma")
    press_enter(page, "button", "Undo the merge")
    expect(page.get_by_role("definition").nth(2)).to_have_text("MR1")
    page.get_by_label("Another record").press("ArrowDown")
    press_enter(page, "button", "Merge into this one")
    expect(page.get_by_role("definition").nth(2)).to_have_text("MR1, MR2")


def test_an_anonymized_sender_is_assigned_and_a_suggestion_declined(service, open_dashboard):
    for station in ("MR1", "MR2"):
        send_scan(service, station=station)
    send_scan(service, "ANON", "ANON", "GATEWAY")
    page = open_dashboard(service)
    page.goto("/equipment")
    press_enter(page, "button", "They are different")
    page.get_by_role("combobox").press("ArrowDown")
    press_enter(page, "button", "Assign")
    expect(page.get_by_role("region")).to_have_count(0)
    expect(page.get_by_role("row", name="Siemens Prisma, MR1")).to_contain_text("GATEWAY")
