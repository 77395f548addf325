"""What the index needs of a received object, in a form that is cheap to pass between processes."""

from datetime import date
from functools import lru_cache
from typing import NamedTuple

from scanwarden.imaging.instance import Equipment, Instance, Patient
from scanwarden.storage.instances import encode_instance


class SeriesIdentity(NamedTuple):
    """What the objects of one series, patient and sender have in common."""

    instance: Instance  # with only the fields that identify them
    study_uid_key: str
    series_uid_key: str
    patient_key: str


class IndexEntry(NamedTuple):
    """An `Instance`, serialized."""

    path: str
    uid_key: str
    record: str
    series: SeriesIdentity
    damage: str | None
    frame_count: int
    stated_image_count: int | None  # of the whole series
    has_cardiac_phases: bool


def create_index_entry(instance: Instance, stated_image_count: int | None = None) -> IndexEntry:
    """Serialize `instance`. The entries of a series share one identity, which is pickled once."""
    series = _create_identity(
        instance.study_uid,
        instance.series_uid or instance.uid,
        instance.patient,
        instance.study_date,
        instance.equipment.sender,
        instance.is_our_output,
    )
    return IndexEntry(
        path=instance.path,
        uid_key=instance.image_uid_key,
        record=encode_instance(instance),
        series=series,
        damage=instance.damage,
        frame_count=len(instance.frames),
        stated_image_count=stated_image_count,
        has_cardiac_phases=any((frame.stated_phases or 1) > 1 for frame in instance.frames[:1]),
    )


@lru_cache(maxsize=64)
def _create_identity(
    study_uid: str | None,
    series_uid: str,
    patient: Patient,
    study_date: date | None,
    sender: str | None,
    is_our_output: bool,
) -> SeriesIdentity:
    instance = Instance(
        path="",
        uid="",
        study_uid=study_uid,
        series_uid=series_uid,
        patient=patient,
        study_date=study_date,
        equipment=Equipment(sender=sender),
        is_our_output=is_our_output,
    )
    return SeriesIdentity(instance, instance.study_uid_key, instance.series_uid_key, patient.key)
