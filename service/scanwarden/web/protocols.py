"""The HTTP endpoints of exam protocols."""

import re
from collections.abc import Callable
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from sqlalchemy.orm import Session

from scanwarden.errors import BaselineError
from scanwarden.runtime.protocols import accepted_scan, history, known_good_exam, operations
from scanwarden.runtime.protocols.comparison import Comparison, compare_protocols
from scanwarden.runtime.protocols.export import format_document
from scanwarden.runtime.protocols.views import ExamProtocol, describe_protocol
from scanwarden.runtime.service import Service
from scanwarden.schemas.protocol import ProtocolSummary, ProtocolVersion
from scanwarden.schemas.records import Record
from scanwarden.storage.protocol_members import get_protocol_row
from scanwarden.storage.protocol_summaries import list_protocol_summaries
from scanwarden.web import protocol_requests as bodies

_Limit = Annotated[int, Query(ge=1, le=1000)]
_Offset = Annotated[int, Query(ge=0, le=1_000_000)]


class ProtocolList(Record):
    """A page of exam protocols."""

    items: list[ProtocolSummary]


class ProtocolHistory(Record):
    """A page of versions, newest first."""

    items: list[ProtocolVersion]


def create_protocol_router(service: Service) -> APIRouter:
    """Return the router for `/protocols`."""
    router, data = APIRouter(prefix="/protocols"), service.data

    def update_protocol(id: str, change: Callable[[Session, ExamProtocol], None]) -> ExamProtocol:
        with service.coordinator.transaction() as session:
            change(session, describe_protocol(session, data, id))
            return describe_protocol(session, data, id)

    @router.get("")
    def list_protocols(
        scanner: str | None = None, limit: _Limit = 100, offset: _Offset = 0
    ) -> ProtocolList:
        """List exam protocols, those with something to approve first."""
        with Session(data.database) as session:
            return ProtocolList(items=list_protocol_summaries(session, scanner, limit, offset))

    @router.get("/compare")
    def get_comparison(left: str, right: str) -> Comparison:
        """Return two protocols side by side, given their ids."""
        with Session(data.database) as session:
            return compare_protocols(*(describe_protocol(session, data, i) for i in (left, right)))

    @router.get("/exams/{study_key}")
    def get_exam_plan(study_key: str) -> known_good_exam.ExamPlan:
        """Return what approving the protocol of this exam would do."""
        with Session(data.database) as session:
            return known_good_exam.plan_exam_approval(session, data, study_key)

    @router.post("/exams/{study_key}/approve")
    def approve_exam(
        study_key: str, request: Request, body: bodies.ExamApproval | None = None
    ) -> ExamProtocol:
        """Approve a protocol with the series and the parameters of a known-good exam."""
        body = body or bodies.ExamApproval()
        author = _get_author(request, body)
        with service.coordinator.transaction() as session:
            plan = known_good_exam.plan_exam_approval(session, data, study_key)
            operations.check_revision(body.revision, plan.revision)
            id = known_good_exam.approve_exam(
                session, data, study_key, plan, body.name, body.is_separate, author
            )
            return describe_protocol(session, data, id)

    @router.get("/scans/{report_id}")
    def get_scan_plan(report_id: str) -> accepted_scan.ScanPlan:
        """Return what accepting the parameters of this scan would do."""
        with Session(data.database) as session:
            return accepted_scan.plan_acceptance(session, data, report_id)

    @router.post("/scans/{report_id}/accept")
    def accept_scan(
        report_id: str, request: Request, body: bodies.ScanAcceptance | None = None
    ) -> accepted_scan.ScanPlan:
        """Change the rules of this scan's series so that they allow it. Return what was done."""
        body = body or bodies.ScanAcceptance()
        with service.coordinator.transaction() as session:
            plan = accepted_scan.plan_acceptance(session, data, report_id, body.parameters)
            operations.check_revision(body.revision, plan.revision)
            option = plan.add if body.mode == "add" else plan.replace
            accepted_scan.accept_scan(session, data, plan, option, _get_author(request, body))
            return plan

    @router.get("/{id}")
    def get_protocol(id: str) -> ExamProtocol:
        """Return a protocol with its series and their rules."""
        with Session(data.database) as session:
            return describe_protocol(session, data, id)

    @router.get("/{id}/history")
    def get_history(id: str, limit: _Limit = 100, offset: _Offset = 0) -> ProtocolHistory:
        """List who changed what, and when."""
        with Session(data.database) as session:
            row = get_protocol_row(session, id)
            return ProtocolHistory(items=history.list_history(session, row.id, limit, offset))

    @router.get("/{id}/export", response_class=Response)
    def export_protocol(
        id: str, version: Annotated[int | None, Query(le=10**9)] = None
    ) -> Response:
        """Return the protocol, or its frozen `version`, as TOML for `--protocols`."""
        with Session(data.database) as session:
            view = describe_protocol(session, data, id)
            is_current = version is None
            text = (
                format_document(view)
                if is_current
                else history.get_version_document(session, id, version or 0)
            )
        if not text:
            raise BaselineError("This protocol has no rules to export yet.")
        stem = "-".join(re.findall("[a-z0-9]+", view.name.lower()))[:60] or "protocol"
        headers = {"Content-Disposition": f'attachment; filename="{stem}.toml"'}
        return Response(text, media_type="application/toml", headers=headers)

    @router.post("/{id}/approve")
    def approve_protocol(
        id: str, request: Request, body: bodies.ProtocolApproval | None = None
    ) -> ExamProtocol:
        """Approve all its series, and its proposed control charts and references."""
        approval = body or bodies.ProtocolApproval()

        def apply_approval(session: Session, view: ExamProtocol) -> None:
            operations.check_revision(approval.revision, view.revision)
            author = _get_author(request, approval)
            operations.approve_protocol(session, data, view, approval.name, author)

        return update_protocol(id, apply_approval)

    @router.post("/{id}/series/{series_id}")
    def edit_series(
        id: str, series_id: str, body: bodies.SeriesEdit, request: Request
    ) -> ExamProtocol:
        """Change rules of one series, or whether it is required."""

        def apply_edit(session: Session, view: ExamProtocol) -> None:
            series, author = view.get_series(series_id), _get_author(request, body)
            operations.check_revision(body.revision, series.revision)
            edits = body.parse_rules(series.protocol.parameters if series.protocol else {})
            operations.edit_series(session, data, view, series_id, edits, body.is_required, author)

        return update_protocol(id, apply_edit)

    @router.post("/{id}/rename")
    def rename_protocol(id: str, body: bodies.ProtocolRenaming, request: Request) -> ExamProtocol:
        """Change its name."""
        author = _get_author(request, body)
        return update_protocol(
            id, lambda s, view: operations.rename_protocol(s, data, view, body.name, author)
        )

    @router.post("/{id}/refit")
    def refit_protocol(id: str) -> ExamProtocol:
        """Learn its rules again from the stored exams, and propose those that differ."""
        return update_protocol(id, lambda s, view: operations.refit_protocol(s, data, view))

    @router.post("/{id}/undo")
    def undo_change(id: str, body: bodies.ProtocolUndo, request: Request) -> ExamProtocol:
        """Undo its latest change that is not undone. The undo is a new version."""
        author = _get_author(request, body)
        return update_protocol(
            id, lambda s, _: history.undo_version(s, data, id, body.version, author)
        )

    return router


def _get_author(request: Request, body: bodies.ChangeRequest) -> history.Author:
    return history.Author(request.state.caller.name, body.comment)
