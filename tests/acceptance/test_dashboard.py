"""The dashboard in Chromium."""

import json
import signal
import socket
import subprocess
from pathlib import Path

import httpx
import numpy as np
from playwright.sync_api import expect

from scanwarden.utils.credentials import hash_password
from tests.support.archives import encode_series, encode_zip
from tests.support.dicom import build_axial_series, save_datasets
from tests.support.peers import find_free_port, run_server
from tests.support.processes import SCANWARDEN
from tests.support.prometheus import PANEL_QUERIES, run_prometheus
from tests.support.records import build_series, list_decisions, post_decision, send_and_settle
from tests.support.service import send_datasets, use_backend, wait_until

HTML = "<img src=x onerror=alert(1)><b>O'Neil"


def log_in(page, name, password):
    page.get_by_label("Name").fill(name)
    page.get_by_label("Password").fill(password)
    page.keyboard.press("Enter")


@use_backend("distributed")
def test_a_review_by_keyboard_of_a_patient_whose_name_is_html(serve, page, tmp_path):
    roles = ("reviewer", "viewer")
    users = [
        {"name": role, "role": role, "password_hash": hash_password("right")} for role in roles
    ]
    service = serve(http__users=json.dumps(users))
    service.http.auth = ("viewer", "right")
    page.goto(str(service.http.base_url))
    log_in(page, "reviewer", "wrong")
    expect(page.get_by_role("alert")).to_contain_text("is wrong")
    log_in(page, "reviewer", "right")
    expect(page.get_by_text("Nothing has arrived yet")).to_be_visible()

    texts = dict.fromkeys(("PatientName", "SeriesDescription", "SoftwareVersions"), HTML)
    scan = texts | {"SliceThickness": 5, "DeviceSerialNumber": "7"}
    send_datasets(service.port, build_axial_series([0, 5, 15, 20], **scan))
    expect(page.locator("a.row")).to_have_text(HTML)  # without a reload
    send_datasets(
        service.port,
        build_axial_series([0], StudyInstanceUID="1.9", **scan | {"PatientName": "Later"}),
    )
    expect(page.locator(".worklist .badge")).to_have_count(2)
    expect(page.locator(".worklist .badge").first).to_have_text("Repeat", ignore_case=True)
    page.keyboard.press("/")
    page.keyboard.type("o'neil incomplete\n")
    expect(page.locator("a.row")).to_have_count(1)
    page.wait_for_load_state()
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    page.locator(".exam-series a[href^='/reports/']").first.press("Enter")
    expect(page.locator(".patient")).to_have_text(HTML)
    expect(page.get_by_text("The stack has a gap")).to_be_visible()

    page.get_by_label("Comment").fill(HTML)
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".decisions li")).to_contain_text(f"rejected{HTML}reviewer")
    expect(page.locator("#to-review")).to_be_empty()
    assert page.locator("main b, main img[src=x]").count() == 0
    report_page = page.url

    page.get_by_role("link", name="Upload").click()
    (notes := tmp_path / "notes.txt").write_text("no DICOM")
    files = save_datasets(build_axial_series([0, 5], StudyInstanceUID="1.8"), tmp_path / "in")
    page.get_by_label("DICOM files").set_input_files([*files, notes])
    expect(page.get_by_role("status")).to_have_text("2 of 3 files stored.")
    expect(page.locator(".upload li")).to_have_text("notes.txt: It is not a DICOM file")
    wait_until(lambda: service.list_reports(study_uid="1.8"))
    members = [*encode_series(StudyInstanceUID="1.9"), ("README", b"text"), ("b.rar", b"Rar!")]
    (tmp_path / "a.zip").write_bytes(encode_zip(members))
    page.get_by_label("DICOM files").set_input_files(tmp_path / "a.zip")
    expect(page.get_by_role("status")).to_have_text(
        "3 of 4 files stored. Housekeeping files, which hold no scan: 1."
    )
    expect(page.locator(".upload li")).to_contain_text("a.zip: b.rar: It is a RAR archive")

    page.get_by_role("button", name="Log out").click()
    expect(page.get_by_label("Password")).to_be_visible()
    page.goto(report_page)
    log_in(page, "viewer", "right")
    expect(page.locator(".decisions li")).to_have_count(1)
    expect(page.get_by_role("button", name="Reject")).to_have_count(0)


def test_an_open_report_is_hidden_when_its_login_expires(serve_locally, page):
    user = {"name": "ada", "role": "reviewer", "password_hash": hash_password("right")}
    service = serve_locally(http__users=json.dumps([user]), http__session_hours=5 / 3600)
    service.http.auth = ("ada", "right")
    (report,) = send_and_settle(service, build_series("A"))
    page.goto(f"{service.http.base_url}/reports/{report['id']}")
    log_in(page, "ada", "right")
    expect(page.locator(".patient")).to_have_text("PtAx Test")
    expect(page.get_by_label("Password")).to_be_visible()
    assert "PtAx" not in page.content()
    assert page.request.post(f"{service.http.base_url}/logout").status == 204


def test_a_double_click_is_one_decision(serve_locally, page):
    (report,) = send_and_settle(service := serve_locally(), build_series("A"))
    page.goto(f"{service.http.base_url}/reports/{report['id']}")
    page.get_by_role("button", name="Accept").dblclick()
    expect(page.locator(".decisions li")).to_have_count(1)
    post_decision(service, report, "accepted")
    assert len(list_decisions(service, report)) == 1


def test_leaving_an_upload_warns_and_stores_nothing(serve_locally, browser, tmp_path):
    service = serve_locally()
    files = save_datasets(
        build_axial_series(range(40), pixels=np.zeros((256, 256))), tmp_path / "in"
    )
    with browser.new_page() as page:
        page.goto(f"{service.http.base_url}/upload")
        # A slow network, and a click, without which a page may not ask before it is left.
        conditions = {"offline": False, "latency": 0, "downloadThroughput": -1}
        session = page.context.new_cdp_session(page)
        session.send("Network.enable")
        session.send("Network.emulateNetworkConditions", conditions | {"uploadThroughput": 300_000})
        page.get_by_role("heading", name="Upload").click()
        page.get_by_label("DICOM files").set_input_files(files)
        wait_until(lambda: len(list(service.data.glob("partial/*"))) > 3, 20)
        dialogs = []
        page.on("dialog", lambda dialog: (dialogs.append(dialog.type), dialog.accept()))
        page.get_by_role("link", name="Exams").first.click()
        expect(page.get_by_text("Nothing has arrived yet")).to_be_visible()
        wait_until(lambda: not list(service.data.glob("partial/*")))
    assert (dialogs, service.read_metric("instances_received_total")) == (["beforeunload"], 0)


def test_the_demo_fills_every_page_and_grafana_panel(page, promtool, tmp_path, monkeypatch):
    port = find_free_port()
    url, command = (
        f"http://127.0.0.1:{port}",
        [SCANWARDEN, "demo", "--dicom-port=0", f"--http-port={port}"],
    )
    http = httpx.Client(base_url=f"{url}/api/v1", trust_env=False, timeout=60)
    pacs = socket.create_server(("127.0.0.1", 0))
    real = {"name": "real", "ae_title": "PACS", "host": "127.0.0.1", "port": pacs.getsockname()[1]}
    monkeypatch.setenv("SCANWARDEN_DESTINATIONS", json.dumps([real]))
    monkeypatch.setenv("TMPDIR", str(tmp_path))

    def final():
        return http.get("/reports", params={"status": "final"}).json()["items"]

    with (
        pacs,
        run_prometheus(promtool, tmp_path, port) as prometheus,
        run_server(command, port, stdout=subprocess.DEVNULL) as demo,
    ):
        wait_until(lambda: len(final()) == 37, 180)
        assert len(PANEL_QUERIES) == 12
        for query in PANEL_QUERIES:
            wait_until(lambda q=query: prometheus.has_data(q) or "outbox_oldest" in q)
        reports = {f["code"]: r for r in final() for f in r["findings"] if f["severity"] != "info"}
        assert reports.keys() == {
            *("brain.outlier", "cardiac.outlier", "protocol.deviation", "quality.ghosting"),
            *("quality.misalignment", "scanner.drift", "series.incomplete", "phantom.uniformity"),
        }
        assert {r["route"] for r in final() if r["verdict"] == "pass"} == {
            "brain-t1",
            "cardiac-sax",
            "none",
        }
        assert http.get("/deliveries").json()["items"] == []
        links = [link for report in reports.values() for link in report["files"].values()]
        assert {http.get(url + link).status_code for link in links} == {200}

        page.goto(f"{url}/reports/{reports['cardiac.outlier']['id']}")
        expect(
            page.locator("tr", has_text="LV ejection fraction").locator("td.outside")
        ).to_be_visible()
        page.set_viewport_size({"width": 820, "height": 1000})
        scale = "image => image.decode().then(() => image.width / image.naturalWidth)"
        assert page.locator(".figure img").evaluate(scale) > 0.85  # its text has 16 pixels
        pictures = set()
        for control, key in (("slice", "ArrowLeft"), ("phase", "End"), ("overlay", "Space")):
            page.wait_for_function("() => document.querySelector('.viewer img').naturalWidth > 0")
            with page.expect_response("**/image?*") as response:
                page.locator(f"[name={control}]").press(key)
            pictures.add(response.value.body())
        assert (len(pictures), response.value.url.split("?")[1]) == (
            3,
            "slice=4&phase=15&overlay=false",
        )

        page.get_by_role("link", name="Scanners", exact=True).click()
        page.get_by_role("link", name="demo-3t", exact=True).first.click()
        expect(page.locator("figure")).to_have_count(7)
        expect(page.get_by_text("phantom has fallen from its baseline").first).to_be_visible()
        page.get_by_role("button", name="Mute alerts").click()
        expect(page.get_by_role("button", name="End the mute")).to_be_visible()

        page.get_by_role("link", name="Phantom QA", exact=True).click()
        expect(page.locator("tr", has_text="demo-1.5t")).to_contain_text("overdue")
        assert prometheus.has_data('scanwarden_phantom_overdue{scanner="demo-1.5t"} == 1')
        assert prometheus.has_data('scanwarden_quality{measure="acr_slice_thickness"}')
        page.get_by_role("link", name="demo-1.5t").click()
        uniformity = page.locator("figure", has_text="Uniformity")
        expect(uniformity.locator("circle.outside")).to_have_count(1)
        page.get_by_label("Your name").first.fill("Physicist")
        page.get_by_label("Corrective action").fill("Coil replaced.")
        page.keyboard.press("Enter")
        expect(page.get_by_text("Signed off by Physicist")).to_contain_text("Coil replaced.")
        for kind, start in (("PDF", b"%PDF"), ("CSV", b"\xef\xbb\xbfscanner,date")):
            with page.expect_download() as download:
                page.get_by_role("link", name=f"{kind} record").click()
            assert Path(download.value.path()).read_bytes().startswith(start)

        # A proposal that holds a rejected scan cannot be approved as it is.
        proposed = http.get("/baselines", params={"kind": "protocol"}).json()["items"][0]
        scan = http.get(f"/baselines/{proposed['id']}").json()["versions"][0]["scans"]["used"][0]
        http.post(f"/reports/{scan}/decisions", json={"decision": "rejected"})
        page.goto(f"{url}/baselines/{proposed['id']}")
        page.get_by_role("button", name="Approve").click()
        expect(page.get_by_role("alert")).to_contain_text("since rejected")
        page.get_by_role("button", name="Refit").click()
        expect(page.get_by_role("button", name="Approve")).to_have_count(2)
        expect(page.get_by_text("A reviewer rejected it.")).to_be_visible()
        page.get_by_role("button", name="Approve").first.click()
        expect(page.get_by_role("button", name="Roll back")).to_be_visible()

        page.get_by_role("link", name="Exams").click()
        expect(page.locator("tr", has_text="Repeated head")).to_contain_text("Nothing to repeat")
        with page.expect_download() as download:
            page.get_by_role("link", name="Export CSV").click()
        assert len(Path(download.value.path()).read_text().splitlines()) == 38
        demo.send_signal(signal.SIGINT)
        assert demo.wait(60) == 0
    assert list(tmp_path.glob("scanwarden-demo-*")) == []
