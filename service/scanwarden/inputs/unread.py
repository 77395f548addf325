"""Builds the stacks of files that are not read, so that each ends in a report."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from scanwarden.imaging.assembly import assemble_stacks
from scanwarden.imaging.instance import Instance
from scanwarden.imaging.stack import Stack
from scanwarden.inputs.bids_labels import read_bids_labels
from scanwarden.inputs.entries import FileEntry, FileKind
from scanwarden.inputs.workspace import Workspace
from scanwarden.schemas.records import compute_digest

# More files than this, of one cause, subject and directory or archive, share a report.
MAX_SEPARATE_REPORTS = 5


class UnrecognizedStack(Stack):
    """Files in a format that is not read. `damaged` has the cause."""


def build_unreadable_stack(paths: Sequence[Path], cause: str) -> Stack:
    """Return one stack for `paths`, whose report names `cause`."""
    names = list(map(_escape_path, paths))
    keys = (compute_digest(names[0], cause),) * 2
    return assemble_stacks(
        Instance(path=name, uid=name, damage=cause, assigned_keys=keys) for name in names
    )[0]


def build_missing_stack(path: Path) -> Stack:
    """Return the stack of a manifest's `path` that does not exist."""
    return build_unreadable_stack([path], "there is no such file")


def build_unread_stacks(entries: Iterable[FileEntry], workspace: Workspace) -> Iterator[Stack]:
    """Yield stacks that hold all `entries`, which are unreadable or unrecognized."""
    groups = defaultdict(list)
    for path, kind, cause in entries:
        display_path = workspace.get_display_path(path)
        labels = read_bids_labels(Path(path), _escape_path(display_path))
        groups[workspace.get_container_path(path), kind, cause, labels].append(Path(display_path))
    for (_, kind, cause, labels), paths in groups.items():
        for group in [paths] if len(paths) > MAX_SEPARATE_REPORTS else [[path] for path in paths]:
            stack = build_unreadable_stack(group, cause).model_copy(update={"labels": labels})
            yield UnrecognizedStack(**dict(stack)) if kind is FileKind.UNRECOGNIZED else stack


def _escape_path(path: str | Path) -> str:
    """A name that is not UTF-8 cannot be serialized."""
    return str(path).encode(errors="backslashreplace").decode()
