"""Retrieves series from a PACS into the running service or into a directory."""

import math
import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any

from scanwarden.errors import InputError, PeerError, ServiceError
from scanwarden.network.query import Query, RemoteSeries, find_series
from scanwarden.network.retrieve import get_series, move_series
from scanwarden.network.stow import encode_multipart
from scanwarden.schemas.records import compute_digest
from scanwarden.settings import Settings
from scanwarden.settings.network import PullSource
from scanwarden.storage.holdings import Holding
from scanwarden.storage.studies import compute_patient_id_key
from scanwarden.utils.filesystem import create_directory, translate_write_errors, write_durably

_TRUNCATION_WARNING = (
    "The archive caps its answers, and has left out some matches. Raise its limit, or ask by "
    "--date or --accession."
)
_DAYS_AGO = {"today": 0, "yesterday": 1}


@dataclass(kw_only=True)
class Puller:
    """Retrieves from `source` into `output_directory` or, without one, into the running service.

    `request_json(method, path, **httpx_options)` calls the service's API.
    """

    source: PullSource
    settings: Settings
    output_directory: Path | None
    is_dry_run: bool
    request_json: Callable[..., Any]
    track_progress: Callable[[Sequence[RemoteSeries]], Iterable[RemoteSeries]]
    on_warning: Callable[[str], None]
    # Series that were retrieved, but that the service may not have indexed yet.
    _retrieved: set[RemoteSeries] = field(default_factory=set, init=False)

    def poll_source(
        self, dates: str | None, accession: str | None, station: str | None, minutes: float | None
    ) -> Iterator[dict[str, int]]:
        """Pull the matching series once, or every `minutes`, and yield the counts of each pass."""
        dates = dates or (None if accession or station else "today")
        while True:
            # Parsed in each pass, because "today" changes at midnight.
            date_range = _parse_dates(dates) if dates else None
            try:
                yield self._pull_series(
                    Query(dates=date_range, accession=accession, station=station)
                )
            except (PeerError, ServiceError) as error:
                if not minutes:
                    raise
                self.on_warning(str(error))
            if not minutes:
                return
            time.sleep(60 * minutes)

    def _pull_series(self, query: Query) -> dict[str, int]:
        matches, is_complete = find_series(self.source, self.settings, query)
        self._retrieved &= set(matches)
        holdings = {s: self._fetch_holding(s) for s in matches if s not in self._retrieved}
        # Without an instance count, only another retrieval shows whether a series is complete.
        new = [
            series
            for series, holding in holdings.items()
            if not holding.is_erased and holding.instances < (series.instances or math.inf)
        ]
        counts = {"series": len(matches), "new": len(new), "objects": 0, "failed": 0}
        for series in self.track_progress([] if self.is_dry_run else new):
            try:
                counts["objects"] += self._retrieve_series(series)
                self._retrieved |= {series} if series.instances else set()
            except PeerError as error:
                counts["failed"] += 1
                self.on_warning(str(error))
        if erased_count := sum(holding.is_erased for holding in holdings.values()):
            self.on_warning(f"{erased_count} series were erased, and are not pulled.")
        if not is_complete:
            self.on_warning(_TRUNCATION_WARNING)
        return counts | {"erased": erased_count, "truncated": not is_complete}

    def _fetch_holding(self, series: RemoteSeries) -> Holding:
        if self.output_directory:
            files = _get_series_directory(self.output_directory, series).glob("[!.]*.dcm")
            return Holding(instances=len(list(files)), is_erased=False)
        parameters = {
            "study_uid": series.study_uid,
            "series_uid": series.uid,
            "patient_id_key": compute_patient_id_key(series.patient_id),
            "study_date": series.study_date,
        }
        query = {name: value for name, value in parameters.items() if value}
        return Holding.model_validate(self.request_json("GET", "/api/v1/holdings", params=query))

    def _retrieve_series(self, series: RemoteSeries) -> int:
        if self.source.method == "move":
            return move_series(self.source, self.settings, series)
        if not self.output_directory:
            return get_series(self.source, self.settings, series, self._upload_instance)
        directory = _get_series_directory(create_directory(self.output_directory), series)
        save = partial(_save_instance, create_directory(directory))
        return get_series(self.source, self.settings, series, save)

    def _upload_instance(self, _: str, content: bytes) -> None:
        body, headers = encode_multipart([content])
        self.request_json("POST", "/dicomweb/studies?bulk=true", content=body, headers=headers)


def select_source(
    settings: Settings, name: str | None, method: str | None, output_directory: Path | None
) -> PullSource:
    """Return the source or DICOM destination `name`, or the first, with its retrieval method."""
    peers = [*settings.sources, *(d.peer for d in settings.destinations if not d.url)]
    peer = next((peer for peer in peers if name in (None, peer.name)), None)
    if peer is None:
        known = ", ".join(peer.name for peer in peers) or "none. Add [[sources]], and pass --config"
        raise InputError(f"There is no such PACS to ask. The settings have {known}.")
    method = method or ("get" if output_directory else peer.method)
    if output_directory and method == "move":
        raise InputError("C-MOVE sends to the service. With --out, use --method get.")
    return peer.model_copy(update={"method": method})


def _parse_dates(text: str) -> tuple[date, date]:
    today = datetime.now().astimezone().date()
    with suppress(ValueError):
        days = [
            today - timedelta(_DAYS_AGO[part]) if part in _DAYS_AGO else date.fromisoformat(part)
            for part in re.split(r"\.\.|(?<=^\d{8})-", text.strip().lower())
        ]
        if len(days) <= 2 and days == sorted(days):
            return days[0], days[-1]
    raise InputError(
        f"--date takes 2025-07-01, today, yesterday, or a range such as yesterday..today"
        f"; not '{text}'."
    )


def _get_series_directory(root: Path, series: RemoteSeries) -> Path:
    return root / compute_digest(series.study_uid)[:12] / compute_digest(series.uid)[:12]


def _save_instance(directory: Path, uid: str, content: bytes) -> None:
    with translate_write_errors(directory):
        write_durably(directory / f"{compute_digest(uid)}.dcm", content)
