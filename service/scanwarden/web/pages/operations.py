"""The pages of the status and of upload."""

from fastapi import APIRouter, Request, Response

from scanwarden.network.listener import REFUSAL_RESPONSES
from scanwarden.runtime.service import Service
from scanwarden.runtime.status import collect_status
from scanwarden.web.pages.rendering import render_page


def create_operation_pages(service: Service) -> APIRouter:
    """Return the router for the pages `/status` and `/upload`."""
    router, settings = APIRouter(), service.settings

    @router.get("/status")
    def show_status(request: Request) -> Response:
        return render_page(
            request,
            "status",
            status=collect_status(service),
            refusal_texts={cause: text for cause, (_, text) in REFUSAL_RESPONSES.items()},
            ae_title=settings.dicom.ae_title,
            port=service.listener.port,
        )

    @router.get("/upload")
    def show_upload(request: Request) -> Response:
        return render_page(
            request, "upload", ae_title=settings.dicom.ae_title, port=service.listener.port
        )

    return router
