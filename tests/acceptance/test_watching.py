"""The service learns a protocol and a scanner, and notices when they change."""

import numpy as np
from pydicom import dcmread, uid

from tests.support.service import run_cli, send_datasets, use_backend, wait_until


def send_phantom(service, source, day, noise=1.0, **attributes):
    """The uniform slice of a real ACR phantom, with SIMULATED noise. Returns its report."""
    dataset = dcmread(source)
    rng = np.random.default_rng(day)
    noisy = dataset.pixel_array + rng.normal(0, 10 * noise, dataset.pixel_array.shape)
    dataset.set_pixel_data(np.abs(noisy).astype(np.uint16), "MONOCHROME2", 16)
    dataset.StudyInstanceUID, dataset.SeriesInstanceUID = uid.generate_uid(), uid.generate_uid()
    dataset.SeriesDate = f"202503{day:02}"
    dataset.update(attributes)
    assert send_datasets(service.port, [dataset]) == [0]
    return wait_until(lambda: service.list_reports(study_uid=dataset.StudyInstanceUID))[0]


def list_raised_findings(report):
    findings = (f for f in report["findings"] if f["code"] != "anatomy.mismatch")
    raised = {(f["code"], f["parameter"], f["severity"]) for f in findings}
    # The measurements of the pixel checks drift with the phantom's.
    return {item for item in raised if not str(item[1]).startswith("image_")}


@use_backend("distributed")
def test_a_daily_phantom_shows_a_silent_edit_an_upgrade_and_a_drop_in_snr(serve, corpus):
    files = (corpus / "dicom" / "philips_phantom-acr-t1_1").iterdir()
    source = next(path for path in files if dcmread(path).InstanceNumber == 6)
    service = serve(baselines__min_scanner_scans=10, assembly__pause_seconds=0)

    def send(day, **changes):
        return send_phantom(service, source, day, **changes)

    def baseline(kind):
        (listed,) = service.http.get("/api/v1/baselines", params={"kind": kind}).json()["items"]
        return service.http.get(f"/api/v1/baselines/{listed['id']}").json()

    def command(action, kind, *more):
        port = service.http.base_url.port
        result = run_cli("baseline", action, baseline(kind)["id"], *more, "--http-port", port)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def wait_for_states(kind, *states):
        wait_until(lambda: tuple(v["state"] for v in baseline(kind)["versions"]) == states)

    usual = [
        send(day, RepetitionTime=480 + 5 * day, **{"FlipAngle": 70} if day == 4 else {})
        for day in range(1, 11)
    ]
    assert not any(map(list_raised_findings, usual))
    wait_for_states("protocol", "proposed")
    wait_for_states("scanner", "proposed")
    shown = command("show", "protocol")
    assert f"Left out report {usual[3]['id']}: Flip angle is 70" in shown
    assert "tr_ms = {min = " in shown

    # A proposal raises nothing above info.
    assert list_raised_findings(send(11, RepetitionTime=545)) == set()
    edited = send(12, EchoTime=30)
    assert (edited["verdict"], list_raised_findings(edited)) == (
        "pass",
        {("protocol.deviation", "te_ms", "info")},
    )
    command("approve", "protocol")
    assert send(13)["verdict"] == "pass"
    assert list_raised_findings(send(14, EchoTime=30)) == {
        ("protocol.deviation", "te_ms", "review")
    }
    command("rollback", "protocol")

    worse = {"noise": 1.25, "SoftwareVersions": "11.1"}
    reports = [send(day, **worse) for day in range(15, 21)]
    assert list_raised_findings(reports[0]) == {("scanner.software", None, "info")}
    assert list_raised_findings(reports[-1]) == {("scanner.drift", "phantom_snr", "info")}
    command("approve", "scanner")
    drifted = send(21, **worse)
    message = drifted["findings"][0]["message"]
    assert drifted["verdict"] == "review"
    assert "fallen" in message
    assert "7 scans since 2025-03-15. The software changed by 2025-03-15." in message
    wait_until(lambda: service.read_metric("drifting_protocols", severity="review") == 1)
    # An old scan that comes late is judged by its own time.
    assert list_raised_findings(send(9)) == set()
    (event,) = service.http.get("/api/v1/drift-events").json()["items"]
    assert (event["started_on"], event["outcome"]) == ("2025-03-15", None)
    trends = service.http.get(f"/api/v1/baselines/{baseline('scanner')['id']}/trends").json()
    snr = trends["points"][-1]["values"]["phantom_snr"]
    assert 0.75 < snr / trends["centres"]["phantom_snr"] < 0.85

    # A refit accepts the new state.
    for day in range(22, 32):
        last = send(day, **worse)
    wait_until(lambda: not service.read_metric("stacks"))
    latest = last["measurements"]["phantom_snr"]["value"]
    assert service.read_metric("quality", measure="phantom_snr") == latest
    command("refit", "scanner", "--last", 10)
    wait_for_states("scanner", "active", "proposed")
    command("approve", "scanner")
    assert not any(list_raised_findings(send(31, **worse)) for _ in range(6))
    assert service.read_metric("drifting_protocols") == 0
    assert '"error"' not in service.log
