"""The audit log of views and changes. It contains report ids, and no patient identifiers."""

import json
import os
import time
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path

# A live page polls every few seconds, and the image viewer sends a request for each slice.
_DEDUPLICATION_SECONDS = 300


class AuditLog:
    """Appends to one JSON Lines file per month in `directory`."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._recent_entries: set[str] = set()
        self._window_start = time.monotonic()

    def write_entry(self, entry: Mapping[str, object], *, is_change: bool) -> None:
        """Append `entry`. A change is always written and synced; repeated views are skipped."""
        if time.monotonic() - self._window_start > _DEDUPLICATION_SECONDS:
            self._recent_entries, self._window_start = set(), time.monotonic()
        if (key := json.dumps(entry)) in self._recent_entries and not is_change:
            return
        now = datetime.now(UTC)
        with (self._directory / f"{now:%Y-%m}.jsonl").open("a") as file:
            file.write(json.dumps({"time": now.isoformat(timespec="seconds"), **entry}) + "\n")
            if is_change:
                file.flush()
                os.fsync(file.fileno())
        self._recent_entries.add(key)
