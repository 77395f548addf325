"""The HTTP endpoints of alerts."""

from fastapi import APIRouter
from pydantic import Field
from sqlalchemy.orm import Session

from scanwarden.runtime.service import Service
from scanwarden.schemas.alert import AlertStatus, Mute
from scanwarden.schemas.records import Record
from scanwarden.storage import mutes
from scanwarden.storage.deliveries import list_backlogs
from scanwarden.utils.logs import log


class MuteRequest(Record):
    """The scanner to mute, and for how long."""

    scanner: str
    # Bounded, so that a forgotten mute expires.
    hours: float = Field(ge=0, le=24 * 31, description="The duration from now. 0 ends the mute.")


def create_alert_router(service: Service) -> APIRouter:
    """Return the router for `/alerts`."""
    router, settings, clock = APIRouter(), service.settings, service.data.clock
    scanner_ids = {alias.id for alias in settings.scanners}
    channel_names = [channel.name for channel in settings.alerts.channels]

    @router.get("/alerts")
    def get_alert_status() -> AlertStatus:
        """Return each scanner's mute state and each channel's backlog."""
        with Session(service.data.database) as session:
            return AlertStatus(
                scanners=mutes.list_mutes(session, clock, scanner_ids),
                channels=list_backlogs(session, clock, channel_names),
            )

    @router.post("/alerts/mute")
    def set_mute(body: MuteRequest) -> Mute:
        """Suppress a scanner's alerts. Its reports are created as usual."""
        with service.coordinator.transaction() as session:
            muted = mutes.mute_scanner(session, clock, body.scanner, body.hours, scanner_ids)
        log.info("scanner_muted", scanner=muted.scanner, hours=body.hours)
        return muted

    return router
