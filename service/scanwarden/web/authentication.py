"""Authenticates a caller by session cookie, bearer token, or user name and password."""

import base64
import threading
import time
from collections import deque
from typing import NamedTuple

from fastapi import HTTPException, Request

from scanwarden.schemas.review import UNNAMED_USER
from scanwarden.settings.network import HttpSettings, Role
from scanwarden.utils.credentials import generate_token, hash_password, hash_token, verify_password

SESSION_COOKIE = "scanwarden_session"
_MAX_FAILURES, _LOCKOUT_SECONDS = 10, 300


class Caller(NamedTuple):
    """An authenticated user or program."""

    name: str
    role: Role


_LOCAL_CALLER = Caller(UNNAMED_USER, Role.REVIEWER)


class Authenticator:
    """Verifies credentials and keeps sessions, in memory only, so that a restart ends them."""

    def __init__(self, settings: HttpSettings) -> None:
        self._settings = settings
        self._users = {user.name: user for user in settings.users}
        self._tokens = {
            token.token_hash: Caller(token.name, token.role) for token in settings.tokens
        }
        self._sessions: dict[str, tuple[Caller, float]] = {}
        # A PACS sends its password with every object, and verifying one takes 0.2 seconds.
        self._verified_callers: dict[str, Caller] = {}
        self._pepper = generate_token()
        self._failures: deque[tuple[float, str]] = deque()
        # Serializing password checks bounds their memory use and prevents parallel guessing.
        self._lock = threading.Lock()
        self._dummy_hash = hash_password(generate_token()) if self._users else ""

    def identify_caller(self, request: Request) -> Caller | None:
        """Return the caller of `request`, if authenticated. Basic authentication may block."""
        if not self._settings.needs_credentials:
            return _LOCAL_CALLER
        scheme, _, secret = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return self._tokens.get(hash_token(secret.strip()))
        if scheme.lower() == "basic":
            try:
                name, _, password = base64.b64decode(secret).decode().partition(":")
            except ValueError:
                return None
            return self._verify_password(name, password, get_client_address(request))
        session_key = hash_token(request.cookies.get(SESSION_COOKIE, ""))
        caller, expiry = self._sessions.get(session_key, (None, 0))
        return caller if expiry > time.monotonic() else None

    def log_in(self, name: str, password: str, client: str) -> str:
        """Create a session and return its cookie value. `client` is the caller's address."""
        if (caller := self._verify_password(name, password, client)) is None:
            raise HTTPException(401, "The name or the password is wrong.")
        now, cookie = time.monotonic(), generate_token()
        with self._lock:
            unexpired = {key: value for key, value in self._sessions.items() if value[1] > now}
            expiry = now + 3600 * self._settings.session_hours
            self._sessions = unexpired | {hash_token(cookie): (caller, expiry)}
        return cookie

    def log_out(self, request: Request) -> None:
        """End the session of `request`."""
        with self._lock:
            self._sessions.pop(hash_token(request.cookies.get(SESSION_COOKIE, "")), None)

    def _verify_password(self, name: str, password: str, client: str) -> Caller | None:
        key = hash_token(ascii((self._pepper, client, name, password)))
        if not self._users or (key in self._verified_callers and not self._is_locked_out(client)):
            return self._verified_callers.get(key)
        with self._lock:
            while self._failures and self._failures[0][0] < time.monotonic() - _LOCKOUT_SECONDS:
                self._failures.popleft()
            if self._is_locked_out(client):
                raise HTTPException(429, "Too many wrong passwords. Try again in five minutes.")
            user = self._users.get(name)
            # The dummy hash makes an unknown name take as long as a known one.
            if verify_password(password, user.password_hash if user else self._dummy_hash) and user:
                return self._verified_callers.setdefault(key, Caller(user.name, user.role))
            self._failures.append((time.monotonic(), client))
            return None

    def _is_locked_out(self, client: str) -> bool:
        return sum(address == client for _, address in list(self._failures)) >= _MAX_FAILURES


def get_client_address(request: Request) -> str:
    """Return the IP address that sent `request`."""
    return request.client.host if request.client else ""
