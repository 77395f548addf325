"""Indexes each received object under its patient, study and series.

An object whose study, series and instance UIDs are already stored is a copy, unless it is evidently
another image. A copy with the same content is a resend if the patient is the same, and a correction
otherwise. If the content differs, both objects are kept.
"""

from collections.abc import Mapping, Sequence
from enum import Enum, auto
from typing import Any

from sqlalchemy import insert, select, update
from sqlalchemy.orm import Session

from scanwarden.imaging.content import ImageContent
from scanwarden.imaging.instance import Instance
from scanwarden.storage import corrections, studies
from scanwarden.storage.data_directory import DataDirectory
from scanwarden.storage.erasure import is_erased
from scanwarden.storage.files import cancel_deletion
from scanwarden.storage.index_entries import IndexEntry, SeriesIdentity
from scanwarden.storage.instances import StoredCopy, find_copies, select_versions
from scanwarden.storage.retention import expire_images
from scanwarden.storage.spool import Arrival
from scanwarden.storage.tables import InstanceRow, SeriesRow, StudyRow

# File contents by final path. The value is None if the content cannot be read.
type ContentsByPath = Mapping[str, ImageContent | None]
# Inserting into the table bypasses the ORM's bookkeeping for each row.
_INSTANCE_TABLE = InstanceRow.metadata.tables[InstanceRow.__tablename__]


class Disposition(Enum):
    """The action to take on a file in the inbox."""

    KEEP = auto()
    DROP = auto()
    COMPARE = auto()  # index it again, with its content and that of its copies


def index_instances(
    session: Session,
    data: DataDirectory,
    arrivals: Mapping[Arrival, IndexEntry],
    contents: ContentsByPath,
) -> dict[Arrival, Disposition]:
    """Index `arrivals` (oldest first, with final paths). Indexing one twice is harmless."""
    batch = _BatchIndexer(session, data, list(arrivals.values()), contents)
    dispositions = {
        arrival: batch.add_instance(arrival, item) for arrival, item in arrivals.items()
    }
    batch.finish()
    return dispositions


class _BatchIndexer:
    def __init__(
        self,
        session: Session,
        data: DataDirectory,
        entries: Sequence[IndexEntry],
        contents: ContentsByPath,
    ) -> None:
        self._session, self._data, self._contents = session, data, contents
        for uid_key in {entry.series.study_uid_key for entry in entries}:
            self._expire_if_files_missing(uid_key)
        self._copies = find_copies(session, {entry.uid_key for entry in entries})
        self._rows: dict[tuple[str, str], tuple[StudyRow, SeriesRow]] = {}
        self._last_arrivals: dict[tuple[str, str], Arrival] = {}
        self._last_state: object = None
        self._postponed: set[str] = set()  # a later copy must not overtake an earlier one
        self._new_instances: list[dict[str, Any]] = []
        self._corrections: dict[str, SeriesRow] = {}  # by the key of the former series

    def add_instance(self, arrival: Arrival, entry: IndexEntry) -> Disposition:
        instance, uid_key = entry.series.instance, entry.uid_key
        if instance.is_our_output or (arrival.is_bulk and self._is_erased(instance)):
            return Disposition.DROP
        copies = select_versions(self._copies[uid_key], entry.record)
        is_stored = any(copy.path == entry.path for copy in copies)
        paths = {entry.path, *(copy.path for copy in copies)}
        is_comparable = is_stored or not copies or paths <= self._contents.keys()
        if not is_comparable or uid_key in self._postponed:
            self._postponed.add(uid_key)
            return Disposition.COMPARE
        series = self._record_arrival(arrival, entry.series)
        identical = [copy for copy in copies if self._has_same_content(copy, entry)]
        for copy in identical:
            if copy.series_key == series.key:
                self._insert_new_instances()
                resent = update(InstanceRow).filter_by(path=copy.path)
                self._session.execute(resent.values(received_at=arrival.received_at))
                return Disposition.KEEP if copy.path == entry.path else Disposition.DROP
        # A copy without a patient name or ID, such as an anonymized one, is not a correction.
        if identical and (instance.patient.name or instance.patient.id):
            replaced = [copy for copy in copies if copy.series_key == identical[0].series_key]
            self._copies[uid_key] = [copy for copy in self._copies[uid_key] if copy not in replaced]
            self._apply_correction(replaced, series, arrival)
        if not is_stored:
            self._copies[uid_key].append(StoredCopy(entry.path, series.key, entry.record))
            row: dict[str, Any] = {"path": entry.path, "series_key": series.key, "uid_key": uid_key}
            row |= {"received_at": arrival.received_at, "record": entry.record}
            self._new_instances.append(row)
        return Disposition.KEEP

    def finish(self) -> None:
        for key, arrival in self._last_arrivals.items():
            _mark_active(*self._rows[key], arrival)
        self._insert_new_instances()
        for former_key, series in self._corrections.items():
            corrections.transfer_stacks(self._session, former_key, series)

    def _is_erased(self, instance: Instance) -> bool:
        patient_id_key = studies.compute_patient_id_key(instance.patient.id)
        return is_erased(self._session, instance.study_uid, patient_id_key, instance.study_date)

    def _has_same_content(self, copy: StoredCopy, entry: IndexEntry) -> bool:
        old, new = self._contents.get(copy.path), self._contents.get(entry.path)
        return copy.path == entry.path or bool(old and new and old.matches(new))

    def _record_arrival(self, arrival: Arrival, identity: SeriesIdentity) -> SeriesRow:
        session, instance, patient = self._session, identity.instance, identity.instance.patient
        if (key := (identity.series_uid_key, identity.patient_key)) not in self._rows:
            study = studies.get_or_add_study(session, instance)
            self._rows[key] = study, studies.get_or_add_series(session, study, instance)
            study.has_images = study.has_documents = True
            study.has_identifiers = study.expires_identifiers = True
            accession = patient.accession or study.accession
            studies.set_patient(session, study, patient.model_copy(update={"accession": accession}))
        study, series = self._rows[key]
        if patient.accession and patient.accession != study.accession:
            studies.set_patient(session, study, patient)
        # Assignments to rows are slow, so the next object of a series repeats none.
        if (state := (key, instance.equipment.sender, arrival.is_bulk)) != self._last_state:
            study.sender = series.sender = instance.equipment.sender
            study.is_bulk, series.is_bulk = arrival.is_bulk, series.is_bulk and arrival.is_bulk
            self._last_state = state
        self._last_arrivals[key] = max(arrival, self._last_arrivals.get(key, arrival))
        return series

    def _apply_correction(
        self, replaced: list[StoredCopy], series: SeriesRow, arrival: Arrival
    ) -> None:
        self._insert_new_instances()
        former = self._session.get_one(SeriesRow, replaced[0].series_key)
        _mark_active(self._session.get_one(StudyRow, former.study_key), former, arrival)
        corrections.remove_images(self._session, former, [copy.path for copy in replaced])
        self._corrections[former.key] = series

    def _insert_new_instances(self) -> None:
        if self._new_instances:
            self._session.execute(insert(_INSTANCE_TABLE), self._new_instances)
            cancel_deletion(self._session, [row["path"] for row in self._new_instances])
            self._new_instances = []

    def _expire_if_files_missing(self, study_uid_key: str) -> None:
        """Handle a restore without objects/, or an expiry whose commit failed on a full disk."""
        query = select(StudyRow).filter_by(uid_key=study_uid_key, has_images=True, is_open=False)
        for study in self._session.scalars(query).all():
            paths = select(InstanceRow.path).join(SeriesRow).filter_by(study_key=study.key)
            root = self._data.spool.root
            if not any((root / path).exists() for path in self._session.scalars(paths).all()):
                expire_images(self._session, self._data, study)


def _mark_active(study: StudyRow, series: SeriesRow, arrival: Arrival) -> None:
    study.is_open = series.needs_assembly = True
    for row in (study, series):
        row.last_arrival = max(row.last_arrival, arrival.received_at)
