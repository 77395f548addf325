"""Generated exams of tiny series, for the tests of exam protocols."""

from datetime import date, timedelta
from itertools import count

from pydicom import uid

from scanwarden.storage.tables import StudyRow
from tests.support.dicom import build_image

BRAIN = {"StudyDescription": "Brain routine", "BodyPartExamined": "BRAIN"}
KNEE = {"StudyDescription": "Knee routine", "BodyPartExamined": "KNEE"}
SERIES_NAMES = ("t2_tse_tra", "t1_se_sag", "pd_tse_cor")
_DAYS = count()
_DEFAULTS = {
    "Manufacturer": "SIEMENS",
    "ManufacturerModelName": "Prisma",
    "DeviceSerialNumber": "7",
    "ScanningSequence": "SE",
    "RepetitionTime": 3000,
    "EchoTime": 12,
    "FlipAngle": 90,
    "SliceThickness": 4,
}


def build_exam(names=SERIES_NAMES, kind=BRAIN, changes=None, **attributes):
    """Return one image for each of `names`. `changes` maps a name to its own attributes."""
    attributes["SeriesDate"] = f"{date(2025, 1, 1) + timedelta(next(_DAYS)):%Y%m%d}"
    shared = _DEFAULTS | kind | {"StudyInstanceUID": uid.generate_uid()} | attributes
    return [
        build_image(
            SeriesInstanceUID=uid.generate_uid(),
            SeriesNumber=number,
            SeriesDescription=name,
            **{"ProtocolName": name} | shared | (changes or {}).get(name, {}),
        )
        for number, name in enumerate(names, 1)
    ]


def send_exams(service, *exams):
    """Analyze `exams` until their studies are final, and return the last one's study UID."""

    def wait_for_worker():
        # A step costs CPU time, so take none before there is work for it.
        if service.data.spool.count_pending() or not service.dispatcher.is_idle:
            service.data.spool.wake_event.wait(0.2)
        return service.is_settled()

    service.receive([image for exam in exams for image in exam])
    service.run_until(wait_for_worker, 600)
    return exams[-1][0].StudyInstanceUID


def list_findings(http, study_uid):
    """Return (description, code, parameter, severity) of the study's protocol findings."""
    parameters = {"study_uid": study_uid}
    reports = http.get("/api/v1/reports", params=parameters).json()["items"]
    studies = http.get("/api/v1/studies", params=parameters).json()["items"]
    return summarize_findings([*reports, *studies])


def summarize_findings(reports):
    return {
        (report.get("source", {}).get("description"), f["code"], f["parameter"], f["severity"])
        for report in reports
        for f in report["findings"]
        if f["code"] in ("protocol.deviation", "study.missing_series")
    }


def find_study_key(service, study_uid):
    (study,) = service.select(StudyRow, uid=study_uid)
    return study.key


def approve_exam(service, http, exam, **body):
    """Send `exam`, approve it as a protocol, and return that."""
    key = find_study_key(service, send_exams(service, exam))
    response = http.post(f"/api/v1/protocols/exams/{key}/approve", json=body)
    assert response.status_code == 200, response.text
    return response.json()
