"""Opens the database and migrates its schema."""

import sqlite3
import ssl
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from alembic.util import CommandError
from pydantic import SecretStr
from sqlalchemy import URL, Connection, Engine, create_engine, event
from sqlalchemy.exc import DBAPIError

from scanwarden.errors import StorageError
from scanwarden.storage.postgresql import parse_postgresql_url, rewrite_identifier_tables

MIGRATIONS_DIRECTORY = Path(__file__).parent / "migrations"
_BUSY_MS, _BRIEF_BUSY_MS = 5000, 100


def open_database(path: Path, url: SecretStr | None = None) -> Engine:
    """Open and migrate the PostgreSQL database at `url`, or else the SQLite one at `path`."""
    engine = _build_engine(path, url)
    with _open_migration_config(engine) as config:
        command.upgrade(config, "head")
    return engine


def check_database(path: Path, url: SecretStr | None) -> None:
    """Raise `StorageError` if the database cannot be opened. Do not create or migrate it."""
    if url or path.exists():
        with _open_migration_config(engine := _build_engine(path, url)) as config:
            context = MigrationContext.configure(config.attributes["connection"])
            revision = context.get_current_revision()
            ScriptDirectory.from_config(config).get_revision(revision or "base")
        engine.dispose()


def _build_engine(path: Path, url: SecretStr | None) -> Engine:
    # Parameters hold header values, which must stay out of error messages.
    if url:
        address, options = parse_postgresql_url(url.get_secret_value())
        return create_engine(
            address, hide_parameters=True, pool_pre_ping=True, connect_args=options
        )
    engine = create_engine(URL.create("sqlite", database=str(path)), hide_parameters=True)
    event.listen(engine, "connect", _configure_sqlite)
    event.listen(engine, "begin", _begin_transaction)
    return engine


@contextmanager
def _open_migration_config(engine: Engine) -> Iterator[Config]:
    config, name = Config(), engine.url.database
    config.set_main_option("script_location", str(MIGRATIONS_DIRECTORY).replace("%", "%%"))
    try:
        with engine.begin() as connection:
            config.attributes["connection"] = connection
            yield config
    except CommandError:
        raise StorageError(f"{name} was written by a newer scanwarden. Upgrade this one.") from None
    except DBAPIError as error:
        raise StorageError(f"Cannot open the database {name}: {error.orig}.") from None
    except ssl.SSLError as error:
        reason = getattr(error, "verify_message", error.reason)
        raise StorageError(f"Cannot open the database {name} with TLS: {reason}.") from None


def truncate_log(engine: Engine) -> bool:
    """Truncate SQLite's write-ahead log. Return False if a reader still needs its pages."""
    if engine.name != "sqlite":
        return True
    with closing(engine.raw_connection()) as connection:
        cursor = connection.cursor()
        cursor.execute(f"PRAGMA busy_timeout = {_BRIEF_BUSY_MS}")
        try:
            cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            ((is_blocked, *_),) = cursor.fetchall()
        finally:
            cursor.execute(f"PRAGMA busy_timeout = {_BUSY_MS}")
    return not is_blocked


def rewrite_database_files(engine: Engine) -> bool:
    """Purge deleted identifiers from the database files. Return False if a reader prevents it."""
    if engine.name != "sqlite":
        return rewrite_identifier_tables(engine)
    if not truncate_log(engine):
        return False
    # secure_delete misses the copies that a page split leaves behind.
    with closing(engine.raw_connection()) as connection:
        try:
            connection.cursor().execute("VACUUM")
        except sqlite3.Error as error:
            raise StorageError(f"Cannot rewrite the database: {error}.") from None
    return truncate_log(engine)


def _configure_sqlite(connection: sqlite3.Connection, _: object) -> None:
    # sqlite3 would begin transactions late, and leave migrations outside them.
    connection.isolation_level = None
    for pragma in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "secure_delete=ON"):
        connection.execute(f"PRAGMA {pragma}")


def _begin_transaction(connection: Connection) -> None:
    connection.exec_driver_sql("BEGIN")
