"""The pages of exam protocols."""

from fastapi import APIRouter, Request, Response
from sqlalchemy.orm import Session

from scanwarden.analysis.protocol.parameters import PARAMETERS
from scanwarden.analysis.protocol.rules import get_parameter_definition
from scanwarden.checks.protocol_files import format_protocol_toml
from scanwarden.runtime.protocols import history
from scanwarden.runtime.protocols.accepted_scan import plan_acceptance
from scanwarden.runtime.protocols.comparison import compare_protocols
from scanwarden.runtime.protocols.known_good_exam import plan_exam_approval
from scanwarden.runtime.protocols.operations import MIN_REFIT_EXAMS
from scanwarden.runtime.protocols.rule_text import RuleText, describe_rules, format_rule
from scanwarden.runtime.protocols.views import describe_protocol
from scanwarden.runtime.service import Service
from scanwarden.storage.protocol_members import (
    find_latest_study,
    find_similar_protocol,
    list_sharing_protocols,
)
from scanwarden.storage.protocol_summaries import (
    list_protocol_names,
    list_protocol_summaries,
    list_released_baselines,
)
from scanwarden.web.pages.rendering import PAGE_SIZE, PageNumber, render_page

_HISTORY_SIZE = 10
_MAX_CHOICES = 500
_EDITABLE_KEYS = [key for key in PARAMETERS if key not in ("protocol_name", "route")]
_HELPERS = {
    "describe_rules": describe_rules,
    "get_parameter": get_parameter_definition,
    "REFERENCE_LABELS": history.REFERENCE_LABELS,
}


def create_protocol_pages(service: Service) -> APIRouter:
    """Return the router for the pages under `/protocols`."""
    router, data = APIRouter(prefix="/protocols"), service.data
    min_exams = service.settings.baselines.min_protocol_exams
    files = {
        p.name: format_protocol_toml(p, "As it was read at the start.") for p in service.protocols
    }

    @router.get("")
    def show_protocols(request: Request, scanner: str = "", page: PageNumber = 0) -> Response:
        with Session(data.database) as session:
            items = list_protocol_summaries(session, scanner, PAGE_SIZE + 1, page * PAGE_SIZE)
            released = list_released_baselines(session, _MAX_CHOICES)
        values = {"items": items, "files": files, "page": page, "min_exams": min_exams}
        return render_page(request, "protocols", released=released, **values)

    @router.get("/compare")
    def show_comparison(
        request: Request, left: str = "", right: str = "", shows_all: bool = False
    ) -> Response:
        with Session(data.database) as session:
            choices = list_protocol_names(session, _MAX_CHOICES)
            left = left or (choices[0][0] if choices else "")
            right = right or find_similar_protocol(session, left) or ""
            views = [describe_protocol(session, data, id) for id in (left, right) if id]
        comparison = compare_protocols(*views) if len(views) == 2 else None
        values = {"choices": choices, "left": left, "right": right, "comparison": comparison}
        return render_page(request, "protocol_comparison", shows_all=shows_all, **values)

    @router.get("/exams/{study_key}")
    def show_exam_plan(request: Request, study_key: str) -> Response:
        with Session(data.database) as session:
            plan = plan_exam_approval(session, data, study_key)
        return render_page(request, "protocol_exam", plan=plan, study_key=study_key, **_HELPERS)

    @router.get("/scans/{report_id}")
    def show_scan_plan(request: Request, report_id: str) -> Response:
        with Session(data.database) as session:
            plan = plan_acceptance(session, data, report_id)
        return render_page(request, "protocol_scan", plan=plan, **_HELPERS)

    @router.get("/{id}")
    def show_protocol(request: Request, id: str, page: PageNumber = 0) -> Response:
        with Session(data.database) as session:
            undoable = history.find_undoable_version(session, id)
            return render_page(
                request,
                "protocol",
                protocol=describe_protocol(session, data, id),
                versions=history.list_history(session, id, _HISTORY_SIZE, page * _HISTORY_SIZE),
                page=page,
                undoable_number=undoable and undoable.number,
                latest_study=find_latest_study(session, id),
                min_exams=min_exams,
                min_refit_exams=MIN_REFIT_EXAMS,
                **_HELPERS,
            )

    @router.get("/{id}/series/{series_id}")
    def show_series(request: Request, id: str, series_id: str) -> Response:
        with Session(data.database) as session:
            view = describe_protocol(session, data, id)
            series, rows = view.get_series(series_id), list_sharing_protocols(session, [series_id])
            rules = series.protocol.parameters if series.protocol else {}
            return render_page(
                request,
                "protocol_series",
                protocol=view,
                series=series,
                rules={key: format_rule(key, rule) for key, rule in rules.items()},
                unchecked={key: RuleText() for key in _EDITABLE_KEYS if key not in rules},
                sharing_names=[row.name for row in rows if row.id != id and row.is_approved],
                versions=history.list_history(session, id, 1, 0),
                **_HELPERS,
            )

    return router
