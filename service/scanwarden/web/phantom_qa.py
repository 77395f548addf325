"""The HTTP endpoints of the phantom QA programme."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from sqlalchemy.orm import Session

from scanwarden.outputs.phantom_record import encode_record_csv
from scanwarden.outputs.phantom_record_pdf import encode_record_pdf
from scanwarden.runtime.service import Service
from scanwarden.schemas.phantom_qa import Period, PhantomRecord, Schedule, SignOff
from scanwarden.schemas.records import Record
from scanwarden.schemas.review import Decision
from scanwarden.storage import phantom_qa


class ScheduleList(Record):
    """A list of schedules."""

    items: list[Schedule]


def load_schedules(service: Service) -> list[Schedule]:
    """Return the schedule of each scanner that has sent a phantom scan."""
    max_days = service.settings.alerts.phantom_overdue_days
    with Session(service.data.database) as session:
        return phantom_qa.list_schedules(session, service.data.clock.get_date(), max_days)


def load_phantom_record(service: Service, period: Period) -> PhantomRecord:
    """Return the record of `period`."""
    max_days = service.settings.alerts.phantom_overdue_days
    with Session(service.data.database) as session:
        return phantom_qa.load_record(session, period, service.data.clock.get_date(), max_days)


def create_phantom_router(service: Service) -> APIRouter:
    """Return the router for `/phantom`."""
    router = APIRouter(prefix="/phantom")

    @router.get("/schedules")
    def list_schedules() -> ScheduleList:
        """List each scanner's last ACR phantom scan, and when the next is due."""
        return ScheduleList(items=load_schedules(service))

    @router.get("/record")
    def get_record(period: Annotated[Period, Query()]) -> PhantomRecord:
        """Return a scanner's phantom scans in a period, with their limits and sign-offs."""
        return load_phantom_record(service, period)

    @router.get("/record.csv")
    def export_record_csv(period: Annotated[Period, Query()]) -> Response:
        """Return the record as CSV, with one row for each series."""
        return _build_download(encode_record_csv(get_record(period)), "text/csv")

    @router.get("/record.pdf")
    def export_record_pdf(period: Annotated[Period, Query()]) -> Response:
        """Return the record as a PDF."""
        pdf = service.renderer.submit(encode_record_pdf, get_record(period)).result()
        return _build_download(pdf, "application/pdf")

    @router.post("/sign-offs", status_code=201)
    def create_sign_off(body: SignOff, request: Request) -> Decision:
        """Sign off phantom scans: all of them, or none if one cannot be."""
        with service.coordinator.transaction() as session:
            decision = phantom_qa.sign_off_scans(session, body, request.state.caller.name)
        request.state.audit_fields = {"reports": body.report_ids}
        return decision

    return router


def _build_download(content: bytes, media_type: str) -> Response:
    disposition = f'attachment; filename="phantom-qa.{media_type.partition("/")[2]}"'
    return Response(content, media_type=media_type, headers={"Content-Disposition": disposition})
