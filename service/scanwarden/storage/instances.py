"""Received instances in the database."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pydantic_core import from_json, to_json
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from scanwarden.imaging.duplicates import VersionKeys, compute_version_keys, is_same_image
from scanwarden.imaging.instance import Instance, Layout
from scanwarden.storage.tables import InstanceRow, SeriesRow

# These fields of `Instance` are not serialized, because the study's row holds them.
_EXCLUDED_FIELDS = {"patient", "study_date", "assigned_keys"}


@dataclass
class StoredCopy:
    """One of the stored files that share a SOP Instance UID."""

    path: str
    series_key: str
    record: str

    @cached_property
    def version_keys(self) -> VersionKeys:
        """The keys that tell this image from others with its UID."""
        return _decode_version_keys(self.record)


def find_copies(session: Session, uid_keys: Collection[str]) -> dict[str, list[StoredCopy]]:
    """Return the stored files for each `image_uid_key` in `uid_keys`."""
    query = select(
        InstanceRow.uid_key, InstanceRow.path, InstanceRow.series_key, InstanceRow.record
    )
    copies = defaultdict(list)
    for key, *fields in session.execute(query.where(InstanceRow.uid_key.in_(uid_keys))):
        copies[key].append(StoredCopy(*fields))
    return copies


def select_versions(copies: Collection[StoredCopy], record: str) -> list[StoredCopy]:
    """Return the `copies` that may be the image in `record`, and not another with its UID."""
    keys = _decode_version_keys(record) if copies else frozenset()
    return [copy for copy in copies if is_same_image(copy.version_keys, keys)]


def _decode_version_keys(record: str) -> VersionKeys:
    return compute_version_keys(_decode_instance(record, None))


def load_instances(session: Session, series_keys: Collection[str]) -> list[Instance]:
    """Return the instances of the series in `series_keys`, in order of arrival."""
    query = (
        select(InstanceRow.record, SeriesRow.study_key, SeriesRow.key)
        .join(SeriesRow)
        .where(InstanceRow.series_key.in_(series_keys))
        .order_by(InstanceRow.received_at, InstanceRow.path)
    )
    return [_decode_instance(record, keys) for record, *keys in session.execute(query)]


def list_single_image_series(session: Session, study_key: str) -> list[SeriesRow]:
    """Return the series of the study `study_key` that have one single-frame object."""
    query = (
        select(SeriesRow)
        .join(InstanceRow)
        .where(SeriesRow.study_key == study_key, ~InstanceRow.record.contains('"layouts":'))
        .group_by(SeriesRow.key)
        .having(func.count(InstanceRow.uid_key.distinct()) == 1)
    )
    return list(session.scalars(query))


def count_objects(session: Session, series_key: str) -> int:
    """Return the number of distinct SOP Instance UIDs in the series `series_key`."""
    query = select(func.count(InstanceRow.uid_key.distinct())).filter_by(series_key=series_key)
    return session.scalars(query).one()


def encode_instance(instance: Instance) -> str:
    """Serialize `instance` to JSON. The frames of a multi-frame object index shared layouts."""
    if len(instance.frames) < 2:
        return instance.model_dump_json(exclude=_EXCLUDED_FIELDS)
    fields = instance.model_dump(exclude={*_EXCLUDED_FIELDS, "frames"})
    indices: dict[Layout, int] = {}
    frames = [
        vars(frame) | {"layout": indices.setdefault(frame.layout, len(indices))}
        for frame in instance.frames
    ]
    return to_json(fields | {"frames": frames, "layouts": list(indices)}).decode()


def _decode_instance(record: str, keys: list[Any] | None) -> Instance:
    fields = from_json(record)
    if layouts := [Layout.model_validate(layout) for layout in fields.pop("layouts", ())]:
        for frame in fields["frames"]:
            frame["layout"] = layouts[frame["layout"]]
    return Instance.model_validate(fields | {"assigned_keys": keys})
