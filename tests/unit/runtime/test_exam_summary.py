from io import BytesIO

from pydicom import uid
from pypdf import PdfReader

from scanwarden.storage.tables import DeliveryRow
from tests.support.records import build_series


def start_with_destination(start_service, archive):
    verdicts = ["skipped", "pass", "review", "fail"]
    return start_service(
        destinations=[archive.peer | {"objects": ["exam-pdf"], "verdicts": verdicts}]
    )


def build_numbered_series(number, depths=(0, 5)):
    attributes = {"SeriesNumber": number, "SeriesDescription": f"<b>sequence{number}"}
    return build_series("A", depths=depths, SeriesInstanceUID=f"1.1.{number}", **attributes)


def test_a_destination_gets_one_pdf_of_each_exam(start_service, archive, open_api):
    service = start_with_destination(start_service, archive)
    archive.start()
    service.receive([*build_numbered_series(1), *build_numbered_series(2, (0, 5, 10, 20, 25))])
    service.run_until(lambda: service.select(DeliveryRow, state="delivered"))
    (document,) = archive.received
    assert (document.SOPClassUID, document.PatientID) == (uid.EncapsulatedPDFStorage, "ID-PtAx")
    text = PdfReader(BytesIO(document.EncapsulatedDocument)).pages[0].extract_text()
    for expected in ("ID-PtAx", "1. <b>sequence1", "Resend or repeat series 2", "Not checked"):
        assert expected in text
    client = open_api(service)
    (delivery,) = client.get("/api/v1/deliveries").json()["items"]
    download = client.get(f"/api/v1/exams/{delivery['exam']}/pdf").content
    assert download == document.EncapsulatedDocument[: document.EncapsulatedDocumentLength]


def test_a_late_series_replaces_a_summary_that_still_waits(start_service, archive):
    service = start_with_destination(start_service, archive)
    for number in (1, 2):
        service.receive(build_numbered_series(number))
        service.run_until(service.is_settled)
    archive.start()
    service.run_until(lambda: not service.select(DeliveryRow, state="waiting"))
    assert [row.state for row in service.select(DeliveryRow)] == ["superseded", "delivered"]
    (document,) = archive.received
    assert "sequence2" in PdfReader(BytesIO(document.EncapsulatedDocument)).pages[0].extract_text()
