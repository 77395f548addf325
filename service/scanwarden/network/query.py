"""Finds MR series in a PACS, including one that limits the number of matches."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from typing import NamedTuple

from pydicom import Dataset
from pynetdicom.association import Association

from scanwarden.errors import PeerError
from scanwarden.imaging.header import Header, matches_pattern
from scanwarden.imaging.reading import read_date
from scanwarden.network.dicom_client import (
    build_uncompressed_context,
    check_status,
    open_association,
)
from scanwarden.settings import Settings
from scanwarden.settings.network import Peer

STUDY_ROOT_FIND = "1.2.840.10008.5.1.4.1.2.2.1"
# Cancel, with which Orthanc ends a truncated list, and Out of Resources.
_TRUNCATED_STATUSES = (0xFE00, 0xA700)
_MINUTES_PER_DAY = 24 * 60


@dataclass(frozen=True, kw_only=True)
class Query:
    """The criteria for the series to find."""

    dates: tuple[date, date] | None = None  # inclusive range
    accession: str | None = None
    station: str | None = None


@dataclass(frozen=True, kw_only=True)
class RemoteSeries:
    """A series in an archive. `instances` is its instance count, if known."""

    study_uid: str
    uid: str
    instances: int | None
    # None unless the archive names exactly one patient for the study.
    patient_id: str | None
    study_date: date | None


class QueryResult(NamedTuple):
    """The series that match a query."""

    series: list[RemoteSeries]
    is_complete: bool  # False if the archive truncated the matches of any request


class _Matches(NamedTuple):
    headers: list[Header]
    is_complete: bool


def find_series(peer: Peer, settings: Settings, query: Query) -> QueryResult:
    """Return the MR series of `peer` that match `query`."""
    with open_association(
        peer, settings, [build_uncompressed_context(STUDY_ROOT_FIND)]
    ) as association:
        studies, is_complete = _find_studies(association, query.accession, query.dates)
        by_uid = defaultdict(list)
        for study in studies:
            by_uid[study.get_text("StudyInstanceUID")].append(study)
        results: list[RemoteSeries] = []
        stations = set()
        for study_uid, records in by_uid.items():
            if study_uid is None:
                continue
            keys = ("SeriesInstanceUID", "StationName", "NumberOfSeriesRelatedInstances")
            criteria = dict.fromkeys(keys) | {"StudyInstanceUID": study_uid, "Modality": "MR"}
            matches = _send_find(association, "SERIES", **criteria)
            is_complete &= matches.is_complete
            stations |= {series.get_text("StationName") for series in matches.headers}
            pattern = query.station or "*"
            selected = [
                s for s in matches.headers if matches_pattern(pattern, s.get_text("StationName"))
            ]
            results += _describe_series(association, study_uid, records, selected)
    if query.station and stations == {None}:
        raise PeerError(f"{peer.ae_title} does not tell the station of any series. Ask by date.")
    return QueryResult(results, is_complete)


def _describe_series(
    association: Association, study_uid: str, studies: list[Header], matches: list[Header]
) -> Iterator[RemoteSeries]:
    """An archive may have one record for each patient who shares a UID."""
    patient_ids = {study.get_text("PatientID") for study in studies}
    counts = defaultdict(list)
    for series in matches:
        counts[series.get_text("SeriesInstanceUID")].append(
            int(series.get_positive_number("NumberOfSeriesRelatedInstances") or 0)
        )
    for uid, sizes in counts.items():
        if uid is not None:
            count = sum(sizes) if all(sizes) else _count_images(association, study_uid, uid)
            yield RemoteSeries(
                study_uid=study_uid,
                uid=uid,
                instances=count,
                patient_id=studies[0].get_text("PatientID") if len(patient_ids) == 1 else None,
                study_date=read_date(studies[0], "StudyDate"),
            )


def _count_images(association: Association, study_uid: str, series_uid: str) -> int | None:
    uids = {"StudyInstanceUID": study_uid, "SeriesInstanceUID": series_uid}
    try:
        images, is_complete = _send_find(association, "IMAGE", SOPInstanceUID=None, **uids)
    except PeerError:
        return None
    return (is_complete and len({i.get_text("SOPInstanceUID") for i in images} - {None})) or None


def _find_studies(
    association: Association,
    accession: str | None,
    dates: tuple[date, date] | None,
    minutes: range | None = None,
) -> _Matches:
    """Bisect a query whose result is truncated: by date, and within one day by time."""
    matches = _send_find(
        association,
        "STUDY",
        **dict.fromkeys(("StudyInstanceUID", "PatientID")),
        ModalitiesInStudy="MR",
        AccessionNumber=accession,
        StudyDate=dates and "-".join(f"{day:%Y%m%d}" for day in dict.fromkeys(dates)),
        StudyTime=f"{_format_time(minutes[0])}00-{_format_time(minutes[-1])}59.999999"
        if minutes
        else None,
    )
    if matches.is_complete or dates is None:
        return matches
    first, last = dates
    if first < last:
        middle = first + (last - first) // 2
        halves = [(first, middle), (middle + timedelta(1), last)]
        parts = [_find_studies(association, accession, half) for half in halves]
    else:
        span = minutes or range(_MINUTES_PER_DAY)
        # An archive that ignores StudyTime would give the same list for every minute.
        if len(span) == 1 or not all(_is_within(study, span) for study in matches.headers):
            return matches
        spans = (span[: len(span) // 2], span[len(span) // 2 :])
        parts = [_find_studies(association, accession, dates, half) for half in spans]
    headers = [header for part in (matches, *parts) for header in part.headers]
    return _Matches(headers, all(part.is_complete for part in parts))


def _format_time(minute: int) -> str:
    return f"{minute // 60:02}{minute % 60:02}"


def _is_within(study: Header, minutes: range) -> bool:
    time = (study.get_text("StudyTime") or "").replace(":", "")
    first, last = _format_time(minutes[0]), _format_time(minutes[-1])
    return bool(time) and first <= time[:4].ljust(4, "0") <= last


def _send_find(association: Association, level: str, **keys: str | None) -> _Matches:
    identifier = Dataset()
    identifier.QueryRetrieveLevel, identifier.SpecificCharacterSet = level, "ISO_IR 192"
    for keyword, value in keys.items():
        setattr(identifier, keyword, value)
    if not association.is_established:
        raise PeerError("The peer closed the connection during C-FIND.")
    headers: list[Header] = []
    is_complete = True
    for status, match in association.send_c_find(identifier, STUDY_ROOT_FIND):
        if headers and status.get("Status") in _TRUNCATED_STATUSES:
            is_complete = False
        else:
            check_status(status, "C-FIND")
        headers += [Header(match)] if match else []
    return _Matches(headers, is_complete)
