"""The HTTP endpoint of the service's status."""

from fastapi import APIRouter

from scanwarden.runtime.service import Service
from scanwarden.runtime.status import collect_status
from scanwarden.schemas.status import ServiceStatus


def create_status_router(service: Service) -> APIRouter:
    """Return the router for `/status`."""
    router = APIRouter()

    @router.get("/status")
    def get_status() -> ServiceStatus:
        """Return the state of receiving, analysis and delivery, and what needs attention."""
        return collect_status(service)

    return router
