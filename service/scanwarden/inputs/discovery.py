"""Finds the scans in files, directories and archives."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from pathlib import Path

from scanwarden.imaging.nifti import NiftiScan
from scanwarden.imaging.stack import Stack
from scanwarden.inputs.group_scans import build_scans
from scanwarden.inputs.grouping import FileGrouper
from scanwarden.inputs.header_reading import read_instances as read_instances
from scanwarden.inputs.workspace import Workspace, get_process_workspace
from scanwarden.schemas.report import Route

Scan = Stack | NiftiScan


def find_scans(
    paths: Iterable[Path],
    executor: Executor,
    assumed_route: Route | None,
    workspace: Workspace | None = None,
    on_housekeeping: Callable[[], object] = lambda: None,
) -> Iterator[Scan]:
    """Yield scans that hold every file in `paths`, except those that call `on_housekeeping`.

    Archives are extracted into `workspace`, by default that of the process. Headers are buffered
    on disk, so that only one study's are in memory at a time.
    """
    workspace = workspace or get_process_workspace()
    grouper = FileGrouper(executor, workspace)
    for group in grouper.group_files(paths, on_housekeeping):
        members = grouper.load_members(group)
        yield from build_scans(group.key[0], members, assumed_route, workspace, on_housekeeping)


def get_scan_paths(scan: Scan) -> tuple[str, ...]:
    """Return the paths of all files of `scan`."""
    return scan.paths


def stat_files(paths: Iterable[str]) -> list[tuple[int, ...]]:
    """Return each file's size, times and inode, which change on a write, replacement or chmod."""
    stamps: list[tuple[int, ...]] = []
    for path in paths:
        try:
            status = Path(path).stat()
            stamps.append((status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino))
        except OSError:
            stamps.append(())
    return stamps
