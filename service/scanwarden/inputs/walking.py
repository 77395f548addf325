"""Accounts for every file in directories, archives and DICOMDIR file sets."""

import os
import stat
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from scanwarden.errors import InputError
from scanwarden.imaging.nifti import find_header_file
from scanwarden.inputs.archives import ArchiveLimitError
from scanwarden.inputs.classification import classify_file
from scanwarden.inputs.dicomdir import find_referenced_files
from scanwarden.inputs.discovery_cache import DiscoveryCache, build_stamp, hash_text
from scanwarden.inputs.entries import FileEntry, FileKind
from scanwarden.inputs.extraction import Extraction
from scanwarden.inputs.housekeeping import (
    has_program_files,
    is_auxiliary_directory,
    is_skipped_directory,
)
from scanwarden.inputs.workspace import Workspace


class WalkedFile(NamedTuple):
    """A file with its entry, or with those of its members, or else with its cached `contents`."""

    path: str
    entries: Sequence[FileEntry] = ()
    # Set for a DICOM file or an archive whose contents may be cached.
    stamp: str | None = None
    is_auxiliary: bool = False
    contents: str | None = None

    def save_contents(self, cache: DiscoveryCache, contents: str) -> None:
        """Make later walks with `cache` yield `contents`, while the file is unchanged."""
        if self.stamp:
            name = self.path.rpartition("/")[2]
            cache.save_value(self.path.removesuffix(name), name, self.stamp, contents)


@dataclass(frozen=True)
class FileWalker:
    """Yields one entry for each file, even if several paths lead to it.

    An archive is replaced by its members, which are extracted into `workspace`.
    """

    workspace: Workspace
    cache: DiscoveryCache | None = None
    _seen: set[str] = field(default_factory=set)
    _extraction: Extraction | None = None  # set inside an archive
    _depth: int = 0

    def walk_path(self, path: Path) -> Iterator[FileEntry]:
        """Yield the entries at or under `path`. Raises `InputError` if it does not exist."""
        return (entry for file in self.walk_files(path) for entry in file.entries)

    def walk_files(self, path: Path, *, is_auxiliary: bool = False) -> Iterator[WalkedFile]:
        """Yield the entries of `walk_path` by file. A file in `cache` is not opened."""
        if path.is_dir():
            yield from self._walk_directory(path, is_auxiliary=is_auxiliary)
        elif os.path.lexists(path):
            for file in filter(None, (find_header_file(path), path)):
                yield from self._walk_names(file.parent, [file.name], is_auxiliary=is_auxiliary)
        else:
            raise InputError(f"There is no file or directory at {path}.")

    def _mark_seen(self, real_path: str) -> bool:
        """Return whether `real_path` is new."""
        count = len(self._seen)
        self._seen.add(real_path)
        return len(self._seen) > count

    def _walk_directory(self, root: Path, *, is_auxiliary: bool) -> Iterator[WalkedFile]:
        errors: list[OSError] = []
        auxiliary = {root} if is_auxiliary else set()
        for text, subdirectories, names in os.walk(root, onerror=errors.append, followlinks=True):
            directory = Path(text)
            if not self._mark_seen(os.path.realpath(text)):
                subdirectories.clear()
                continue
            # The top of a CD has programs beside its scans, so its subdirectories do not inherit.
            if directory != root and (
                directory.parent in auxiliary or is_auxiliary_directory(directory.name)
            ):
                auxiliary.add(directory)
            is_incidental = directory in auxiliary or has_program_files(names)
            yield from self._walk_names(directory, sorted(names), is_auxiliary=is_incidental)
            for name in filter(is_skipped_directory, subdirectories):
                yield _wrap_entry(FileEntry(directory / name, FileKind.HOUSEKEEPING))
            subdirectories[:] = sorted(n for n in subdirectories if not is_skipped_directory(n))
        for error in errors:
            cause = f"it cannot be listed ({error.strerror})"
            yield _wrap_entry(FileEntry(Path(error.filename), FileKind.UNREADABLE, cause))

    def _walk_names(
        self, directory: Path, names: Sequence[str], *, is_auxiliary: bool
    ) -> Iterator[WalkedFile]:
        # Paths are text here, because creating a `Path` takes longer than a stat.
        prefix, real_prefix = (str(item / "_")[:-1] for item in (directory, directory.resolve()))
        only_name = names[0] if len(names) == 1 else None
        cached = self.cache.load_values(prefix, only_name) if self.cache and names else {}
        for name in names:
            path, real_path = prefix + name, real_prefix + name
            try:
                status = os.lstat(path)
                if stat.S_ISLNK(status.st_mode):
                    real_path = os.path.realpath(path)
                    status = os.stat(path)  # noqa: PTH116
                stamp = build_stamp(f"{path}\0{is_auxiliary}", status)
            except OSError:  # `classify_file` names the cause
                stamp = None
            contents = cached.get(hash_text(stamp)) if cached and stamp else None
            file = WalkedFile(path, (), stamp, is_auxiliary, contents)
            if contents is None:
                yield from self._open_file(file, real_path)
            elif self._mark_seen(real_path):
                yield file

    def _open_file(self, file: WalkedFile, real_path: str) -> Iterator[WalkedFile]:
        entry = classify_file(Path(file.path), is_auxiliary=file.is_auxiliary)
        # git-annex gives files of equal content one target, so housekeeping must not hide a scan.
        if entry.kind is not FileKind.HOUSEKEEPING and not self._mark_seen(real_path):
            return
        match entry.kind:
            case FileKind.DICOMDIR:
                yield from self._walk_dicomdir(entry.path)
            case FileKind.DICOM:
                yield file._replace(entries=[entry])
            case FileKind.ARCHIVE:
                yield self._open_archive(file)
            case _:
                yield _wrap_entry(entry)

    def _open_archive(self, file: WalkedFile) -> WalkedFile:
        path = Path(file.path)
        extraction = self._extraction or Extraction(self.workspace, path.stat().st_size)
        try:
            entries = list(self._walk_archive(path, extraction, is_auxiliary=file.is_auxiliary))
        except ArchiveLimitError as error:
            if self._extraction:
                raise  # the outermost archive is refused
            extraction.discard_files()
            return _wrap_entry(FileEntry(path, FileKind.UNREADABLE, str(error)))
        return file._replace(entries=entries)

    def _walk_archive(
        self, path: Path, extraction: Extraction, *, is_auxiliary: bool
    ) -> Iterator[FileEntry]:
        directory, failures = extraction.extract_archive(path, self._depth)
        yield from failures
        if directory:
            inner = replace(self, cache=None, _extraction=extraction, _depth=self._depth + 1)
            for file in inner._walk_directory(directory, is_auxiliary=is_auxiliary):
                yield from file.entries

    def _walk_dicomdir(self, path: Path) -> Iterator[WalkedFile]:
        try:
            files, missing_count = find_referenced_files(path)
        except InputError as error:
            yield _wrap_entry(FileEntry(path, FileKind.UNREADABLE, str(error)))
            return
        if missing_count:
            total = missing_count + len(files)
            cause = f"it is a DICOMDIR, and {missing_count} of its {total} files are missing"
            yield _wrap_entry(FileEntry(path, FileKind.UNRECOGNIZED, cause))
        else:
            yield _wrap_entry(FileEntry(path, FileKind.HOUSEKEEPING))
        for file in files:
            yield from self._walk_names(file.parent, [file.name], is_auxiliary=False)


def _wrap_entry(entry: FileEntry) -> WalkedFile:
    return WalkedFile(str(entry.path), [entry])
