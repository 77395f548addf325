"""Lists the scans of a run, from the cache where their files are unchanged."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import nullcontext
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from scanwarden.errors import InputError
from scanwarden.imaging.stack import Stack
from scanwarden.inputs.bids_labels import compute_bids_digest
from scanwarden.inputs.discovery_cache import DiscoveryCache, hash_text
from scanwarden.inputs.entries import FileEntry, FileKind
from scanwarden.inputs.file_groups import FileGroup
from scanwarden.inputs.group_scans import build_scans
from scanwarden.inputs.grouping import FileGrouper
from scanwarden.inputs.listings import merge_listings
from scanwarden.inputs.manifest import ManifestEntry, read_manifest
from scanwarden.inputs.sources import ScanSource, apply_labels, build_source, mark_relisted
from scanwarden.inputs.unread import build_missing_stack, build_unread_stacks
from scanwarden.inputs.workspace import Workspace
from scanwarden.pipeline.reporting import compute_report_id
from scanwarden.schemas.report import Route
from scanwarden.schemas.trial_labels import TrialLabels
from scanwarden.utils.sequences import DiskBackedList

_TABLE_SUFFIXES = (".csv", ".tsv")
_NO_ENTRY = ManifestEntry(path=Path())


class ScanSummary(NamedTuple):
    """What a run needs of a scan whose report is cached."""

    entry: ManifestEntry
    labels: TrialLabels
    path: str
    stack_key: str | None
    study_key: str
    report_id: str
    cache_key: str  # that of its source, before `labels` were merged


class ScanIndex:
    """Finds scans as summaries, and reads the files of a cached one only to load its source."""

    def __init__(
        self,
        executor: Executor,
        workspace: Workspace,
        route: Route | None,
        output_directory: Path | None = None,
    ) -> None:
        """The cache is in `output_directory`, if there is one."""
        cache = DiscoveryCache(output_directory) if output_directory else None
        self._workspace, self._route, self._cache = workspace, route, cache
        self._grouper = FileGrouper(executor, workspace, cache)
        self._sources: DiskBackedList[ScanSource] = DiskBackedList()
        # By report id and cache key: the index in `_sources`, or the group that is not yet read.
        self._locations: dict[tuple[str, str], int | FileGroup] = {}

    def find_scans(
        self, paths: Sequence[Path], on_housekeeping: Callable[[], object]
    ) -> Sequence[ScanSummary]:
        """Return the scans under `paths`, which may be manifests. Raises `InputError` if none."""
        tables = [x for x in paths if x.suffix.lower() in _TABLE_SUFFIXES and x.is_file()]
        entries = [entry for table in tables for entry in read_manifest(table)]
        listings = chain(
            chain.from_iterable(self._find_entry(entry, on_housekeeping) for entry in entries),
            self._find_paths([x for x in paths if x not in tables], _NO_ENTRY, on_housekeeping),
        )
        summaries = []
        with self._cache or nullcontext():
            for listed, labels, is_relisted in merge_listings(listings):
                source = mark_relisted(self.load_source(listed)) if is_relisted else None
                summary = self._add_source(source) if source else listed
                summaries.append(summary._replace(labels=labels))
        if not summaries:
            raise InputError(f"There is no DICOM or NIfTI scan in {', '.join(map(str, paths))}.")
        return summaries

    def read_files(self, summary: ScanSummary) -> None:
        """Read the headers that `load_source` needs for `summary`, unless they have been read."""
        if isinstance(group := self._locations[summary.report_id, summary.cache_key], FileGroup):
            self._read_group(group, summary.entry)

    def load_source(self, summary: ScanSummary) -> ScanSource:
        """Return the source of `summary`. Raises `InputError` if its files have changed."""
        self.read_files(summary)
        if not isinstance(index := self._locations[summary.report_id, summary.cache_key], int):
            self._grouper.reject_change(summary.path)
        return apply_labels(self._sources[index], summary.labels)

    def _find_entry(
        self, entry: ManifestEntry, on_housekeeping: Callable[[], object]
    ) -> Iterable[ScanSummary]:
        if not os.path.lexists(entry.path):
            stack = build_missing_stack(entry.path)
        elif first := next(
            summaries := self._find_paths([entry.path], entry, on_housekeeping), None
        ):
            return chain([first], summaries)
        else:
            cause = "the manifest lists it, but it holds no scan"
            unread = FileEntry(entry.path, FileKind.UNRECOGNIZED, cause)
            (stack,) = build_unread_stacks([unread], self._workspace)
        return [self._add_source(build_source(entry, stack, self._workspace))]

    def _find_paths(
        self, paths: Sequence[Path], entry: ManifestEntry, on_housekeeping: Callable[[], object]
    ) -> Iterator[ScanSummary]:
        for group in self._grouper.group_files(paths, on_housekeeping):
            if (found := self._load_group(group, entry)) is None:
                found = self._read_group(group, entry)
                self._save_group(group, entry, *found)
            summaries, housekeeping_count = found
            for _ in range(housekeeping_count):
                on_housekeeping()
            yield from summaries

    def _read_group(self, group: FileGroup, entry: ManifestEntry) -> tuple[list[ScanSummary], int]:
        """Return the scans of `group`, and the number of its files that are in none."""
        members, unused = self._grouper.load_members(group), list[None]()
        scans = build_scans(
            group.key[0], members, self._route, self._workspace, lambda: unused.append(None)
        )
        summaries = [self._add_source(build_source(entry, x, self._workspace)) for x in scans]
        return summaries, len(unused)

    def _add_source(self, source: ScanSource) -> ScanSummary:
        scan, provenance = source.scan, source.provenance
        assert scan is not None
        summary = ScanSummary(
            entry=source.entry,
            labels=source.labels,
            path=source.path,
            stack_key=source.stack_key,
            study_key=scan.study_key if isinstance(scan, Stack) else "",
            report_id=provenance.digest if provenance else compute_report_id(scan, None),
            cache_key=source.cache_key,
        )
        self._locations[summary.report_id, summary.cache_key] = len(self._sources)
        self._sources.append(source)
        return summary

    def _identify_group(self, group: FileGroup, entry: ManifestEntry) -> tuple[str, str]:
        """Return the scope of `group` in the cache, and its stamp."""
        return ascii((group.key, entry)), ascii((group.stamp, group.damage, self._route))

    def _save_group(
        self, group: FileGroup, entry: ManifestEntry, summaries: list[ScanSummary], count: int
    ) -> None:
        if self._cache and group.stamp:
            rows = [(compute_bids_digest(x.path), dict(x.labels), *x[2:]) for x in summaries]
            scope, stamp = self._identify_group(group, entry)
            self._cache.save_value(scope, "", stamp, json.dumps([rows, count]))

    def _load_group(
        self, group: FileGroup, entry: ManifestEntry
    ) -> tuple[list[ScanSummary], int] | None:
        scope, stamp = self._identify_group(group, entry)
        values = self._cache.load_values(scope) if self._cache and group.stamp else {}
        if (text := values.get(hash_text(stamp))) is None:
            return None
        (rows, count), summaries = json.loads(text), []
        for bids_digest, labels, *fields in rows:
            summaries.append(summary := ScanSummary(entry, TrialLabels(**labels), *fields))
            if bids_digest != compute_bids_digest(summary.path):
                return None
            self._locations.setdefault((summary.report_id, summary.cache_key), group)
        return summaries, count
