"""Access control and auditing for all HTTP requests."""

import socket
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

from fastapi import HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from scanwarden.settings import Settings
from scanwarden.settings.network import Role
from scanwarden.utils.logs import log
from scanwarden.web.audit import AuditLog
from scanwarden.web.authentication import Authenticator, get_client_address
from scanwarden.web.error_responses import build_error_response

_PUBLIC_PATHS = ("/healthz", "/readyz", "/login", "/logout", "/static/")
_UNAUDITED_PATHS = ("/healthz", "/readyz", "/metrics", "/session", "/static/")
_STOW_PATH = "/dicomweb/"
_MAX_BODY_BYTES = 1 << 16
_SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'self'; "
    "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class AccessControlMiddleware:
    """Checks each request's host, origin, size and caller, and writes it to the audit log."""

    def __init__(
        self, app: ASGIApp, settings: Settings, authenticator: Authenticator, audit_log: AuditLog
    ) -> None:
        self._app, self._authenticator, self._audit_log = app, authenticator, audit_log
        self._has_users = bool(settings.http.users)
        base_url = settings.alerts.base_url
        names = ("localhost", socket.gethostname(), base_url and base_url.host)
        self._host_names = {name.lower() for name in (*names, *settings.http.host_names) if name}
        # A reverse proxy may rewrite the Host header, so that it differs from the Origin.
        self._public_host = urlsplit(str(base_url)).netloc if base_url else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request = Request(scope)
        request.state.caller, request.state.audit_fields = None, {}

        async def send_and_audit(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_SECURITY_HEADERS)
                if not scope["path"].startswith(_UNAUDITED_PATHS):
                    await run_in_threadpool(self._audit_request, request, message["status"])
            await send(message)

        try:
            self._check_headers(request)
            await self._check_caller(request)
        except HTTPException as error:
            return await build_error_response(request, error)(scope, receive, send_and_audit)
        return await self._app(scope, receive, send_and_audit)

    def _check_headers(self, request: Request) -> None:
        headers, host = request.headers, request.headers.get("host", "").lower()
        # Otherwise any web page could reach this port under its own host name, by DNS rebinding.
        if not self._is_allowed_host(host):
            raise HTTPException(400, "This host name is not in the setting http.host_names.")
        if _is_read_only(request):
            return
        origin, site = headers.get("origin"), headers.get("sec-fetch-site", "none")
        own_hosts = (host, self._public_host)
        is_cross_origin = origin and origin.lower().partition("://")[2] not in own_hosts
        if site not in ("same-origin", "none") or (is_cross_origin and site != "same-origin"):
            raise HTTPException(403, "Requests from other sites are refused.")
        is_size_allowed = (
            "transfer-encoding" not in headers
            and int(headers.get("content-length", 0)) <= _MAX_BODY_BYTES
        )
        if not (is_size_allowed or request.scope["path"].startswith(_STOW_PATH)):
            raise HTTPException(
                413, f"A request needs a length, of at most {_MAX_BODY_BYTES} bytes."
            )

    def _is_allowed_host(self, host: str) -> bool:
        with suppress(ValueError):
            name = urlsplit(f"//{host}").hostname or ""
            return name in self._host_names or bool(ip_address(name))
        return False

    async def _check_caller(self, request: Request) -> None:
        if request.scope["path"].startswith(_PUBLIC_PATHS):
            return
        caller = await run_in_threadpool(self._authenticator.identify_caller, request)
        request.state.caller = caller
        if caller is None:
            raise HTTPException(401, "Log in, or send a token.", self._build_challenge(request))
        if caller.role is Role.VIEWER and not _is_read_only(request):
            raise HTTPException(403, "This needs the role of a reviewer.")

    def _build_challenge(self, request: Request) -> dict[str, str]:
        """Offer no Basic scheme to a browser, which would cache the password beyond a logout."""
        headers, bearer = request.headers, 'Bearer realm="scanwarden"'
        is_browser = "x-requested-with" in headers or any(
            kind in headers.get("accept", "") for kind in ("text/html", "image/")
        )
        basic = 'Basic realm="scanwarden", charset="UTF-8", '
        return {"WWW-Authenticate": bearer if is_browser or not self._has_users else basic + bearer}

    def _audit_request(self, request: Request, status: int) -> None:
        scope, caller = request.scope, request.state.caller
        path, is_success = scope["path"], status < 300
        if status not in (*range(300), 401, 403, 429):
            return
        is_stow = path.startswith(_STOW_PATH)
        entry = {
            "user": caller and caller.name,
            "client": get_client_address(request),
            "method": request.method,
            # Any other path is untrusted text or contains a UID.
            "path": _STOW_PATH if is_stow else path if is_success or path == "/login" else None,
            "status": status,
        }
        is_change = is_success and not (_is_read_only(request) or is_stow)
        try:
            self._audit_log.write_entry(entry | request.state.audit_fields, is_change=is_change)
        except OSError as error:  # the dashboard must stay usable when the disk is full
            log.error("audit_failed", error=error)


def _is_read_only(request: Request) -> bool:
    return request.method in ("GET", "HEAD")
