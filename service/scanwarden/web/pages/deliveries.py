"""The page of deliveries."""

from collections.abc import Sequence
from typing import NamedTuple

from fastapi import APIRouter, Request, Response
from sqlalchemy import select
from sqlalchemy.orm import Session

from scanwarden.runtime.service import Service
from scanwarden.schemas.alert import Delivery
from scanwarden.schemas.report import Source
from scanwarden.storage import deliveries
from scanwarden.storage.reports import get_reports
from scanwarden.storage.tables import StudyRow
from scanwarden.web.pages.rendering import PAGE_SIZE, PageNumber, render_page


class LabeledDelivery(NamedTuple):
    """A delivery with its exam and series, which an alert lacks."""

    delivery: Delivery
    study: StudyRow | None
    source: Source | None


def label_deliveries(session: Session, items: Sequence[Delivery]) -> list[LabeledDelivery]:
    """Return `items` with the exam and the series that each is about."""
    reports = get_reports(session, {item.report_id for item in items if item.report_id})
    sources = {report.id: report.source for report in reports}
    query = select(StudyRow).where(StudyRow.key.in_({item.exam for item in items}))
    studies = {study.key: study for study in session.scalars(query)}
    return [
        LabeledDelivery(item, studies.get(item.exam or ""), sources.get(item.report_id or ""))
        for item in items
    ]


def create_delivery_pages(service: Service) -> APIRouter:
    """Return the router for the page `/deliveries`."""
    router, data, receivers = APIRouter(), service.data, service.settings.receivers

    @router.get("/deliveries")
    def show_deliveries(request: Request, page: PageNumber = 0) -> Response:
        with Session(data.database) as session:
            items = deliveries.list_deliveries(session, receivers, PAGE_SIZE + 1, page * PAGE_SIZE)
            return render_page(
                request,
                "deliveries",
                deliveries=label_deliveries(session, items),
                backlogs=deliveries.list_backlogs(session, data.clock, receivers),
                stranded=deliveries.list_stranded_destinations(session, receivers),
                page=page,
            )

    return router
