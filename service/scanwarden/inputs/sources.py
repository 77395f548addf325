"""Resolves manifest entries to scans."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from scanwarden.imaging.bids import list_sidecar_paths
from scanwarden.imaging.body import Body
from scanwarden.imaging.nifti import NiftiScan
from scanwarden.imaging.stack import Stack
from scanwarden.inputs.discovery import Scan, find_scans, get_scan_paths, stat_files
from scanwarden.inputs.listings import merge_listings
from scanwarden.inputs.manifest import ManifestEntry
from scanwarden.inputs.unread import build_missing_stack
from scanwarden.inputs.workspace import Provenance, Workspace, get_process_workspace
from scanwarden.schemas.records import compute_digest
from scanwarden.schemas.report import Route
from scanwarden.schemas.trial_labels import TrialLabels, normalize_label


@dataclass(frozen=True, kw_only=True)
class ScanSource:
    """A scan with the manifest entry that lists it."""

    entry: ManifestEntry
    scan: Scan | None = None  # None for a directory in ACDC's layout
    provenance: Provenance | None = None  # None unless a file is from an archive, or `is_relisted`
    is_relisted: bool = False  # an earlier source has the same scan, with conflicting labels

    @property
    def path(self) -> str:
        """The path of the scan's first file, or of the entry if `scan` is None."""
        if self.provenance:
            return self.provenance.display_paths[0]
        return get_scan_paths(self.scan)[0] if self.scan else str(self.entry.path)

    @property
    def stack_key(self) -> str | None:
        """What distinguishes stacks with the same `path`."""
        return self.scan.key if isinstance(self.scan, Stack) else None

    @property
    def labels(self) -> TrialLabels:
        """The subject, visit and site. Those of the entry override those in the scan's files."""
        return self.scan.labels if self.scan else self.entry.labels

    @property
    def subject(self) -> str | None:
        """The subject in `labels`."""
        return self.labels.subject

    @property
    def visit(self) -> str | None:
        """The visit in `labels`."""
        return self.labels.visit

    @property
    def site(self) -> str | None:
        """The site in `labels`."""
        return self.labels.site

    @property
    def person_key(self) -> str:
        """What keeps one person's scans in one fold: the subject, the study key or the path."""
        if self.subject:
            return normalize_label(self.subject)
        return self.scan.study_key if isinstance(self.scan, Stack) else self.path

    @property
    def body(self) -> Body:
        """The height and weight in the entry, or else in ACDC's Info.cfg."""
        body = Body(height_cm=self.entry.height_cm, weight_kg=self.entry.weight_kg)
        return body.fill_missing(self.scan.body) if isinstance(self.scan, NiftiScan) else body

    @property
    def cache_key(self) -> str:
        """A cache key that changes with the scan's files and labels, and with the entry."""
        scan, provenance = self.scan, self.provenance
        identity = provenance.digest if provenance else scan and scan.model_dump_json()
        stamps = stat_files(map(str, self.list_stored_files()))
        return compute_digest(identity, self.body, self.entry.group, self.labels, stamps)

    def list_stored_files(self) -> Iterable[str | Path]:
        """Return the files on disk that the scan is read from; of a member, its archive."""
        if self.provenance:
            return self.provenance.stored_paths
        if isinstance(self.scan, NiftiScan):
            return *self.scan.paths, *list_sidecar_paths(Path(self.scan.path))
        return self.scan.paths if self.scan else sorted(self.entry.path.iterdir())


def build_source(entry: ManifestEntry, scan: Scan, workspace: Workspace) -> ScanSource:
    """Return the source of `scan`, whose files may have been extracted into `workspace`."""
    serialize_scan = partial(scan.model_dump_json, exclude={"labels"})
    provenance = workspace.find_provenance(get_scan_paths(scan), serialize_scan)
    source = ScanSource(entry=entry, scan=scan, provenance=provenance)
    return apply_labels(source, entry.labels.fill_missing(scan.labels))


def find_entry_scans(
    entry: ManifestEntry,
    route: Route | None,
    executor: Executor,
    workspace: Workspace | None = None,
    on_housekeeping: Callable[[], object] = lambda: None,
) -> Iterator[ScanSource]:
    """Return the scans at `entry.path`, as `find_scans` does. A missing path is unreadable."""
    workspace = workspace or get_process_workspace()
    scans: Iterable[Scan]
    if os.path.lexists(entry.path):
        scans = find_scans([entry.path], executor, route, workspace, on_housekeeping)
    else:
        scans = [build_missing_stack(entry.path)]
    return (build_source(entry, scan, workspace) for scan in scans)


def deduplicate_sources(sources: Iterable[ScanSource]) -> Iterator[ScanSource]:
    """Yield each scan in `sources` once, with the labels of all its listings in one spelling.

    A scan that is listed with conflicting labels, such as two subjects, is yielded for each.
    """
    for source, labels, is_relisted in merge_listings(sources):
        yield apply_labels(mark_relisted(source) if is_relisted else source, labels)


def apply_labels(source: ScanSource, labels: TrialLabels) -> ScanSource:
    """Return `source` with `labels` in its scan, which carries them to the worker."""
    scan = source.scan and source.scan.model_copy(update={"labels": labels})
    return replace(source, scan=scan)


def mark_relisted(source: ScanSource) -> ScanSource:
    """Give `source` its own report id and study key."""
    if (scan := source.scan) is None:
        return replace(source, is_relisted=True)
    stored_paths = tuple(map(str, source.list_stored_files()))
    original = source.provenance or Provenance(scan.fingerprint, get_scan_paths(scan), stored_paths)
    provenance = original._replace(digest=compute_digest(original.digest, source.labels))
    if isinstance(scan, Stack):
        scan = scan.model_copy(update={"study_key": compute_digest(scan.study_key, source.labels)})
    return replace(source, scan=scan, provenance=provenance, is_relisted=True)
