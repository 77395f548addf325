"""The pages of the phantom QA programme."""

from datetime import timedelta
from urllib.parse import urlencode

from fastapi import APIRouter, Request, Response
from sqlalchemy.orm import Session

from scanwarden.outputs.phantom_record import describe_gap
from scanwarden.outputs.trend_charts import build_phantom_charts
from scanwarden.runtime.service import Service
from scanwarden.schemas.phantom_qa import Period
from scanwarden.storage.phantom_qa import count_unassigned_scans
from scanwarden.web.pages.rendering import parse_form_query, render_page
from scanwarden.web.phantom_qa import load_phantom_record, load_schedules

_DEFAULT_PERIOD = timedelta(weeks=26)


def create_phantom_pages(service: Service) -> APIRouter:
    """Return the router for the page `/phantom`."""
    router = APIRouter()

    @router.get("/phantom")
    def show_phantom_qa(request: Request, scanner: str = "") -> Response:
        if not scanner:
            with Session(service.data.database) as session:
                count = count_unassigned_scans(session)
            return render_page(
                request,
                "phantom_schedules",
                schedules=load_schedules(service),
                unassigned_count=count,
            )
        period = parse_form_query(request, Period)
        if not {"since", "until"} & request.query_params.keys():
            period = Period(scanner=scanner, since=service.data.clock.get_date() - _DEFAULT_PERIOD)
        record = load_phantom_record(service, period)
        return render_page(
            request,
            "phantom_record",
            record=record,
            charts=build_phantom_charts(record.scans),
            query=urlencode(period.model_dump(exclude_none=True)),
            describe_gap=describe_gap,
        )

    return router
