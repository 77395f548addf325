"""Renders the dashboard's Jinja templates."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated
from urllib.parse import quote, urlencode

from fastapi import Query, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from pydantic import ValidationError
from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import Session

from scanwarden.outputs.formatting import ROUTE_LABELS
from scanwarden.outputs.phantom_record import describe_sign_off
from scanwarden.schemas.baseline import BaselineKind
from scanwarden.schemas.records import Record
from scanwarden.settings.network import Role
from scanwarden.storage.exams import count_open_exams
from scanwarden.storage.scanners import get_scanner_names
from scanwarden.utils.times import describe_time_zone, format_time
from scanwarden.version import __version__

STATIC_DIRECTORY = Path(__file__).parent / "static"
PAGE_SIZE = 50
PageNumber = Annotated[int, Query(ge=0, le=1_000_000)]
_BASELINE_LABELS = {
    BaselineKind.POPULATION: "Its patients' anatomy",
    BaselineKind.PROTOCOL: "Its parameters",
    BaselineKind.SCANNER: "Its texture and quality",
}


_TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).parent / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
    finalize=lambda value: "" if value is None else value,
)
_TEMPLATES.filters |= {
    "describe_sign_off": describe_sign_off,
    "format_time": format_time,
    "quote_segment": lambda text: quote(text, safe=""),
}
_TEMPLATES.globals |= {
    "BASELINE_LABELS": _BASELINE_LABELS,
    "ROUTES": ROUTE_LABELS,
    "PAGE_SIZE": PAGE_SIZE,
    "describe_time_zone": describe_time_zone,
    "zip": zip,
    "version": __version__,
}


def parse_form_query[T: Record](request: Request, record_type: type[T]) -> T:
    """Return the query of `request` as `record_type`. A form sends its empty fields too."""
    fields = {k: v for k, v in request.query_params.items() if v and k in record_type.model_fields}
    try:
        return record_type.model_validate(fields)
    except ValidationError as error:
        raise RequestValidationError(error.errors()) from None


def render_page(request: Request, template: str, **values: object) -> HTMLResponse:
    """Render `<template>.html` with `values` and the variables that all pages use."""
    service, caller, open_count = request.app.state.service, request.state.caller, 0
    scanner_names: dict[str, str] = {}
    if caller:
        with suppress(DBAPIError), Session(service.data.database) as session:
            open_count, scanner_names = count_open_exams(session), get_scanner_names(session)

    def build_page_url(number: int) -> str:
        return "?" + urlencode({**request.query_params, "page": number})

    page = _TEMPLATES.get_template(f"{template}.html").render(
        caller=caller,
        is_reviewer=caller and caller.role is Role.REVIEWER,
        has_login=service.settings.http.needs_credentials,
        is_demo=request.app.state.is_demo,
        problems=service.list_problems() if caller else [],
        open_count=open_count,
        get_scanner_name=lambda scanner: scanner_names.get(scanner, scanner or "Unidentified"),
        build_page_url=build_page_url,
        **values,
    )
    return HTMLResponse(page)
