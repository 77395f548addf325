"""Builds the scans of a group of files."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

from scanwarden.imaging.assembly import assemble_stacks
from scanwarden.imaging.instance import Instance
from scanwarden.imaging.nifti import NiftiScan
from scanwarden.imaging.stack import Stack
from scanwarden.inputs.acdc import merge_patient_volumes
from scanwarden.inputs.bids_labels import read_bids_labels
from scanwarden.inputs.entries import FileEntry, FileKind
from scanwarden.inputs.file_groups import GroupKind
from scanwarden.inputs.fragments import join_fragments
from scanwarden.inputs.header_reading import Member
from scanwarden.inputs.unread import build_unread_stacks
from scanwarden.inputs.workspace import Workspace
from scanwarden.schemas.report import Route


def build_scans(
    kind: GroupKind,
    members: Sequence[Member],
    assumed_route: Route | None,
    workspace: Workspace,
    on_housekeeping: Callable[[], object],
) -> Iterator[Stack | NiftiScan]:
    """Yield the scans of a group of `kind`. `on_housekeeping` counts the files in none."""
    entries = [member for member in members if isinstance(member, FileEntry)]
    instances = [member for member in members if isinstance(member, Instance)]
    scans: Iterable[Stack | NiftiScan]
    if kind is GroupKind.UNREAD:
        yield from build_unread_stacks(entries, workspace)
        return
    if instances:
        studies = join_fragments(instances) if kind is GroupKind.FRAGMENTS else [instances]
        scans = chain.from_iterable(map(assemble_stacks, studies))
    else:
        volumes, patient_directories = [], set()
        for entry in entries:
            if entry.kind is FileKind.VOLUME:
                volumes.append(NiftiScan(path=str(entry.path), assumed_route=assumed_route))
            else:  # an Info.cfg
                patient_directories.add(entry.path.parent)
                on_housekeeping()
        scans = merge_patient_volumes(volumes, patient_directories, workspace, on_housekeeping)
    for scan in scans:
        path = scan.paths[0]
        defaults = read_bids_labels(Path(path), workspace.get_display_path(path))
        yield scan.model_copy(update={"labels": scan.labels.fill_missing(defaults)})
