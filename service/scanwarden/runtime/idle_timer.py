"""Measures how long a series or study has received no objects."""

import math
from collections.abc import Container, Mapping
from dataclasses import dataclass

from scanwarden.storage.tables import SeriesRow, StudyRow


@dataclass(kw_only=True)
class IdleTimer:
    """A snapshot for idle checks. Time in which images may have arrived unseen does not count."""

    # The service's start time; nothing could be received before it.
    started_at: float
    # Everything that arrived before this is in the database.
    known_until: float
    # The start of each sender's transfer in progress, which may belong to any of its series.
    receiving_since: Mapping[str | None, float]
    # The UID keys of series and studies that have an object with the slow reader.
    deferred_uid_keys: Container[str]
    # The shortest time after which a result of `is_idle` may change.
    min_wait_seconds: float = math.inf

    def is_idle(self, row: SeriesRow | StudyRow, seconds: float) -> bool:
        """Return whether `row` has been idle for `seconds`, and update `min_wait_seconds`."""
        if row.uid_key in self.deferred_uid_keys:
            return False
        observed_until = min(self.known_until, self.receiving_since.get(row.sender, math.inf))
        remaining = max(row.last_arrival, self.started_at) + seconds - observed_until
        if remaining > 0:
            self.min_wait_seconds = min(self.min_wait_seconds, remaining)
        return remaining <= 0
