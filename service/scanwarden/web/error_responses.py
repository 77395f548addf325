"""Converts exceptions to HTTP responses."""

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from sqlalchemy.exc import DBAPIError
from starlette.exceptions import HTTPException

from scanwarden.errors import NotFoundError, StorageError
from scanwarden.utils.logs import log
from scanwarden.utils.toml_files import format_validation_error
from scanwarden.web.pages.rendering import render_page


def build_error_response(request: Request, error: Exception) -> Response:
    """Return `error` as an HTML page if `request` accepts one, or else as JSON."""
    status, detail, headers = 404 if isinstance(error, NotFoundError) else 409, str(error), None
    if isinstance(error, HTTPException):
        status, detail, headers = error.status_code, error.detail, error.headers
    elif isinstance(error, RequestValidationError):
        status, detail = 422, format_validation_error(error)
    elif isinstance(error, StorageError):
        status = 503
    elif isinstance(error, DBAPIError):
        log.error("database_failed", error=error)
        status, detail = 503, "The database does not answer, or its disk is full. Try again later."
    if "text/html" not in request.headers.get("accept", ""):
        return JSONResponse({"detail": detail}, status, headers)
    page = render_page(request, "login" if status == 401 else "error", detail=detail)
    page.status_code = status
    return page
