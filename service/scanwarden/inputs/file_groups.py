"""Groups of files whose scans depend on no file of another group."""

import hashlib
from array import array
from collections.abc import Collection, Iterable
from enum import IntEnum, auto

from scanwarden.imaging.instance import Instance
from scanwarden.inputs.acdc import INFO, is_patient_file
from scanwarden.inputs.entries import FileKind
from scanwarden.inputs.header_reading import Member
from scanwarden.inputs.workspace import Workspace
from scanwarden.schemas.records import compute_digest


class GroupKind(IntEnum):
    """What a group holds. Scans are listed in this order."""

    STUDY = auto()
    FRAGMENTS = auto()  # single-image studies that may be one series
    VOLUME = auto()
    ACDC_PATIENT = auto()
    UNREAD = auto()  # those of one directory or archive


type GroupKey = tuple[GroupKind, str]


class FileGroup:
    """The files that hold the members of one group, in walk order."""

    def __init__(self, key: GroupKey) -> None:
        self.key = key
        self.indices = array("Q")  # in the buffer of a `FileGrouper`
        self.fragment_key: str | None = None  # set if its only member is an image
        self.damage: list[str] = []  # of the members that have been read
        self._hash, self._has_stamps = hashlib.sha256(), True

    @property
    def stamp(self) -> str | None:
        """A digest that changes with any of the files, or None if one of them has no stamp."""
        return self._hash.hexdigest() if self._has_stamps else None

    def add_files(
        self, indices: Iterable[int], stamps: Collection[str | None], fragment_key: str | None
    ) -> None:
        """Add the files with `stamps`, whose members are at `indices`."""
        self.fragment_key = fragment_key if len(stamps) == 1 and not self.indices else None
        self.indices.extend(indices)
        self._has_stamps &= None not in stamps
        self._hash.update("".join(filter(None, stamps)).encode(errors="surrogatepass"))


def compute_group_key(member: Member, workspace: Workspace) -> GroupKey | None:
    """Return the key of the group of `member`, or None if it is housekeeping."""
    if isinstance(member, Instance):
        return GroupKind.STUDY, member.study_key
    path = member.path
    if member.kind not in (FileKind.VOLUME, FileKind.HOUSEKEEPING):
        return GroupKind.UNREAD, compute_digest(workspace.get_container_path(path))
    if member.kind is FileKind.HOUSEKEEPING and path.name != INFO:
        return None
    kind = GroupKind.ACDC_PATIENT if is_patient_file(path) else GroupKind.VOLUME
    location = path.parent if kind is GroupKind.ACDC_PATIENT else path
    return kind, compute_digest(str(location).removeprefix(str(workspace.root)))


def merge_fragment_groups(groups: Iterable[FileGroup]) -> list[FileGroup]:
    """Return `groups` sorted by kind, with one group for those that share a fragment key."""
    merged: dict[GroupKey, FileGroup] = {}
    for group in groups:
        if group.fragment_key is None:
            merged[group.key] = group
            continue
        key = GroupKind.FRAGMENTS, group.fragment_key
        fragments = merged.setdefault(key, FileGroup(key))
        fragments.add_files(group.indices, [group.stamp], None)
        fragments.damage += group.damage
    return sorted(merged.values(), key=lambda group: group.key[0])
