"""Extracts archives into a workspace, within limits."""

import re
import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

from scanwarden.inputs.archives import (
    CHUNK_BYTES,
    ENTRY_LIMIT_CAUSE,
    FORMAT_ERRORS,
    MAX_ENTRIES,
    ArchiveLimitError,
    Member,
    read_members,
)
from scanwarden.inputs.classification import classify_unopened
from scanwarden.inputs.entries import FileEntry, FileKind
from scanwarden.inputs.workspace import Workspace
from scanwarden.utils.filesystem import translate_write_errors

MAX_NESTING = 6
MAX_EXPANDED_BYTES = 64 << 30
# Scans compress 2 to 10 times, and masks about 1,000 times, so a small archive has no ratio limit.
MAX_EXPANSION_RATIO, RATIO_EXEMPT_BYTES = 200, 512 << 20
# A tar has no index, so a flood of empty entries would otherwise be extracted up to MAX_ENTRIES.
MAX_SMALL_ENTRIES, SMALL_ENTRY_BYTES = 20_000, 128
_MIN_FREE_BYTES = 256 << 20
# These keep a member's path within the file system's limits of 255 and 4,096 bytes.
_MAX_NAME_BYTES, _MAX_PATH_PARTS = 200, 16
_COMPRESSION_SUFFIX = re.compile(r"(?<=[^.])\.(gz|bz2|xz|lzma|zst)$", re.IGNORECASE)
_DAMAGE_CAUSE = "it is a truncated or damaged archive, so some or all of its files were not read"


class Extraction:
    """Extracts one archive and those nested in it, which share its limits."""

    def __init__(self, workspace: Workspace, archive_bytes: int) -> None:
        self._workspace = workspace
        ratio_limit = max(MAX_EXPANSION_RATIO * archive_bytes, RATIO_EXEMPT_BYTES)
        self._max_bytes = min(ratio_limit, MAX_EXPANDED_BYTES)
        self._byte_count = self._entry_count = 0
        self._directories: list[Path] = []

    def extract_archive(self, archive: Path, depth: int) -> tuple[Path | None, list[FileEntry]]:
        """Return the directory with the files of `archive`, and the entries of those not extracted.

        `depth` counts the archives around it. Raises `ArchiveLimitError`, or `InputError` if the
        workspace cannot be written.
        """
        if depth >= MAX_NESTING:
            raise ArchiveLimitError(f"its archives are nested past the limit of {MAX_NESTING} deep")
        directory: Path | None = None
        failures: list[FileEntry] = []
        name_counts: Counter[str] = Counter()
        try:
            for members in read_members(archive):
                if members and directory is None:
                    has_members = members[0].name is not None
                    directory = self._workspace.create_directory(archive, has_members=has_members)
                    self._directories.append(directory)
                if directory:
                    self._count_entries(members, directory)
                for member in members:
                    if directory and (member.open_stream or member.cause):
                        name = member.name or _COMPRESSION_SUFFIX.sub("", archive.name)
                        path = _allocate_path(directory, name, name_counts)
                        failures += self._extract_member(member, path)
        except FORMAT_ERRORS:
            return directory, [*failures, FileEntry(archive, FileKind.UNREADABLE, _DAMAGE_CAUSE)]
        if not name_counts:
            failures.append(FileEntry(archive, FileKind.UNRECOGNIZED, "it is an empty archive"))
        return directory, failures

    def discard_files(self) -> None:
        """Delete everything that was extracted."""
        for directory in self._directories:
            shutil.rmtree(directory, ignore_errors=True)

    def _count_entries(self, members: list[Member], directory: Path) -> None:
        """Refuse by the declared sizes, before anything is decompressed."""
        self._entry_count += len(members)
        if self._entry_count > MAX_ENTRIES:
            raise ArchiveLimitError(ENTRY_LIMIT_CAUSE)
        self._count_bytes(sum(max(member.size, 0) for member in members), directory)
        if self._entry_count > max(MAX_SMALL_ENTRIES, self._byte_count // SMALL_ENTRY_BYTES):
            raise ArchiveLimitError(
                f"it has more than the limit of {MAX_SMALL_ENTRIES:,} nearly empty entries"
            )

    def _count_bytes(self, byte_count: int, directory: Path) -> None:
        self._byte_count += byte_count
        if self._byte_count > self._max_bytes:
            raise ArchiveLimitError(
                f"it expands past the limit of {self._max_bytes >> 20:,} MB for an archive of its "
                "size; extract it first"
            )
        if byte_count and shutil.disk_usage(directory).free - byte_count < _MIN_FREE_BYTES:
            raise ArchiveLimitError("the temporary directory has too little space to extract it")

    def _extract_member(self, member: Member, path: Path) -> Iterator[FileEntry]:
        if member.open_stream is None:
            yield classify_unopened(path, FileKind.UNRECOGNIZED, member.cause, is_auxiliary=False)
            return
        try:
            with member.open_stream() as stream:
                self._write_file(stream, path, is_counted=member.name is not None)
        except FORMAT_ERRORS:
            path.unlink(missing_ok=True)
            yield FileEntry(
                path, FileKind.UNREADABLE, "its compressed data is truncated or damaged"
            )

    def _write_file(self, stream: IO[bytes], path: Path, *, is_counted: bool) -> None:
        """zipfile and tarfile stop at the declared size, which `is_counted` says is accepted."""
        with translate_write_errors(path.parent):
            file = path.open("xb")
        with file:
            while chunk := stream.read(CHUNK_BYTES):
                if not is_counted:
                    self._count_bytes(len(chunk), path.parent)
                with translate_write_errors(path.parent):
                    file.write(chunk)
                    file.flush()


def _allocate_path(directory: Path, name: str, name_counts: Counter[str]) -> Path:
    """Return an unused path in `directory` for the member `name`, and create its parents.

    The second member of one name goes under `~2`, so that it stays beside its own sidecars.
    """
    parts = [_sanitize_part(part) for part in re.split(r"[/\\]", name) if part not in ("", ".")]
    relative = "/".join(parts[-_MAX_PATH_PARTS:]) or "_"
    while True:
        name_counts[relative] += 1
        count = name_counts[relative]
        path = directory / (relative if count == 1 else f"~{count}/{relative}")
        with translate_write_errors(directory), suppress(FileExistsError, NotADirectoryError):
            path.parent.mkdir(parents=True, exist_ok=True)
            if not path.exists():
                return path


def _sanitize_part(part: str) -> str:
    encoded = part.replace("\x00", "_").encode(errors="replace")
    return "__" if part == ".." else encoded[-_MAX_NAME_BYTES:].decode(errors="ignore")
