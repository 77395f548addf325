"""A site grows a baseline in the running service, from real heads sent over DICOM."""

import json
import shutil

import pytest
from pydicom import uid

from scanwarden.imaging.nifti import load_nifti
from tests.support.dicom import MPRAGE, PATIENT_ID, build_enhanced_object, slice_volume
from tests.support.faults import add_lesion
from tests.support.service import run_cli, send_datasets, use_backend, wait_until

SETTINGS = {
    "baselines__min_scans": 12,
    "baselines__max_scans": 14,
    "baselines__min_scanner_scans": 14,
    "workers__count": 2,
}


def send_head(service, volume, **attributes):
    """Returns the study's UID."""
    study = uid.generate_uid()
    defaults = {"DeviceSerialNumber": "7", "SeriesDescription": "T1  MPRAGE", **MPRAGE}
    images = slice_volume(volume, StudyInstanceUID=study, **defaults | attributes)
    enhanced = build_enhanced_object(images)
    enhanced.SeriesInstanceUID = uid.generate_uid()
    assert send_datasets(service.port, [enhanced]) == [0]
    return study


def wait_for_report(service, study):
    return wait_until(lambda: service.list_reports(study_uid=study, status="final"), 120)[0]


def run_baseline_command(service, *arguments):
    return run_cli("baseline", *arguments, "--http-port", service.http.base_url.port)


def list_version_states(service, path):
    return [version["state"] for version in service.http.get(path).json()["versions"]]


@pytest.mark.timeout(900)
@use_backend("local")
def test_a_baseline_is_proposed_approved_refitted_and_rolled_back(serve, corpus):
    paths = sorted((corpus / "brain" / "ixi").glob("*_T1w.nii.gz"))[:12]
    *heads, new = map(load_nifti, paths)
    ill = add_lesion(new, (new.affine @ [*(n / 2 for n in new.voxels.shape), 1])[:3] + 15, 1.5)
    service = serve(**SETTINGS)
    studies = [send_head(service, head) for head in heads]
    others = [
        send_head(service, new, SeriesDescription="t1 other"),
        send_head(service, new, DeviceSerialNumber=""),
    ]
    reports = [wait_for_report(service, study) for study in [*studies, *others]]
    lines = run_baseline_command(service, "list", "--kind=population", "--json").stdout.splitlines()
    listed = list(map(json.loads, lines))
    assert [(b["protocol"], b["usable_studies"], b["versions"]) for b in listed] == [
        ("t1 mprage", 11, []),
        ("t1 other", 1, []),
    ]
    id = listed[0]["id"]
    path = f"/api/v1/baselines/{id}"
    assert "no version yet" in run_baseline_command(service, "approve", id).stderr

    # The fit survives a crash, and needs none of the images.
    abnormal = wait_for_report(service, send_head(service, ill, SeriesDescription="t1 mprage"))
    assert list_version_states(service, path) == ["fitting"]
    service.kill()
    shutil.rmtree(service.data / "objects")
    service = serve(**SETTINGS)
    wait_until(lambda: list_version_states(service, path) == ["proposed"], 120)
    assert (
        f"Left out report {abnormal['id']}: A region"
        in run_baseline_command(service, "show", id).stdout
    )
    assert service.read_metric("baseline_versions", state="proposed") == 2  # with the protocol's
    assert "baseline" not in wait_for_report(service, send_head(service, new))["versions"]

    foreign = service.http.post(f"{path}/approve", headers={"Origin": "http://example.org"})
    assert (foreign.status_code, list_version_states(service, path)) == (403, ["proposed"])
    (first,) = json.loads(run_baseline_command(service, "approve", id, "--json").stdout)["versions"]
    judged, elsewhere = (
        send_head(service, ill),
        send_head(service, new, SeriesDescription="t1 other"),
    )
    judged = wait_for_report(service, judged)
    assert judged["versions"]["baseline"] == f"{id}-v1"
    assert judged["versions"]["brain-t1"] == first["model_version"]
    assert "brain.outlier" in [finding["code"] for finding in judged["findings"]]
    assert wait_for_report(service, elsewhere)["versions"] == reports[0]["versions"]

    assert run_baseline_command(service, "refit", id, "--exclude", reports[1]["id"]).returncode == 0
    assert service.http.post(f"{path}/approve").status_code == 409
    wait_until(lambda: list_version_states(service, path) == ["active", "proposed"], 120)
    second = service.http.post(f"{path}/approve").json()["versions"][1]
    assert "operator" in second["scans"]["left_out"][reports[1]["id"]]
    assert wait_for_report(service, send_head(service, new))["versions"]["baseline"] == f"{id}-v2"
    assert len(list((service.data / "specimens").iterdir())) == 14 + 2

    assert run_baseline_command(service, "rollback", id).returncode == 0
    assert list_version_states(service, path) == ["active", "withdrawn"]
    assert service.http.post(f"{path}/rollback").json()["active_version"] is None
    versions = wait_for_report(service, send_head(service, new))["versions"]
    assert versions.pop("protocol_baseline")
    assert versions.pop("scanner_baseline")
    assert versions == reports[0]["versions"]

    (service.data / "baselines" / f"{id}-v1" / "brain-t1" / "arrays.npz").write_bytes(b"")
    refused = run_baseline_command(service, "approve", id, "--version=1")
    assert (refused.returncode, "damaged" in refused.stderr) == (2, True)
    assert service.http.get("/api/v1/baselines/none").status_code == 404
    assert not any(text in service.log for text in (PATIENT_ID, "mprage", '"error"'))

    port = service.http.base_url.port
    service.kill()
    assert "No scanwarden answers" in run_cli("baseline", "list", "--http-port", port).stderr
