"""PostgreSQL-specific code: libpq's URL parameters, and table rewrites after an erasure."""

import ssl
from contextlib import suppress
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Engine, make_url, text
from sqlalchemy.exc import ArgumentError, DBAPIError

from scanwarden.errors import StorageError

_TIMEOUT_SECONDS = 120
_SSL_MODES = ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")
_SSL_PARAMETERS = ("sslmode", "sslrootcert", "sslcert", "sslkey")
_DRIVER_PARAMETERS = ("application_name", "unix_sock", "host", "port", "user", "password")
_LOCK_NOT_AVAILABLE = "55P03"
# A transaction that began before the deletion keeps the deleted rows, even through VACUUM FULL.
_COUNT_OPEN_TRANSACTIONS = text(
    "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() "
    "AND pid <> pg_backend_pid() AND backend_type <> 'autovacuum worker' "
    "AND (backend_xmin IS NOT NULL OR backend_xid IS NOT NULL)"
)


def parse_postgresql_url(url_text: str) -> tuple[URL, dict[str, Any]]:
    """Return the pg8000 URL for `url_text`, and the connection arguments for its parameters."""
    url = None
    with suppress(ArgumentError, ValueError):
        url = make_url(url_text)
    if url is None or url.get_backend_name() not in ("postgres", "postgresql"):
        raise StorageError(
            "storage.database_url must be like postgresql://user:password@host/database."
        )
    supported = (*_SSL_PARAMETERS, *_DRIVER_PARAMETERS)
    for name in url.query.keys() - supported:
        raise StorageError(
            f"storage.database_url has the parameter {name}; it takes {', '.join(supported)}."
        )
    parameters = {name: values[-1] for name, values in url.normalized_query.items()}
    options = {"timeout": _TIMEOUT_SECONDS, "ssl_context": _build_ssl_context(parameters)}
    return url.difference_update_query(_SSL_PARAMETERS).set(drivername="postgresql+pg8000"), options


def rewrite_identifier_tables(engine: Engine) -> bool:
    """Rewrite the tables that hold identifiers. Return False if a transaction prevents it."""
    with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        connection.execute(text("COMMIT"))  # the pool's pre-ping has begun a transaction
        if connection.scalar(_COUNT_OPEN_TRANSACTIONS):
            return False
        connection.execute(text("SET lock_timeout = '200ms'"))
        try:
            connection.execute(
                text("VACUUM FULL studies, worklist, decisions, exams, reports, former_names")
            )
        except DBAPIError as error:
            if _LOCK_NOT_AVAILABLE not in str(error.orig):
                raise
            return False
        finally:
            connection.execute(text("RESET lock_timeout"))
    return True


def _build_ssl_context(parameters: dict[str, str]) -> ssl.SSLContext | bool | None:
    """Apply libpq's `sslmode`. For pg8000, False disables TLS and None uses it if offered."""
    root_certificate = parameters.get("sslrootcert")
    mode = parameters.get("sslmode", "verify-full" if root_certificate == "system" else "prefer")
    if mode not in _SSL_MODES:
        raise StorageError(f"sslmode must be one of {', '.join(_SSL_MODES)}, not '{mode}'.")
    if mode in ("disable", "allow", "prefer"):
        if mode != "disable" and parameters.keys() & {"sslrootcert", "sslcert"}:
            raise StorageError("sslrootcert and sslcert need sslmode=require or a stricter one.")
        return False if mode == "disable" else None
    root_file = Path(root_certificate or "~/.postgresql/root.crt").expanduser()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = mode == "verify-full"
    try:
        if root_certificate == "system":
            context.load_default_certs()
        elif root_certificate or mode != "require" or root_file.exists():
            context.load_verify_locations(root_file)
        else:
            context.verify_mode = ssl.CERT_NONE
        if "sslcert" in parameters:
            context.load_cert_chain(parameters["sslcert"], parameters.get("sslkey"), password="")
    except OSError as error:
        raise StorageError(
            f"Cannot use sslrootcert ({root_file}), sslcert or sslkey of storage.database_url: "
            f"{error.strerror}. Expected PEM files."
        ) from None
    return context
