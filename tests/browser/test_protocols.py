"""The protocol pages in Chromium, by keyboard."""

from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect

from scanwarden.checks.protocol_files import load_protocols
from scanwarden.storage.tables import BaselineVersionRow
from tests.support.exam_protocols import (
    SERIES_NAMES,
    approve_exam,
    build_exam,
    find_study_key,
    list_findings,
    send_exams,
)

T2 = SERIES_NAMES[0]


@pytest.fixture
def service(start_service):
    return start_service()


@pytest.fixture
def page(service, open_dashboard):
    return open_dashboard(service)


@pytest.fixture
def http(page):
    """A client of the page's own server, since building a second application is slow."""
    page.goto("/healthz")
    with httpx.Client(
        base_url=page.url.removesuffix("/healthz"), trust_env=False, timeout=60
    ) as client:
        yield client


def activate_control(page, role, name):
    """Press Enter on a link or a button, and wait for the page that results."""
    with page.expect_event("load"):
        page.get_by_role(role, name=name).first.press("Enter")


def test_a_protocol_of_20_series_takes_one_approval(service, http, page):
    names = [f"t2_tse_{number}" for number in range(20)]
    key = find_study_key(service, send_exams(service, build_exam(names)))
    page.goto("/protocols")
    activate_control(page, "link", "Brain routine")
    activate_control(page, "link", "Start from the latest exam")
    assert page.url.endswith(key)
    activate_control(page, "button", "Approve the protocol")
    activate_control(page, "link", "Brain routine")
    expect(
        page.get_by_role("cell", name="approved", exact=True).and_(page.locator(".tight"))
    ).to_have_count(20)
    expect(page.get_by_role("button", name="Approve")).to_have_count(0)
    assert [row.state for row in service.select(BaselineVersionRow)] == ["active"] * 20
    study_uid = send_exams(service, build_exam(names[19:], EchoTime=38))
    assert list_findings(http, study_uid) == {
        (names[19], "protocol.deviation", "te_ms", "review"),
        *((None, "study.missing_series", name, "review") for name in names[:19]),
    }


def test_a_learned_protocol_counts_deviations_and_follows_a_new_echo_time(service, http, page):

    def build_exams(count, **attributes):
        times = (2900, 3100, 3000, 2800, 3200)
        return [build_exam((T2,), RepetitionTime=times[n % 5], **attributes) for n in range(count)]

    send_exams(service, *build_exams(10))
    study_uid = send_exams(service, *build_exams(1), *build_exams(1, FlipAngle=70))
    assert list_findings(http, study_uid) == {(T2, "protocol.deviation", "flip_deg", "info")}
    (protocol,) = http.get("/api/v1/protocols").json()["items"]
    page.goto(f"/scanners/{protocol['scanner']}")
    expect(page.get_by_role("row", name="Brain routine")).to_contain_text("1 of 2")
    activate_control(page, "link", "Brain routine")
    activate_control(page, "button", "Approve the protocol")

    send_exams(service, *build_exams(3, EchoTime=38))
    activate_control(page, "button", "Learn again")
    changes = page.get_by_role("region", name="To approve")
    expect(changes.get_by_role("row", name="Echo time")).to_contain_text("12 ± 0.24 ms38 ± 0.76 ms")
    activate_control(page, "button", "Approve the protocol")
    assert list_findings(http, send_exams(service, *build_exams(2, EchoTime=38))) == set()
    study_uid = send_exams(service, *build_exams(1, EchoTime=25))
    assert list_findings(http, study_uid) == {(T2, "protocol.deviation", "te_ms", "review")}


def test_rules_are_edited_accepted_undone_compared_and_exported(service, http, page):
    approve_exam(service, http, build_exam((T2,), DeviceSerialNumber="8", FlipAngle=150))
    protocol = approve_exam(service, http, build_exam((T2,)))
    path, (series,) = f"/protocols/{protocol['id']}", protocol["series"]
    page.goto(path)
    activate_control(page, "link", T2)
    echo_time = page.get_by_label("Echo time (ms)")
    echo_time.fill("14 to 10")
    echo_time.press("Enter")
    expect(page.get_by_role("alert")).to_have_text(
        "Echo time: the lower limit is above the upper one."
    )
    echo_time.fill("14")
    page.get_by_label("Tolerance of echo time").fill("1")
    page.get_by_label("Reason for the change").fill("New coil")
    activate_control(page, "button", "Save")
    expect(page.get_by_role("status")).to_contain_text("Version 2: edited by")

    # Another reviewer saves first.
    revision = http.get(f"/api/v1{path}").json()["series"][0]["revision"]
    edit = {"revision": revision, "parameters": {"tr_ms": {"allowed": "at least 2500"}}}
    http.post(f"/api/v1{path}/series/{series['id']}", json=edit).raise_for_status()
    echo_time.fill("99")
    echo_time.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("has changed since you loaded it")

    study_uid = send_exams(service, build_exam((T2,), EchoTime=38))
    (report,) = http.get("/api/v1/reports", params={"study_uid": study_uid}).json()["items"]
    for label, expected in (("Allow these values too", "14 or 38 ± 1"), ("Replace with", "38 ± 1")):
        page.goto(f"/reports/{report['id']}")
        activate_control(page, "link", "Accept it into the protocol")
        activate_control(page, "button", label)
        expect(page.get_by_role("status")).to_contain_text("allows this scan")
        activate_control(page, "link", "Brain routine")
        expect(page.get_by_role("row", name=T2).first).to_contain_text(f"ms{expected} ms")
        activate_control(page, "button", "Undo version")
        expect(page.get_by_role("row", name=T2).first).to_contain_text("14 ± 1 ms")
    expect(page.get_by_role("region", name="History")).to_contain_text("New coil")

    page.get_by_label("Name").fill("Head")
    activate_control(page, "button", "Rename")
    with page.expect_download() as download:
        page.get_by_role("link", name="Export TOML").press("Enter")
    (exported,) = load_protocols(Path(download.value.path()))
    assert (exported.exam, exported.parameters["te_ms"].value) == ("Head", 14)
    activate_control(page, "link", "Compare")
    expect(page.get_by_role("row", name="Flip angle")).to_contain_text("90 ± 1.8 degrees150 ± 3")
    expect(page.get_by_role("row", name="Voxel size")).to_have_count(0)
