"""Logging in and out of the dashboard."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from scanwarden.schemas.records import Record
from scanwarden.settings import Settings
from scanwarden.web.authentication import SESSION_COOKIE, Authenticator, get_client_address
from scanwarden.web.pages.rendering import render_page


class LoginRequest(Record):
    """A user's credentials."""

    name: str
    password: str


def create_login_router(authenticator: Authenticator, settings: Settings) -> APIRouter:
    """Return the router for `/login`, `/logout` and `/session`."""
    router = APIRouter(include_in_schema=False)

    @router.get("/login")
    def show_login(request: Request) -> Response:
        if authenticator.identify_caller(request):
            return RedirectResponse("/", status_code=303)
        return render_page(request, "login")

    @router.post("/login", status_code=204)
    def log_in(body: LoginRequest, request: Request, response: Response) -> None:
        cookie = authenticator.log_in(body.name, body.password, get_client_address(request))
        request.state.audit_fields = {"user": body.name}
        is_https = settings.http.tls or request.headers.get("origin", "").startswith("https:")
        # Lax, so that a link in an alert opens without another login.
        response.set_cookie(SESSION_COOKIE, cookie, secure=is_https, httponly=True, samesite="lax")

    @router.post("/logout", status_code=204)
    def log_out(request: Request, response: Response) -> None:
        # For the audit log. It is None if the session has expired.
        request.state.caller = authenticator.identify_caller(request)
        authenticator.log_out(request)
        response.delete_cookie(SESSION_COOKIE)

    @router.get("/session", status_code=204)
    def check_session() -> None:
        """Return 204 while the session is valid. An open page polls this, and clears on 401."""

    return router
