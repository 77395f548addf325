"""Merges the listings of one scan, by several paths or manifest rows."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Protocol

from scanwarden.inputs.manifest import ManifestEntry
from scanwarden.schemas.records import compute_digest
from scanwarden.schemas.trial_labels import LabelSpellings, TrialLabels
from scanwarden.utils.sequences import DiskBackedList


class Listing(Protocol):
    """A scan as one manifest entry lists it."""

    @property
    def entry(self) -> ManifestEntry:
        """The entry."""

    @property
    def path(self) -> str:
        """The path of the scan's first file."""

    @property
    def stack_key(self) -> str | None:
        """What distinguishes stacks with the same `path`."""

    @property
    def labels(self) -> TrialLabels:
        """Those of the entry, completed from the scan's files."""


def merge_listings[T: Listing](listings: Iterable[T]) -> Iterator[tuple[T, TrialLabels, bool]]:
    """Yield the first listing of each scan, with the labels of all its listings in one spelling.

    A further listing with conflicting labels is yielded too, with True as the last value.
    """
    spellings, kept = LabelSpellings(), DiskBackedList[tuple[T, bool]]()
    listed_labels: list[TrialLabels] = []
    indices_by_scan: defaultdict[str, list[int]] = defaultdict(list)
    for listing in listings:
        indices = indices_by_scan[compute_digest(os.path.realpath(listing.path), listing.stack_key)]
        labels = TrialLabels(**spellings.unify_labels(dict(listing.entry.labels)))
        for index in indices:
            if not labels.conflicts_with(listed_labels[index]):
                listed_labels[index] = listed_labels[index].fill_missing(labels)
                break
        else:
            kept.append((listing, bool(indices)))
            indices.append(len(listed_labels))
            listed_labels.append(labels)
    for (listing, is_relisted), listed in zip(kept, listed_labels, strict=True):
        unified = spellings.unify_labels(dict(listed.fill_missing(listing.labels)))
        yield listing, TrialLabels(**unified), is_relisted
