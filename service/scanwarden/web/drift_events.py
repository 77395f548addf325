"""The HTTP endpoints of drift events and of the scanners' status."""

from typing import Annotated, Literal

from fastapi import APIRouter, Path, Query, Request
from pydantic import Field
from sqlalchemy.orm import Session

from scanwarden.runtime.baselines.drift_events import accept_event, acknowledge_event, create_action
from scanwarden.runtime.scanner_status import list_scanner_statuses
from scanwarden.runtime.service import Service
from scanwarden.schemas.drift import DriftAction, DriftEvent
from scanwarden.schemas.records import Record
from scanwarden.schemas.review import UNNAMED_USER
from scanwarden.schemas.scanner_status import ScannerStatus
from scanwarden.storage import drift_events
from scanwarden.storage.tables import DriftEventRow
from scanwarden.utils.logs import log

EventId = Annotated[int, Path(ge=1, lt=2**31)]


class DriftEventList(Record):
    """A page of drift events."""

    items: list[DriftEvent]


class ScannerStatusList(Record):
    """The status of each scanner."""

    items: list[ScannerStatus]


class DriftActionRequest(Record):
    """The comment on an acknowledgement or an acceptance."""

    comment: str = Field(default="", max_length=2000)
    name: str = Field(default="", max_length=100, description="Who acts, if there are no logins.")


def create_drift_router(service: Service) -> APIRouter:
    """Return the router for `/drift-events` and `/scanner-status`."""
    router, data = APIRouter(), service.data

    def build_action(request: Request, body: DriftActionRequest | None) -> DriftAction:
        user, body = request.state.caller.name, body or DriftActionRequest()
        if user == UNNAMED_USER and body.name.strip():
            user = f"{body.name.strip()} (no login)"
        return create_action(data, user, body.comment)

    @router.get("/scanner-status")
    def list_statuses() -> ScannerStatusList:
        """List the scanners, those that need attention first, each with its reasons."""
        with Session(data.database) as session:
            return ScannerStatusList(
                items=list_scanner_statuses(session, data.clock, service.settings)
            )

    @router.get("/drift-events")
    def list_events(
        scanner: str | None = None,
        state: Literal["open", "ended"] | None = None,
        limit: Annotated[int, Query(ge=1, le=1000)] = 100,
        offset: Annotated[int, Query(ge=0, lt=2**31)] = 0,
    ) -> DriftEventList:
        """List drift events: open ones first, and then newest first."""
        where = [DriftEventRow.scanner == scanner] if scanner else []
        if state:
            where.append(drift_events.IS_OPEN if state == "open" else ~drift_events.IS_OPEN)
        with Session(data.database) as session:
            return DriftEventList(
                items=drift_events.list_events(session, *where, limit=limit, offset=offset)
            )

    @router.get("/drift-events/{id}")
    def get_event(id: EventId) -> DriftEvent:
        """Return a drift event."""
        with Session(data.database) as session:
            return drift_events.describe_event(drift_events.get_event_row(session, id))

    @router.post("/drift-events/{id}/acknowledge")
    def acknowledge_drift(
        request: Request, id: EventId, body: DriftActionRequest | None = None
    ) -> DriftEvent:
        """Record that the drift is known, which stops its alerts. It stays open."""
        with service.coordinator.transaction() as session:
            acknowledge_event(
                row := drift_events.get_event_row(session, id), build_action(request, body)
            )
            log.info("drift_acknowledged", drift_event=id)
            return drift_events.describe_event(row)

    @router.post("/drift-events/{id}/accept")
    def accept_drift(
        request: Request, id: EventId, body: DriftActionRequest | None = None
    ) -> DriftEvent:
        """End the drift by accepting the present values as the new state."""
        with service.coordinator.transaction() as session:
            row = drift_events.get_event_row(session, id)
            accept_event(session, row, build_action(request, body))
            log.info("drift_accepted", drift_event=id)
            return drift_events.describe_event(row)

    return router
