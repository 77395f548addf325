"""The index.html and the letters of `screen`, opened from disk."""

import csv

import pytest
from PIL import Image
from playwright.sync_api import expect

from scanwarden.outputs.trial_pages.writing import write_trial_pages
from scanwarden.schemas.report import Check
from tests.support.trial_reports import INCOMPLETE, MOTION, build_report

REPORTS = [
    build_report("s1", MOTION),
    build_report("s2", MOTION, site="B"),
    build_report("s3", INCOMPLETE, site="B"),
    build_report("s10"),
]


@pytest.fixture
def open_index(page, tmp_path):
    """A function that runs the last step of `screen` on reports, and opens its page."""

    def open_index(reports):
        outcomes = write_trial_pages(reports, [], tmp_path)
        page.goto("about:blank")
        page.goto((tmp_path / "index.html").as_uri())
        return outcomes

    return open_index


def press_keys(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def export_decisions(page, directory):
    with page.expect_download() as download:
        page.keyboard.press("e")
    download.value.save_as(path := directory / download.value.suggested_filename)
    return path


def test_keyboard_decisions_survive_a_reload_and_reach_the_next_run(page, open_index, tmp_path):
    open_index(REPORTS)
    press_keys(page, "j", "j", "a", "j", "r", "c")
    page.keyboard.insert_text(comment := '=Blurred, "badly"\nrepeat')
    page.reload()
    expect(page.locator("#comment")).to_have_value(comment)
    expect(page.locator("#export-notice")).to_contain_text("2 decisions")
    export = export_decisions(page, tmp_path)
    expect(page.locator("#import-notice")).to_contain_text(export.name)
    with export.open(encoding="utf-8-sig", newline="") as file:
        assert [row["comment"] for row in csv.DictReader(file)] == ["", f"'{comment}"]

    outcomes = open_index([*REPORTS, build_report("s0")])
    assert [outcomes[r.id].status for r in REPORTS] == ["accepted", "repeat", "resend", "accepted"]
    expect(page.locator("#notices")).to_be_empty()
    press_keys(page, "j", "u")
    export_decisions(page, tmp_path)
    page.locator("#sites tr", has_text="B").get_by_role("link").click()
    expect(page.locator("#repeat .comment")).to_have_text(comment)
    assert open_index(REPORTS)[REPORTS[1].id].status == "review"


def test_an_unexported_decision_is_shown_but_not_applied_after_a_change(page, open_index, tmp_path):
    open_index(REPORTS[:1])
    page.keyboard.press("a")
    open_index([build_report("s1", MOTION, values={"snr": 5})])
    expect(page.locator("#detail-heading")).to_contain_text("that decision is not applied")
    expect(page.locator("#scans .badge")).to_have_text("To review")
    export_decisions(page, tmp_path)
    assert open_index(REPORTS[:1])[REPORTS[0].id].status == "accepted"


def test_the_table_is_sorted_filtered_and_paged(page, open_index):
    open_index([*REPORTS, *(build_report(f"t{n}", site="C") for n in range(100))])
    subjects = page.locator("#scans td.subject")
    expect(page.locator("#sites td:first-child")).to_have_text(["B", "A", "C"])
    page.get_by_role("button", name="Next").click()
    expect(subjects).to_have_text(["t96", "t97", "t98", "t99"])
    page.locator("#sites tr", has_text="B").locator("button.action").click()
    expect(subjects).to_have_text(["s3"])
    page.select_option("#status-filter", "")
    page.select_option("#group-filter", "A")
    page.locator("#scans").get_by_role("button", name="Subject").dblclick()
    expect(subjects).to_have_text(["s10", "s1"])
    page.keyboard.press("/")
    page.keyboard.type("quality.motion")
    expect(subjects).to_have_text(["s1"])
    expect(page.locator("#notices")).to_be_empty()


def test_an_outlier_opens_its_figure_in_a_moved_directory_without_sites(page, tmp_path):
    (original := tmp_path / "qc" / "reports").mkdir(parents=True)
    Image.new("L", (7, 7)).save(original / "figure.png")
    not_run = Check(name="input.lossy", status="not_run", reason="it is not recorded")
    outlier = build_report(
        None,
        site=None,
        values={"snr": 3},
        files={"figure": "qc/reports/figure.png"},
        checks=[not_run],
    )
    others = [build_report(f"s{n}", site=None, values={"snr": 20 + n}) for n in range(8)]
    write_trial_pages([outlier, *others], [], original.parent)
    moved = original.parent.rename(tmp_path / "moved #1")
    assert not (moved / "sites").exists()
    page.goto((moved / "index.html").as_uri())
    expect(page.locator("#sites")).to_contain_text("Siemens Prisma 3 T")
    page.get_by_role("button", name="Distributions").click()
    page.locator("[data-measure=snr] .outlier").click()
    expect(page.locator("#detail")).to_contain_text("Lossless pixels: it is not recorded.")
    expect(page.locator("#detail img")).to_have_js_property("naturalWidth", 7)


def test_markup_in_labels_stays_text(page, open_index):
    text = "</script><!--<img src=x onerror=alert(1)>$data {{1}} #?%"
    finding = MOTION.model_copy(update={"message": text})
    open_index([build_report(text, finding, site=text, visit="__proto__")])
    expect(page.locator("#scans td.site")).to_have_text(text)
    page.get_by_role("button", name="Distributions").click()
    expect(page.locator("img")).to_have_count(0)
    page.get_by_role("link", name="Letter").click()
    expect(page.locator("h1")).to_contain_text(text)
    expect(page.locator("img")).to_have_count(0)
