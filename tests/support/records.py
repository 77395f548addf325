"""Build patients' images, and read what a running service shows and stores of them."""

import csv
import json
import re
from copy import deepcopy
from io import BytesIO

from pydicom import dcmread, uid
from pypdf import PdfReader

from tests.support.dicom import build_axial_series, build_uids
from tests.support.service import send_datasets, wait_until

EXPIRE_IMMEDIATELY = {"storage__image_days": 1e-9}


def identify_patient(label):
    """Return a PatientName and a PatientID that contain the unique marker `Pt<label>x`."""
    return {"PatientName": f"Pt{label}x^Test", "PatientID": f"ID-Pt{label}x"}


def build_series(label, number=1, depths=(0, 5), **attributes):
    """Return a small series of the patient `label`, in the study `1.<number>`."""
    return build_axial_series(
        depths, **{"SliceThickness": 5} | build_uids(number) | identify_patient(label) | attributes
    )


def copy_images(images, syntax=None, **attributes):
    """Return copies with these attributes, in the transfer syntax `syntax`."""
    copies = deepcopy(list(images))
    for image in copies:
        image.update(attributes)
        if syntax and syntax.is_compressed:
            image.compress(syntax, generate_instance_uid=False)
        elif syntax:
            image.file_meta.TransferSyntaxUID = syntax
    return [dcmread(BytesIO(encode_file(image))) for image in copies]


def encode_file(image):
    image.save_as(buffer := BytesIO(), enforce_file_format=True)
    return buffer.getvalue()


def read_corpus_series(corpus, name, label):
    files = sorted((corpus / "dicom" / name).iterdir())
    return copy_images(map(dcmread, files), uid.ExplicitVRLittleEndian, **identify_patient(label))


def find_traces(directory, label):
    """Return the files under `directory` whose bytes hold the patient's name or ID."""
    files = (path for path in directory.rglob("*") if path.is_file())
    # Four letters alone would occur by chance in compressed images.
    pattern = re.compile(f"id-pt{label}x|pt{label}x.test".encode(), re.IGNORECASE)
    return [path.name for path in files if pattern.search(path.read_bytes())]


def configure_destination(archive, **options):
    """Return the settings overrides that deliver results of every verdict to `archive`."""
    verdicts = ["skipped", "pass", "review", "fail", "error"]
    destination = archive.peer | {"verdicts": verdicts} | options
    return {"destinations": json.dumps([destination]), "outbox__max_retry_seconds": 0.5}


def wait_until_settled(service):
    """Wait until every image is indexed, and every report and study report is final."""
    wait_until(lambda: not service.read_metric("inbox_objects"))
    wait_until(lambda: not service.query("SELECT key FROM studies WHERE is_open"), 120)


def send_and_settle(service, *image_lists):
    """Send `image_lists`, wait until settled, and return the current reports, newest first."""
    for images in image_lists:
        assert set(send_datasets(service.port, images)) == {0}
    wait_until_settled(service)
    return service.list_reports()


def read_worklist(service, **filters):
    text = service.http.get("/api/v1/worklist.csv", params=filters).text
    return {row["id"]: row for row in csv.DictReader(text.lstrip("\ufeff").splitlines())}


def read_pdf_text(service, report):
    content = service.http.get(f"/api/v1/reports/{report['id']}/pdf").content
    return PdfReader(BytesIO(content)).pages[0].extract_text()


def list_deliveries(service):
    return service.http.get("/api/v1/deliveries").json()["items"]


def list_decisions(service, report):
    return service.http.get(f"/api/v1/reports/{report['id']}/decisions").json()["items"]


def post_decision(service, report, decision, comment=""):
    body = {"decision": decision, "comment": comment}
    service.http.post(f"/api/v1/reports/{report['id']}/decisions", json=body).raise_for_status()


def erase_patient(service, label):
    body = {"patient_id": identify_patient(label)["PatientID"]}
    return service.http.post("/api/v1/erasures", json=body)
