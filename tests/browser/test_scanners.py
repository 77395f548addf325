"""The physicist's pages in Chromium, on SIMULATED phantom measurements."""

from itertools import pairwise

import pytest
from playwright.sync_api import expect

from tests.support.drift import LOW_SNR, USUAL_SNR, SimulatedScanner


@pytest.fixture
def scanner(start_service):
    return SimulatedScanner(start_service(baselines={"min_scanner_scans": 12}))


@pytest.fixture
def page(scanner, open_dashboard):
    return open_dashboard(scanner.service)


def press_on(page, control, key="Enter"):
    """Move the focus to `control` with the Tab key alone, and press `key`."""
    expect(control).to_be_visible()
    for _ in range(60):
        if control.evaluate("element => element === document.activeElement"):
            return page.keyboard.press(key)
        page.keyboard.press("Tab")
    raise AssertionError(f"The Tab key does not reach {control}.")


def test_a_physicist_finds_acknowledges_and_accepts_a_drift_by_keyboard(scanner, page):
    SimulatedScanner(scanner.service, "ge-77b1d0", "Annex 1.5T").add_scans([0])
    scanner.add_scans(range(12))
    scanner.add_scans(range(12, 17), LOW_SNR)
    page.goto("/scanners")
    expect(page.locator("a.row")).to_have_text(["East wing 3T", "Annex 1.5T"])
    expect(page.locator(".attention")).to_contain_text("has drifted since 2025-01-13")

    # Neither an approval nor an older scan hides the drift.
    press_on(page, page.get_by_role("link", name="Approve the baselines"))
    press_on(page, page.get_by_role("button", name="Approve the proposed baseline"))
    expect(page.get_by_role("cell", name="Version 1")).to_be_visible()
    scanner.add_scans([-5])
    page.goto("/scanners")
    press_on(page, page.get_by_role("link", name="Review the drift"))
    press_on(page, page.get_by_label("Your name").first, "J")
    page.keyboard.press("Tab")
    page.keyboard.type("Service is booked\n")
    expect(page.locator("#drift-1")).to_contain_text("Acknowledged by J (no login)")
    expect(page.locator("#drift-1")).to_contain_text("Service is booked")

    press_on(page, page.get_by_text("The change is intended"))
    press_on(page, page.get_by_role("button", name="Accept as the new state"))
    expect(page.locator("#drift-1 .badge")).to_have_text("accepted")
    page.goto("/scanners")
    expect(page.get_by_text("No scanner needs attention.")).to_be_visible()


def test_an_early_drift_that_arrives_newest_first_is_charted_by_date(scanner, page):
    scanner.add_scans([40, 20, *range(15, 7, -1)], LOW_SNR)
    scanner.add_scans(range(7, -1, -1), USUAL_SNR)
    page.goto(f"/scanners/{scanner.id}")
    expect(page.locator("h1")).to_have_text("East wing 3T")
    expect(page.locator("#drift-1 h2")).to_contain_text("since 2025-01-09")
    expect(page.locator("figcaption")).to_have_text(
        "Signal-to-noise ratio of the phantom (no unit)"
    )
    expect(page.locator(".limit-label")).to_contain_text(["3 SD 3", "+3 SD 4"])
    expect(page.locator(".time-label").last).to_have_text("2025-02-14")
    expect(page.locator("circle.outside")).to_have_count(10)
    positions = page.locator(".charts circle").evaluate_all(
        "all => all.map(c => c.cx.baseVal.value)"
    )
    *_, five_days, twenty_days = (b - a for a, b in pairwise(positions))
    assert twenty_days == pytest.approx(4 * five_days, abs=1)


def test_a_double_click_on_roll_back_is_one_step_that_can_be_undone(scanner, page):
    scanner.add_scans(range(12))
    for action in ("approve", "refit", "approve"):
        assert page.request.post(f"{scanner.path}/{action}").ok
        scanner.settle_reports()
    page.goto(f"/baselines/{scanner.baseline_id}")
    states, button = page.locator("#versions .badge"), page.get_by_role("button", name="Roll back")
    with page.expect_request("**/rollback") as first:
        button.click()
    expect(states).to_have_text(["withdrawn", "active"])
    # The second click lands on the reloaded page, and the first request arrives once more.
    button.hover()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    repeated = page.request.post(first.value.url, data=first.value.post_data_json).json()
    assert repeated["active_version"] == 1
    press_on(page, page.get_by_role("button", name="Undo the rollback"))
    expect(states).to_have_text(["active", "replaced"])
    actions = [entry["action"] for entry in page.request.get(scanner.path).json()["actions"]]
    assert actions[3:] == ["rollback", "restore"]
