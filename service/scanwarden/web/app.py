"""The HTTP application: the API, the dashboard, metrics and probes."""

from fastapi import Depends, FastAPI, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from sqlalchemy.exc import DBAPIError
from starlette.exceptions import HTTPException

from scanwarden.errors import ScanwardenError
from scanwarden.runtime.service import Service
from scanwarden.version import __version__
from scanwarden.web.access_control import AccessControlMiddleware
from scanwarden.web.alerts import create_alert_router
from scanwarden.web.audit import AuditLog
from scanwarden.web.authentication import Authenticator
from scanwarden.web.baselines import create_baseline_router
from scanwarden.web.deliveries import create_delivery_router
from scanwarden.web.dicomweb import create_stow_router
from scanwarden.web.drift_events import create_drift_router
from scanwarden.web.error_responses import build_error_response
from scanwarden.web.exams import create_exam_router
from scanwarden.web.former_ids import FormerIdMiddleware, resolve_path_id
from scanwarden.web.login import create_login_router
from scanwarden.web.pages.baselines import create_baseline_pages
from scanwarden.web.pages.deliveries import create_delivery_pages
from scanwarden.web.pages.equipment import create_equipment_pages
from scanwarden.web.pages.operations import create_operation_pages
from scanwarden.web.pages.phantom_qa import create_phantom_pages
from scanwarden.web.pages.protocols import create_protocol_pages
from scanwarden.web.pages.rendering import STATIC_DIRECTORY
from scanwarden.web.pages.reports import create_report_pages
from scanwarden.web.pages.scanners import create_scanner_pages
from scanwarden.web.pages.worklist import create_worklist_pages
from scanwarden.web.phantom_qa import create_phantom_router
from scanwarden.web.protocols import create_protocol_router
from scanwarden.web.reports import API_PREFIX, create_report_router
from scanwarden.web.review import create_review_router
from scanwarden.web.scanners import create_scanner_record_router
from scanwarden.web.status import create_status_router


def create_app(service: Service, *, is_demo: bool) -> FastAPI:
    """Return the application for `service`. `is_demo` adds a banner to the dashboard."""
    # The interactive API documentation would load its scripts from the internet.
    app = FastAPI(title="scanwarden", version=__version__, docs_url=None, redoc_url=None)
    app.state.service, app.state.is_demo = service, is_demo
    settings, authenticator = service.settings, Authenticator(service.settings.http)
    audit_log = AuditLog(service.data.audit)
    app.router.dependencies.append(Depends(resolve_path_id))
    app.add_middleware(FormerIdMiddleware, service.data.database)
    app.add_middleware(AccessControlMiddleware, settings, authenticator, audit_log)
    for error in (ScanwardenError, HTTPException, RequestValidationError, DBAPIError):
        app.add_exception_handler(error, build_error_response)
    # Only for the OpenAPI description. AccessControlMiddleware verifies the token.
    bearer = [Depends(HTTPBearer(auto_error=False))]
    for create_router in (
        create_report_router,
        create_review_router,
        create_exam_router,
        create_baseline_router,
        create_drift_router,
        create_protocol_router,
        create_alert_router,
        create_delivery_router,
        create_phantom_router,
        create_scanner_record_router,  # last, since it takes every path under /scanners
        create_status_router,
    ):
        app.include_router(create_router(service), prefix=API_PREFIX, dependencies=bearer)
    app.include_router(create_stow_router(service), dependencies=bearer)
    app.include_router(create_login_router(authenticator, settings))
    for create_pages in (
        create_worklist_pages,
        create_report_pages,
        create_scanner_pages,
        create_baseline_pages,
        create_equipment_pages,
        create_phantom_pages,
        create_protocol_pages,
        create_operation_pages,
        create_delivery_pages,
    ):
        app.include_router(create_pages(service), include_in_schema=False)
    app.mount("/static", StaticFiles(directory=STATIC_DIRECTORY))

    @app.get("/metrics", dependencies=bearer)
    def get_metrics() -> Response:
        """Return the Prometheus metrics."""
        service.metrics.ready.set(not service.list_problems())
        return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    # Async, so that a saturated thread pool cannot delay it.
    @app.get("/healthz")
    async def check_liveness() -> JSONResponse:
        """Return 200 while the coordinator is running, or else 503."""
        problems = [] if service.coordinator.is_alive else ["the coordinator has stopped"]
        return _build_probe_response(problems)

    @app.get("/readyz")
    def check_readiness() -> JSONResponse:
        """Return 200 if the service is ready, or else 503 with its problems."""
        return _build_probe_response(service.list_problems())

    return app


def _build_probe_response(problems: list[str]) -> JSONResponse:
    return JSONResponse({"ok": not problems, "problems": problems}, 503 if problems else 200)
