"""Write the fixture of release 0.1.0: what a site has stored with it. Every exam is generated.

Run it in a checkout of that release (commit c86b2b6), with that checkout's interpreter:

    PYTHONPATH=. .venv/bin/python PATH/write_fixture.py PATH/0.1.0.tar.xz

The archive holds `sqlite/` and `postgresql/`, each with a data directory and the API's responses
in `expected.json`, and the settings, protocols and models that both were run with.
"""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import nibabel
import numpy as np

from scanwarden.analysis.brain.template import mni_template
from scanwarden.demo import anatomy, exams
from tests.support.dicom import save, series, uids_of
from tests.support.peers import Postgres
from tests.support.service import Backend, RunningService, run_cli, store, wait_for

# Nothing listens on port 1, so every delivery stays pending.
SETTINGS = """
[analysis]
models_dir = "models"
protocols_dir = "protocols"

[baselines]
min_scanner_scans = 10

[alerts]
group_seconds = 0

[[alerts.channels]]
name = "physics"
url = "http://127.0.0.1:1/hook"

[[destinations]]
name = "pacs"
ae_title = "ORTHANC"
host = "127.0.0.1"
port = 1

[[scanners]]
id = "demo-3t"
match = { station = "demo-3t" }
"""
RNG = np.random.default_rng(0)


def quantize_pixels(pixels):
    """Few grey levels keep the archive small."""
    return np.round(pixels / 16) * 16


def build_series(number, depths, name, **attributes):
    patient = {"PatientName": f"Generated^{name}", "PatientID": f"DEMO-{name.upper()}"}
    scan = {"SliceThickness": 5, "StationName": "demo-1.5t", "SeriesDescription": "Survey"}
    return series(depths, **uids_of(number) | patient | scan | attributes)


def build_phantom(day):
    pixels = anatomy.with_noise(anatomy.phantom(), 8, RNG)
    attributes = exams._PHANTOM | {"SeriesDate": f"202601{day:02}"}
    return exams._exam("Phantom", pixels[None, None], 5, attributes)


def build_head():
    axial = quantize_pixels(anatomy.with_noise(anatomy.head(), 8, RNG)).T[:, ::-1, ::-1]
    return exams._exam("Head", axial[None], 2, exams._T1 | {"EchoTime": 4.6})


def build_heart():
    return exams._exam("Heart", quantize_pixels(anatomy.cine()[::2]), -10, exams._CINE)


def write_models(root, scratch):
    head, affine = anatomy.head(), mni_template().affine
    for index in range(12):
        shading = 1 + 0.03 * anatomy._marbling(head.shape, 3, 10 + index)
        voxels = anatomy.with_noise(head * shading, 12, RNG)
        nibabel.Nifti1Image(voxels, affine).to_filename(scratch / f"sub-{index}_T1w.nii")
    run_cli("fit", "brain-t1", scratch, "--out", root / "models").check_returncode()


def write_protocols(root, scratch, phantom):
    save(phantom, scratch / "phantom")
    output = root / "protocols" / "daily-phantom.toml"
    arguments = (scratch / "phantom", "--name", "daily-phantom", "--out", output)
    run_cli("protocol", "learn", *arguments).check_returncode()
    (root / "protocols" / "demo-t1.toml").write_text(exams.PROTOCOL)


def send_and_settle(service, images):
    store(service.port, images)
    paths = len(list(service.data.glob("objects/*/*"))) + len(list(service.data.glob("inbox/*")))
    wait_for(lambda: len(list(service.data.glob("objects/*/*"))) >= paths)
    wait_for(lambda: service.reports(series_uid=images[0].SeriesInstanceUID), 120)


def wait_until_final(service):
    wait_for(lambda: not service.metric("stacks") and not service.metric("inbox_objects"), 120)
    wait_for(lambda: all(study["status"] == "final" for study in service.studies()))


def record_responses(service):
    reports, studies = service.reports(), service.studies()
    baselines = service.http.get("/api/v1/baselines").json()["items"]
    ids = [id for report in reports for id in (report["id"], report["supersedes"]) if id]
    paths = [
        *(f"reports/{id}{suffix}" for id in ids for suffix in ("", "/decisions")),
        *(f"studies/{study['id']}" for study in studies),
        *(f"baselines/{baseline['id']}" for baseline in baselines),
        *(f"baselines/{b['id']}/trends" for b in baselines if b["kind"] == "scanner"),
    ]
    return {
        "resources": {path: service.http.get(f"/api/v1/{path}").json() for path in paths},
        "reports": [report["id"] for report in reports],
        "deliveries": service.http.get("/api/v1/deliveries").json()["items"],
        "mutes": service.http.get("/api/v1/alerts").json()["scanners"],
        "worklist": service.http.get("/api/v1/worklist.csv").text,
    }


def write_data_directory(directory, backend, generated):
    def start_service(**overrides):
        return RunningService(directory, overrides, "site.toml", backend)

    def post(path, **body):
        service.http.post(f"/api/v1/{path}", json=body).raise_for_status()

    directory.mkdir()
    service = start_service()
    send_and_settle(service, build_series(1, [0, 5], "Expired"))
    wait_until_final(service)
    service.kill()
    service = start_service(storage__image_days=1e-9)
    wait_for(lambda: "images_expired" in service.log)
    service.kill()

    service = start_service()
    *first, late = build_series(2, [0, 5, 15, 20, 10], "Late")
    shared = build_series(4, [0, 5], "Second", SeriesInstanceUID="1.4.2")
    for images in (*generated, first, build_series(3, [0, 5, 15, 20], "Gap")):
        send_and_settle(service, images)
    send_and_settle(service, build_series(4, [0, 5], "First"))
    send_and_settle(service, shared)
    wait_until_final(service)
    store(service.port, [late])
    wait_for(lambda: service.reports(study_uid="1.2")[0]["supersedes"])
    wait_until_final(service)

    (gap,) = service.reports(study_uid="1.3")
    post(f"reports/{gap['id']}/decisions", decision="accepted")
    post(f"reports/{gap['id']}/decisions", decision="rejected", comment="Repeat it")
    post("alerts/mute", scanner="demo-3t", hours=24 * 31)
    wait_for(lambda: service.metric("baseline_versions", state="proposed"), 120)
    wait_for(lambda: not service.metric("baseline_versions", state="fitting"), 120)
    for baseline in service.http.get("/api/v1/baselines?kind=scanner").json()["items"]:
        if baseline["versions"]:
            post(f"baselines/{baseline['id']}/approve")
    (directory / "expected.json").write_text(json.dumps(record_responses(service), indent=1))

    # Acknowledged and not yet indexed.
    for worker in service.workers():
        worker.kill()
    store(service.port, build_series(5, [0, 5], "Inbox"))
    service.kill()
    assert len(list(service.data.glob("inbox/*"))) == 2
    for log in directory.glob("*.log"):
        log.unlink()


def main(output):
    with tempfile.TemporaryDirectory() as name, tempfile.TemporaryDirectory() as scratch:
        os.chdir(root := Path(name))
        generated = [*map(build_phantom, range(1, 11)), build_head(), build_heart()]
        (root / "site.toml").write_text(SETTINGS)
        write_models(root, Path(scratch))
        write_protocols(root, Path(scratch), generated[0])
        write_data_directory(root / "sqlite", Backend({}), generated)
        programs = Path(shutil.which("initdb")).resolve().parent
        with Postgres(programs).running() as server:
            url = server.new_database()
            backend = Backend({"storage__database_url": url})
            write_data_directory(root / "postgresql", backend, generated)
            dump = [programs / "pg_dump", "--no-owner", "--file=postgresql/database.sql", url]
            subprocess.run(dump, check=True)
        with tarfile.open(output, "w:xz", preset=9) as archive:
            for path in sorted(Path().iterdir()):
                archive.add(path)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
