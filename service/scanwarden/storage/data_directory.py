"""The service's data directory, which one process owns at a time."""

import fcntl
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import Engine
from sqlalchemy.orm import Session

from scanwarden.errors import InUseError, StorageError
from scanwarden.settings.service import StorageSettings
from scanwarden.storage.clock import ServiceClock, TimeSource, resume_clock
from scanwarden.storage.database import open_database
from scanwarden.storage.spool import Spool, list_inbox

DATABASE_FILE_NAME = "scanwarden.sqlite"


@dataclass(frozen=True, kw_only=True)
class DataDirectory:
    """The spool, the database and the subdirectories of an open data directory."""

    spool: Spool
    database: Engine
    results: Path
    samples: Path
    baselines: Path
    audit: Path
    # The database has one writer at a time.
    write_lock: threading.RLock

    @property
    def clock(self) -> ServiceClock:
        """The service clock."""
        return self.spool.clock

    @contextmanager
    def transaction(self) -> Iterator[Session]:
        """Yield a session in a write transaction, holding `write_lock` until it ends."""
        with self.write_lock, Session(self.database) as session, session.begin():
            yield session


@contextmanager
def open_data_directory(
    settings: StorageSettings, source: TimeSource = time
) -> Iterator[DataDirectory]:
    """Create and lock the data directory, migrate its database, and resume the clock."""
    root, url = settings.data_dir.resolve(), settings.database_url
    directories = {name: root / name for name in ("results", "baselines", "audit")}
    directories["samples"] = root / "specimens"
    with ExitStack() as stack:
        try:
            root.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock = stack.enter_context((root / "lock").open("w"))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            for directory in directories.values():
                directory.mkdir(exist_ok=True)
            database = open_database(root / DATABASE_FILE_NAME, url)
            stack.callback(database.dispose)
            last_inbox_arrival = max((item.received_at for item in list_inbox(root)), default=0)
            with Session(database) as session, session.begin():
                clock = resume_clock(session, source, last_inbox_arrival)
            spool = Spool(root, settings.min_free_mb << 20, clock)
        except BlockingIOError:
            raise InUseError(f"Another scanwarden is using {root}.") from None
        except OSError as error:
            raise StorageError(f"Cannot use the data directory {root}: {error.strerror}.") from None
        yield DataDirectory(
            spool=spool, database=database, write_lock=threading.RLock(), **directories
        )
