"""Detects the series that have as many images as their headers state."""

from collections.abc import Container, Iterable
from typing import NamedTuple

from sqlalchemy.orm import Session

from scanwarden.storage.index_entries import IndexEntry
from scanwarden.storage.instances import count_objects
from scanwarden.storage.tables import SeriesRow


class _StatedSize(NamedTuple):
    image_count: int | None = None
    frames_per_object: int = 0
    has_cardiac_phases: bool = False


class CompletionDetector:
    """Holds the stated sizes of arriving series. After a restart, they wait for the usual pause."""

    def __init__(self) -> None:
        self._sizes: dict[str, _StatedSize] = {}  # by the series' UID key

    def add_entries(self, entries: Iterable[IndexEntry]) -> None:
        """Record the stated size of each entry's series. Entries that disagree state none."""
        for entry in entries:
            size = _StatedSize(
                entry.stated_image_count, entry.frame_count, entry.has_cardiac_phases
            )
            if self._sizes.setdefault(key := entry.series.series_uid_key, size) != size:
                self._sizes[key] = _StatedSize()

    def retain_series(self, uid_keys: Container[str]) -> None:
        """Forget every series that is not in `uid_keys`."""
        self._sizes = {key: size for key, size in self._sizes.items() if key in uid_keys}

    def has_stated_count(self, series: SeriesRow) -> bool:
        """Return whether `series` is new, and its headers state its number of images."""
        # A series that is sent again has that number from its first image.
        return not series.times_assembled and bool(self._get_size(series).image_count)

    def may_be_complete(self, series: SeriesRow) -> bool:
        """Return whether the new `series` may have all its images, whatever its headers state."""
        # A cine often ends before its planned slices, once they have passed the apex.
        size = self._get_size(series)
        return not series.times_assembled and (size.has_cardiac_phases or not size.image_count)

    def pop_reached_count(self, session: Session, series: SeriesRow) -> int | None:
        """Return the stated number of images, once, when `series` has at least that many."""
        image_count, frames_per_object, _ = self._get_size(series)
        if not image_count or count_objects(session, series.key) * frames_per_object < image_count:
            return None
        self._sizes[series.uid_key] = _StatedSize()
        return image_count

    def _get_size(self, series: SeriesRow) -> _StatedSize:
        return self._sizes.get(series.uid_key, _StatedSize())
