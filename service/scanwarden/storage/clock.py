"""The service clock, which is unaffected by steps of the wall clock.

Service time is in seconds, and equals Unix time until the wall clock steps or the service has a
long downtime. Every stored time that a timeout or an expiry depends on is in service time.
"""

import math
import time
from datetime import UTC, date, datetime
from typing import Protocol

from sqlalchemy import func, select, update
from sqlalchemy.orm import Session

from scanwarden.storage.tables import ClockRow, ScannerRow, StudyRow

# Longer downtime is indistinguishable from a clock step, and must not make images expire.
MAX_COUNTED_DOWNTIME_SECONDS = 3600


class TimeSource(Protocol):
    """The wall clock and the monotonic clock, with the interface of the `time` module."""

    def time(self) -> float: ...
    def monotonic(self) -> float: ...


class ServiceClock:
    """Starts `offset` seconds behind the wall clock, and then follows the monotonic clock."""

    def __init__(self, source: TimeSource = time, offset: int = 0) -> None:
        self._source = source
        self._origin = source.time() - offset - source.monotonic()

    def now(self) -> float:
        """Return the current service time in seconds."""
        return self._origin + self._source.monotonic()

    def get_offset(self) -> int:
        """Return the wall-clock time minus the service time, in seconds."""
        return round(self._source.time() - self.now())

    def to_datetime(self, service_time: float) -> datetime:
        """Convert `service_time` to a UTC datetime with the current offset."""
        return datetime.fromtimestamp(service_time + self.get_offset(), UTC)

    def get_date(self) -> date:
        """Return today's date on the wall clock, in the service's time zone."""
        return self.to_datetime(self.now()).astimezone().date()

    def save(self, session: Session) -> None:
        """Store the wall-clock time and the offset for `resume_clock`."""
        session.merge(ClockRow(id=1, wall_time=self._source.time(), offset=self.get_offset()))


def resume_clock(session: Session, source: TimeSource, inbox_arrival: float) -> ServiceClock:
    """Return a clock that continues from the saved state and is not behind any stored arrival."""
    wall_time, offset = source.time(), 0
    if row := session.get(ClockRow, 1):
        gap = wall_time - row.wall_time
        uncounted_seconds = round(gap - min(max(gap, 0), MAX_COUNTED_DOWNTIME_SECONDS))
        offset = row.offset + uncounted_seconds
        if uncounted_seconds > 0:  # a mute must still end at its wall-clock time
            muted_until = ScannerRow.muted_until
            session.execute(update(ScannerRow).values(muted_until=muted_until - uncounted_seconds))
    last_arrival = max(session.scalar(select(func.max(StudyRow.last_arrival))) or 0, inbox_arrival)
    clock = ServiceClock(source, min(offset, math.floor(wall_time - last_arrival)))
    if not row or clock.get_offset() != row.offset:
        clock.save(session)
    return clock
