"""The pages of scanner records."""

from fastapi import APIRouter, Request, Response
from sqlalchemy.orm import Session

from scanwarden.runtime.service import Service
from scanwarden.storage.scanners import get_scanner_names
from scanwarden.web.pages.rendering import PAGE_SIZE, PageNumber, render_page
from scanwarden.web.scanners import load_scanner, load_scanner_list


def create_equipment_pages(service: Service) -> APIRouter:
    """Return the router for the pages under `/equipment`."""
    router = APIRouter()

    @router.get("/equipment")
    def show_scanner_records(request: Request, page: PageNumber = 0) -> Response:
        scanners = load_scanner_list(service)
        return render_page(
            request,
            "equipment",
            scanners=scanners,
            names={item.id: item.name for item in scanners.items},
            items=scanners.items[page * PAGE_SIZE :][: PAGE_SIZE + 1],
            page=page,
        )

    @router.get("/equipment/{scanner:path}")
    def show_scanner_record(request: Request, scanner: str) -> Response:
        with Session(service.data.database) as session:
            names = get_scanner_names(session)
        record = load_scanner(service, scanner)
        return render_page(request, "equipment_record", record=record, names=names)

    return router
