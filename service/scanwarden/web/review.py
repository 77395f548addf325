"""The HTTP endpoints of reviewing: decisions, the worklist as a table, and erasure."""

from datetime import UTC, datetime
from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.responses import StreamingResponse
from sqlalchemy.orm import Session

from scanwarden.runtime.erasure import erase_in_service
from scanwarden.runtime.service import Service
from scanwarden.schemas.records import Record
from scanwarden.schemas.review import Decision, NewDecision
from scanwarden.storage import decisions, worklist, worklist_export
from scanwarden.storage.erasure import Erasure
from scanwarden.storage.holdings import Holding, SeriesQuery, get_holding


class DecisionList(Record):
    """A list of decisions."""

    items: list[Decision]


class ErasureResult(Record):
    """The number of erased studies."""

    studies: int


def create_review_router(service: Service) -> APIRouter:
    """Return the router for decisions, `/worklist.csv`, `/erasures` and `/holdings`."""
    router, data = APIRouter(), service.data

    @router.get("/reports/{report_id}/decisions")
    def list_decisions(report_id: str) -> DecisionList:
        """List a report's decisions, newest first. The newest is in effect."""
        with Session(data.database) as session:
            return DecisionList(items=decisions.list_decisions(session, report_id))

    @router.post("/reports/{report_id}/decisions", status_code=201)
    def create_decision(report_id: str, body: NewDecision, request: Request) -> Decision:
        """Accept or reject a current report or study report. No baseline uses a rejected scan."""
        decision = Decision(
            **dict(body), user=request.state.caller.name, decided_at=datetime.now(UTC)
        )
        with service.coordinator.transaction() as session:
            decision = decisions.record_decision(session, report_id, decision)
        request.state.audit_fields = {"decision": decision.decision}
        return decision

    @router.get("/worklist.csv")
    def export_worklist(filters: Annotated[worklist.WorklistFilters, Query()]) -> StreamingResponse:
        """Return the worklist as CSV, with a column for each measurement."""
        body = worklist_export.export_worklist(data.database, filters)
        headers = {"Content-Disposition": 'attachment; filename="scanwarden.csv"'}
        return StreamingResponse(body, media_type="text/csv", headers=headers)

    @router.post("/erasures")
    def create_erasure(body: Erasure, request: Request) -> ErasureResult:
        """Delete a patient's or a study's images, reports and decisions."""
        erased = ErasureResult(studies=erase_in_service(data, service.dispatcher, body))
        request.state.audit_fields = dict(erased)
        return erased

    @router.get("/holdings")
    def get_series_holding(query: Annotated[SeriesQuery, Query()]) -> Holding:
        """Return a series' instance count and whether it was erased, for `scanwarden pull`."""
        with Session(data.database) as session:
            return get_holding(session, query)

    return router
