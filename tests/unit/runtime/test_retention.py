"""When images and names expire."""

from scanwarden.storage.tables import ReportRow, StudyRow
from tests.support.dicom import PATIENT_ID, build_axial_series

DAY_SECONDS = 86400


def test_images_and_then_names_expire_and_the_report_stays(start_service):
    service = start_service(storage={"image_days": 2, "name_days": 5})
    service.receive(build_axial_series(range(3)))
    observed = []
    for days in (0.01, 1.98, 0.02, 2.98, 0.02):
        service.advance(days * DAY_SECONDS)
        image_count = len(list(service.data.spool.root.glob("objects/*/*")))
        observed.append((image_count, service.select(StudyRow)[0].patient_id))
    assert observed == [*[(3, PATIENT_ID)] * 2, *[(0, PATIENT_ID)] * 2, (0, None)]
    assert len(service.select(ReportRow)) == 1
