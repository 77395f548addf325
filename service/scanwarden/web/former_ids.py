"""Resolves former scanner ids in every path and query parameter named `scanner`."""

from contextlib import suppress
from urllib.parse import parse_qsl, urlencode

from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from sqlalchemy import Engine
from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import Session
from starlette.types import ASGIApp, Receive, Scope, Send

from scanwarden.storage.scanners import resolve_scanner_id

_PARAMETER = "scanner"


class FormerIdMiddleware:
    """Replaces a former id in the query string, which a dependency could not change."""

    def __init__(self, app: ASGIApp, database: Engine) -> None:
        self._app, self._database = app, database

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        query = scope.get("query_string", b"").decode("latin-1")
        if f"{_PARAMETER}=" in query:
            pairs = [
                (name, await _resolve_id(self._database, value) if name == _PARAMETER else value)
                for name, value in parse_qsl(query, keep_blank_values=True)
            ]
            scope["query_string"] = urlencode(pairs).encode()
        await self._app(scope, receive, send)


async def resolve_path_id(request: Request) -> None:
    """Replace a former id among the path parameters, before the endpoint reads them."""
    if scanner := request.path_params.get(_PARAMETER):
        database = request.app.state.service.data.database
        request.path_params[_PARAMETER] = await _resolve_id(database, scanner)


async def _resolve_id(database: Engine, scanner: str) -> str:
    def query_id() -> str:
        # The endpoint reports a database failure.
        with suppress(DBAPIError), Session(database) as session:
            return resolve_scanner_id(session, scanner)
        return scanner

    return await run_in_threadpool(query_id) if scanner else scanner
