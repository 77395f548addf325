"""The temporary directory that holds the extracted members of archives."""

import fcntl
import json
import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple, Self

from scanwarden.schemas.records import compute_digest
from scanwarden.schemas.report import Report
from scanwarden.utils.filesystem import translate_write_errors

ROOT_PREFIX = "scanwarden-extracted-"


class Provenance(NamedTuple):
    """What identifies a scan with extracted files, whose own paths differ from run to run."""

    digest: str
    display_paths: tuple[str, ...]
    stored_paths: tuple[str, ...]  # with the outermost archive in place of its members


def apply_provenance(report: Report, provenance: Provenance | None) -> Report:
    """Replace the id and the paths, which would otherwise depend on temporary files."""
    if provenance is None:
        return report
    source = report.source.model_copy(update={"paths": provenance.display_paths})
    return report.model_copy(update={"id": provenance.digest, "source": source})


class _Origin(NamedTuple):
    display_path: str
    stored_path: str  # the outermost archive
    has_members: bool  # False for a compressed file


class Workspace:
    """A private directory in `parent`, by default the system's temporary directory.

    It is created on first use. It holds patient data, so it is deleted on close or at exit, or by
    the next workspace in `parent` if this process is killed.
    """

    def __init__(self, parent: Path | None = None) -> None:
        self._parent = (parent or Path(tempfile.gettempdir())).absolute()
        self._origins: dict[str, _Origin] = {}
        self._finalizer: weakref.finalize[..., Workspace] | None = None
        self.root: Path | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Delete all extracted files."""
        if self._finalizer:
            self._finalizer()

    def create_directory(self, archive: Path, *, has_members: bool) -> Path:
        """Return an empty directory for the content of `archive`. Raises `InputError`."""
        display_path = self.get_display_path(archive)
        with translate_write_errors(self._parent):
            self.root = self.root or self._create_root()
            directory = self.root / compute_digest(str(archive).removeprefix(str(self.root)))
            shutil.rmtree(directory, ignore_errors=True)
            directory.mkdir()
        stored_path = self._get_stored_path(archive)
        self._origins[directory.name] = _Origin(display_path, stored_path, has_members)
        return directory

    def get_display_path(self, path: str | Path) -> str:
        """Return `path` for a report: `study.zip/DICOM/1.dcm` for a member of an archive."""
        origin, member = self._split_path(path)
        if origin is None:
            return str(path)
        return origin.display_path + (f"/{member}" if origin.has_members and member else "")

    def find_provenance(
        self, paths: Sequence[str], serialize_scan: Callable[[], str]
    ) -> Provenance | None:
        """Return the provenance of the scan with `paths`, or None if none of them is extracted."""
        display_paths = tuple(map(self.get_display_path, paths))
        if display_paths == tuple(paths):
            return None
        escaped_root = json.dumps(str(self.root), ensure_ascii=False)[1:-1]
        digest = compute_digest(serialize_scan().replace(escaped_root, ""))
        stored_paths = tuple(dict.fromkeys(map(self._get_stored_path, paths)))
        return Provenance(digest, display_paths, stored_paths)

    def get_container_path(self, path: Path) -> Path:
        """Return the outermost archive that holds `path`, or else the directory of its file."""
        stored_path = Path(self._get_stored_path(path))
        return (
            stored_path.parent if self.get_display_path(path) == str(stored_path) else stored_path
        )

    def _get_stored_path(self, path: str | Path) -> str:
        origin, _ = self._split_path(path)
        return origin.stored_path if origin else str(path)

    def _split_path(self, path: str | Path) -> tuple[_Origin | None, str]:
        if self.root is None:
            return None, ""
        name, _, member = str(path).removeprefix(f"{self.root}/").partition("/")
        return self._origins.get(name), member

    def _create_root(self) -> Path:
        for directory in self._parent.glob(f"{ROOT_PREFIX}*"):
            with suppress(OSError):  # it is in use, or another user's
                _remove_root(directory, _lock_directory(directory))
        # It gets the prefix once it is locked, so that no other process takes it for abandoned.
        new = Path(tempfile.mkdtemp(dir=self._parent))
        descriptor = _lock_directory(new)
        root = new.rename(new.with_name(ROOT_PREFIX + new.name))
        self._finalizer = weakref.finalize(self, _remove_root, root, descriptor)
        return root


@cache
def get_process_workspace() -> Workspace:
    """Return the workspace that lasts until this process exits."""
    return Workspace()


def _lock_directory(directory: Path) -> int:
    descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def _remove_root(root: Path, descriptor: int) -> None:
    shutil.rmtree(root, ignore_errors=True)
    os.close(descriptor)
