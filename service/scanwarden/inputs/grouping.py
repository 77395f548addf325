"""Sorts files into groups, and reads a file that is in the cache only on demand."""

import json
import os
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field
from itertools import chain, groupby
from pathlib import Path
from typing import NamedTuple, NoReturn

from scanwarden.errors import InputError
from scanwarden.imaging.instance import Instance
from scanwarden.inputs.discovery_cache import DiscoveryCache
from scanwarden.inputs.entries import FileKind
from scanwarden.inputs.file_groups import (
    FileGroup,
    GroupKey,
    GroupKind,
    compute_group_key,
    merge_fragment_groups,
)
from scanwarden.inputs.fragments import compute_fragment_key
from scanwarden.inputs.header_reading import Member, read_members
from scanwarden.inputs.walking import FileWalker, WalkedFile
from scanwarden.inputs.workspace import Workspace
from scanwarden.utils.sequences import DiskBackedList


class _CachedFiles(NamedTuple):
    """Stands in the buffer for the members of the group `key` in the files at `paths`."""

    key: GroupKey
    paths: list[str]
    is_auxiliary: bool


@dataclass
class _Contents:
    """What one file holds. The cache stores the count and the keys."""

    housekeeping_count: int = 0
    fragment_keys: dict[GroupKey, str | None] = field(default_factory=dict)
    indices: dict[GroupKey, array[int]] = field(default_factory=dict)  # in the buffer
    damage: dict[GroupKey, list[str]] = field(default_factory=lambda: defaultdict(list))

    def encode(self) -> str:
        keys = [(*key, fragment_key) for key, fragment_key in self.fragment_keys.items()]
        return json.dumps([self.housekeeping_count, keys])

    @classmethod
    def decode(cls, text: str) -> _Contents:
        count, keys = json.loads(text)
        return cls(count, {(GroupKind(kind), name): fragment for kind, name, fragment in keys})


class FileGrouper:
    """Buffers headers on disk, so that only one group's are in memory at a time."""

    def __init__(
        self, executor: Executor, workspace: Workspace, cache: DiscoveryCache | None = None
    ) -> None:
        self._executor, self._workspace, self._cache = executor, workspace, cache
        self._buffer: DiskBackedList[Member | _CachedFiles] = DiskBackedList()
        self._extracted: dict[str, _Contents] = {}  # by the path of the archive

    def group_files(
        self, paths: Iterable[Path], on_housekeeping: Callable[[], object]
    ) -> list[FileGroup]:
        """Return groups that hold every file in `paths`, except those for `on_housekeeping`."""
        groups: dict[GroupKey, FileGroup] = {}
        walker = FileWalker(self._workspace, self._cache)
        files = chain.from_iterable(map(walker.walk_files, paths))
        for stamps, contents in self._list_contents(files):
            for _ in range(contents.housekeeping_count * len(stamps)):
                on_housekeeping()
            for key, fragment_key in contents.fragment_keys.items():
                group = groups.get(key) or groups.setdefault(key, FileGroup(key))
                group.add_files(contents.indices[key], stamps, fragment_key)
                group.damage += contents.damage.get(key, ())
        return merge_fragment_groups(groups.values())

    def load_members(self, group: FileGroup) -> list[Member]:
        """Return the members of `group`. Raises `InputError` if a cached file has changed."""
        items = [self._buffer[index] for index in group.indices]
        reread = self._reread_files([item for item in items if isinstance(item, _CachedFiles)])
        members = []
        for item in items:
            if not isinstance(item, _CachedFiles):
                members.append(item)
                continue
            for path in item.paths:
                contents = reread.get(path) or self._extracted.get(path)
                if not (contents and item.key in contents.indices):
                    self.reject_change(path)
                members += (self._buffer[index] for index in contents.indices[item.key])
                group.damage += contents.damage.get(item.key, ())
        return members

    def reject_change(self, path: str) -> NoReturn:
        """Delete the cache, which no longer describes `path`, and raise `InputError`."""
        if self._cache:
            self._cache.delete_database()
        raise InputError(f"{path} changed or became unreadable during the run. Run it again.")

    def _list_contents(
        self, files: Iterable[WalkedFile]
    ) -> Iterator[tuple[list[str | None], _Contents]]:
        """Yield stamps with what each of their files holds. Equal cached files come together."""
        pairs = read_members(files, self._executor, self._workspace)
        for (text, is_auxiliary), run in groupby(pairs, _get_run_key):
            if text is None:
                for file, members in run:
                    contents = self._buffer_members(file, members)
                    # The cause of damage may be transient, such as a lost worker.
                    if self._cache and not contents.damage:
                        file.save_contents(self._cache, contents.encode())
                    yield [file.stamp], contents
                continue
            contents, cached = _Contents.decode(text), [file for file, _ in run]
            for key in contents.fragment_keys:
                contents.indices[key] = array("Q", [len(self._buffer)])
                self._buffer.append(_CachedFiles(key, [x.path for x in cached], is_auxiliary))
            yield [file.stamp for file in cached], contents

    def _buffer_members(self, file: WalkedFile, members: Iterable[Member]) -> _Contents:
        contents = _Contents()
        for member in members:
            if (key := compute_group_key(member, self._workspace)) is None:
                contents.housekeeping_count += 1
                continue
            fragment_key = None
            if isinstance(member, Instance):
                damage = member.damage
                fragment_key = None if key in contents.indices else compute_fragment_key(member)
            else:
                damage = member.cause if member.kind is FileKind.UNREADABLE else None
            if damage:
                contents.damage[key].append(damage)
            contents.fragment_keys[key] = fragment_key
            contents.indices.setdefault(key, array("Q")).append(len(self._buffer))
            self._buffer.append(member)
        if self._cache and any(str(entry.path) != file.path for entry in file.entries):
            self._extracted[file.path] = contents
        return contents

    def _reread_files(self, items: Sequence[_CachedFiles]) -> dict[str, _Contents]:
        walker = FileWalker(self._workspace)
        files = (
            file
            for item in items
            for path in item.paths
            if path not in self._extracted and os.path.lexists(path)
            for file in walker.walk_files(Path(path), is_auxiliary=item.is_auxiliary)
        )
        pairs = read_members(files, self._executor, self._workspace)
        return {file.path: self._buffer_members(file, members) for file, members in pairs}


def _get_run_key(pair: tuple[WalkedFile, object]) -> tuple[str | None, bool]:
    return pair[0].contents, pair[0].is_auxiliary
