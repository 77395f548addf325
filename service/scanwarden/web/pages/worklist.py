"""The pages of exams: their list, one exam, anatomy findings, and each scanner's live page."""

from datetime import datetime
from urllib.parse import urlencode

from fastapi import APIRouter, Request, Response
from sqlalchemy.orm import Session

from scanwarden.runtime.service import Service
from scanwarden.schemas.report import Verdict
from scanwarden.storage import exams
from scanwarden.storage.anatomy import find_anatomy_entries
from scanwarden.storage.scanners import get_scanner_names
from scanwarden.storage.worklist import WorklistFilters
from scanwarden.web.pages.rendering import PAGE_SIZE, PageNumber, parse_form_query, render_page


def create_worklist_pages(service: Service) -> APIRouter:
    """Return the router for the pages `/`, `/exams`, `/anatomy` and `/live`."""
    router, data = APIRouter(), service.data

    @router.get("/")
    def show_exams(request: Request, page: PageNumber = 0, open: str = "") -> Response:
        filters = parse_form_query(request, WorklistFilters)

        # The open exam is in the URL, so that it stays open when the page refreshes itself.
        def build_toggle_url(study_key: str) -> str:
            query = {name: value for name, value in request.query_params.items() if name != "open"}
            opened = {} if study_key == open else {"open": study_key}
            return f"?{urlencode(query | opened)}#exam-{study_key}"

        with Session(data.database) as session:
            return render_page(
                request,
                "worklist",
                exams=exams.find_exams(session, filters, PAGE_SIZE + 1, page * PAGE_SIZE),
                unreported_count=exams.count_unreported_exams(session),
                open_key=open,
                build_toggle_url=build_toggle_url,
                page=page,
                **_load_filter_variables(session, filters),
            )

    @router.get("/anatomy")
    def show_anatomy_findings(request: Request, page: PageNumber = 0) -> Response:
        filters = parse_form_query(request, WorklistFilters)
        with Session(data.database) as session:
            return render_page(
                request,
                "anatomy",
                entries=find_anatomy_entries(session, filters, PAGE_SIZE + 1, page * PAGE_SIZE),
                page=page,
                **_load_filter_variables(session, filters),
            )

    @router.get("/exams/{study_key}")
    def show_exam(request: Request, study_key: str) -> Response:
        with Session(data.database) as session:
            return render_page(request, "exam", exam=exams.get_exam(session, study_key))

    @router.get("/live")
    def show_live_index(request: Request) -> Response:
        with Session(data.database) as session:
            return render_page(request, "live_index", scanners=get_scanner_names(session))

    @router.get("/live/{scanner:path}")
    def show_live_exam(request: Request, scanner: str) -> Response:
        with Session(data.database) as session:
            return render_page(
                request,
                "live",
                scanner=scanner,
                exam=exams.find_current_exam(session, scanner),
                idle_minutes=exams.IDLE_MINUTES,
                now=datetime.now().astimezone(),
            )

    return router


def _load_filter_variables(session: Session, filters: WorklistFilters) -> dict[str, object]:
    """Return the variables of exam_filters.html."""
    return {
        "filters": filters,
        "query": urlencode(filters.model_dump(exclude_defaults=True)),
        "scanners": get_scanner_names(session),
        "verdicts": list(Verdict),
        "has_trial": exams.has_trial_exams(session),
    }
