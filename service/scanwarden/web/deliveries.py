"""The HTTP endpoints of the outbox."""

from typing import Annotated

from fastapi import APIRouter, Path
from sqlalchemy.orm import Session

from scanwarden.errors import NotFoundError
from scanwarden.runtime.service import Service
from scanwarden.schemas.alert import Delivery
from scanwarden.schemas.records import Record
from scanwarden.storage import deliveries
from scanwarden.web.reports import Limit, Offset

DeliveryId = Annotated[int, Path(ge=0, lt=2**31)]


class DeliveryList(Record):
    """A list of deliveries."""

    items: list[Delivery]


class RetryRequest(Record):
    """The name of a destination or channel."""

    destination: str


class RerouteRequest(Record):
    """The names of the current and the new destination or channel."""

    old_destination: str
    new_destination: str


class RerouteResult(Record):
    """The number of rerouted deliveries."""

    deliveries: int


def create_delivery_router(service: Service) -> APIRouter:
    """Return the router for `/deliveries`."""
    router, receivers = APIRouter(), service.settings.receivers
    channels = [channel.name for channel in service.settings.alerts.channels]

    @router.get("/deliveries")
    def list_deliveries(
        report_id: str | None = None, limit: Limit = 100, offset: Offset = 0
    ) -> DeliveryList:
        """List the pending deliveries, followed by the others of the last 30 days."""
        with Session(service.data.database) as session:
            items = deliveries.list_deliveries(session, receivers, limit, offset, report_id)
        return DeliveryList(items=items)

    @router.post("/deliveries/{id}/retry")
    def retry_delivery(id: DeliveryId, only_waiting: bool = False) -> Delivery:
        """Send a pending delivery immediately, or a finished one again unless `only_waiting`."""
        with service.coordinator.transaction() as session:
            return deliveries.retry_delivery(
                session, id, service.data.clock.now(), receivers, only_waiting=only_waiting
            )

    @router.post("/deliveries/retry", status_code=204)
    def retry_waiting_deliveries(body: RetryRequest) -> None:
        """Send all pending deliveries of one destination or channel immediately."""
        if body.destination not in receivers:
            raise NotFoundError("destination is not a destination or channel in the settings.")
        with service.coordinator.transaction() as session:
            deliveries.retry_waiting_deliveries(session, body.destination)

    @router.post("/deliveries/{id}/discard")
    def discard_delivery(id: DeliveryId) -> Delivery:
        """Cancel a pending delivery."""
        with service.coordinator.transaction() as session:
            return deliveries.discard_delivery(session, id)

    @router.post("/deliveries/reroute")
    def reroute_deliveries(body: RerouteRequest) -> RerouteResult:
        """Move the pending deliveries of one destination or channel to another."""
        old_name, new_name = body.old_destination, body.new_destination
        if new_name not in receivers:
            raise NotFoundError("new_destination is not a destination or channel in the settings.")
        with service.coordinator.transaction() as session:
            count = deliveries.reroute_deliveries(
                session, old_name, new_name, is_channel=new_name in channels
            )
        return RerouteResult(deliveries=count)

    return router
