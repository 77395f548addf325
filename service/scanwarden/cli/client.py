"""An HTTP client for the API of the running service."""

import os
import ssl
from collections.abc import Mapping
from typing import Any

import httpx

from scanwarden.errors import ServiceError, SettingsError
from scanwarden.settings import Settings

_TOKEN_VARIABLE = "SCANWARDEN_TOKEN"


class ServiceClient(httpx.Client):
    """A connection to the local service, with the token from the environment."""

    def __init__(self, settings: Settings) -> None:
        token = os.environ.get(_TOKEN_VARIABLE, "").strip()
        self._service_url = settings.http.local_url
        super().__init__(
            base_url=self._service_url,
            headers=[(b"Authorization", os.fsencode(f"Bearer {token}"))] if token else None,
            verify=_create_pinned_tls_context(settings),
            timeout=120,
            trust_env=False,
        )

    def request_json(self, method: str, path: str, **options: Any) -> Any:
        """Send a request with httpx `options`, and return its JSON. Raises `ServiceError`."""
        try:
            response = self.request(method, path, **options)
            body = response.json()
        except httpx.HTTPError, ValueError:
            raise ServiceError(
                f"No scanwarden answers at {self._service_url}. Start `scanwarden serve`, or pass "
                "its --http-port or --config."
            ) from None
        if response.status_code == 401:
            raise ServiceError(
                f"The service needs one of its tokens in the variable {_TOKEN_VARIABLE}."
            )
        if response.is_error:
            raise ServiceError(str(body.get("detail") or response.headers.get("warning")))
        return body


def send_request(settings: Settings, path: str, body: Mapping[str, object] | None = None) -> Any:
    """Return the JSON response to a GET of the API `path`, or to a POST if `body` is given."""
    with ServiceClient(settings) as client:
        return client.request_json("GET" if body is None else "POST", f"/api/v1{path}", json=body)


def fetch_readiness_problems(settings: Settings) -> list[str] | None:
    """Return the reasons why the service is not ready, or None if no service responds."""
    with ServiceClient(settings) as client:
        try:
            return list(client.get("/readyz", timeout=5).json()["problems"])
        except httpx.HTTPError, ValueError, LookupError, TypeError:
            return None


def _create_pinned_tls_context(settings: Settings) -> ssl.SSLContext:
    """Trust only tls.certificate, and ignore its host name, which is the external one."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    try:
        if settings.http.tls:
            context.load_verify_locations(settings.tls.certificate)
    except OSError as error:
        raise SettingsError(f"Cannot use tls.certificate: {error.strerror}.") from None
    return context
