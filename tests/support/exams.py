"""Store exams without analyzing any image."""

from datetime import UTC, date, datetime, time

from sqlalchemy.orm import Session

from scanwarden.analysis.results import compute_verdict
from scanwarden.imaging.instance import Instance, Patient
from scanwarden.pipeline.registry import CATALOG
from scanwarden.schemas.records import compute_digest
from scanwarden.schemas.report import Acquisition, Check, Report, Scanner, Source
from scanwarden.schemas.review import Decision
from scanwarden.schemas.series_details import SeriesDetails
from scanwarden.storage import decisions, exams, reports, studies
from scanwarden.storage.tables import ScannerRow

MOTION, OUTLIER = "quality.motion", "brain.outlier"
EXAM_DATE = date(2026, 3, 2)


def build_report(number, description, *codes, exam=1, parameters=None, scanner="mr1", **fields):
    """Return a final report of series `number` in the study `1.<exam>`, with findings `codes`."""
    findings = [
        CATALOG.findings[code].create(f"{CATALOG.findings[code].description}.") for code in codes
    ]
    source = Source(
        paths=("image.dcm",),
        series_uids=(f"1.{exam}.{number}",),
        instances=20,
        series_number=number,
        description=description,
    )
    defaults = {
        "id": compute_digest(
            exam, number, description, codes, parameters, fields.get("supersedes")
        ),
        "created_at": datetime.now(UTC),
        "source": source,
        "study_uid": f"1.{exam}",
        "scanner": Scanner(id=scanner, vendor=None, model=None, field_t=None),
        "protocol": Acquisition(parameters=parameters or {}, is_derived=False, checked_against=()),
        "status": "final",
        "supersedes": None,
        "route": "none",
        "route_reason": "It is not a head.",
        "analyzer": "generic",
        "verdict": compute_verdict(fields.get("findings", findings)) or "pass",
        "findings": findings,
        "checks": [Check(name="input.unreadable", status="passed")],
        "measurements": {},
        "versions": {},
    }
    return Report(**defaults | fields)


def build_details(**fields):
    defaults = {
        "exam_date": EXAM_DATE,
        "exam_time": time(9, 30),
        "image_count": 20,
        "normal": (0, 0, 1),
        "center_mm": (0, 0, 0),
        "field_of_view_mm": 240,
    }
    return SeriesDetails(**defaults | fields)


def add_report(session, report, name="Doe Jane", **details):
    """Store `report` for the patient `name`, and return the study key."""
    patient = Patient(name=name, id=f"ID-{report.study_uid}")
    instance = Instance(path="", uid="1", study_uid=report.study_uid, patient=patient)
    study = studies.get_or_add_study(session, instance)
    study.is_open = False
    studies.set_patient(session, study, patient)
    session.merge(ScannerRow(id=report.scanner.id))
    reports.add_report(session, report, study, build_details(**details))
    return study.key


def store_reports(service, *new_reports, **options):
    """Store `new_reports` in `service`, and return the last one's study key."""
    with service.data.transaction() as session:
        return [add_report(session, report, **options) for report in new_reports][-1]


def receive_and_settle(service, images):
    """Send `images` to `service`, and skip the idle timeouts in few steps."""
    service.receive(images)
    service.advance(0)
    service.run_until(service.is_settled, seconds_per_step=600)


def store_decision(service, report, ruling):
    decision = Decision(decision=ruling, user="ada", decided_at=datetime.now(UTC))
    with service.data.transaction() as session:
        decisions.record_decision(session, report.id, decision)


def read_exam(service, study_key):
    with Session(service.data.database) as session:
        return exams.get_exam(session, study_key)
