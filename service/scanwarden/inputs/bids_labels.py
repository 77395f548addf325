"""Finds the subject, visit and site of a file in a BIDS dataset."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from scanwarden.errors import InputError
from scanwarden.inputs.label_columns import locate_label_columns, parse_label_cell
from scanwarden.schemas.records import compute_digest
from scanwarden.schemas.trial_labels import NO_LABELS, TrialLabels, normalize_label
from scanwarden.utils.tables import open_table

# From a DICOM file in sourcedata/sub-01/ses-1/study/series to the root of its dataset.
_MAX_DEPTH = 7
# By normalized (subject, visit); either is None if the table has no such column.
type _Sites = dict[tuple[str | None, str | None], str]


def read_bids_labels(path: Path, display_path: str) -> TrialLabels:
    """Return the labels of the file at `path`, from its name or its directories' names.

    For a member of an archive, `display_path` starts with the archive, whose own name and
    directories then count too.
    """
    subject, visit, sites = _find_labels(path, display_path)
    if subject is None:
        return NO_LABELS
    return TrialLabels(subject=subject, visit=visit, site=next((site for _, site in sites), None))


def compute_bids_digest(display_path: str) -> str:
    """Return a digest of what `read_bids_labels` finds for `display_path`, outside any archive."""
    subject, visit, sites = _find_labels(Path(display_path), display_path)
    return compute_digest(subject, visit, list(sites))


def _find_labels(
    path: Path, display_path: str
) -> tuple[str | None, str | None, Iterable[tuple[str, str]]]:
    """Return the subject, the visit, and each table name with a site that it gives."""
    # Symbolic links are not resolved: git-annex keeps their targets outside the dataset.
    paths = [Path(os.path.abspath(item)) for item in dict.fromkeys((str(path), display_path))]  # noqa: PTH100
    names = paths[-1].parts[: -_MAX_DEPTH - 1 : -1]
    if (subject := _find_entity(names, "sub")) is None:
        return None, None, ()
    visit = _find_entity(names, "ses")
    directories = [parent for item in paths for parent in item.parents[:_MAX_DEPTH]]
    return subject, visit, _find_sites(directories, subject, visit)


def _find_entity(names: Sequence[str], key: str) -> str | None:
    """`names` are those of the file and then of its directories, the nearest first."""
    for depth, name in enumerate(names):
        match = re.search(rf"(?:^|_){key}-([^_.]+)", name)
        # A directory such as "sub-folder" names no subject.
        if match and (depth == 0 or key == "ses" or re.search(r"\d", match[1])):
            return match[1]
    return None


def _find_sites(
    directories: Sequence[Path], subject: str, visit: str | None
) -> Iterator[tuple[str, str]]:
    """The site of a session precedes that of its participant."""
    subject_key, visit_key = normalize_label(subject), visit and normalize_label(visit)
    keys = [(subject_key, visit_key), (None, visit_key), (subject_key, None)]
    for name, key_column in (
        (f"sub-{subject}_sessions.tsv", "session_id"),
        ("sessions.tsv", "session_id"),
        ("participants.tsv", "participant_id"),
    ):
        for directory in directories:
            with suppress(OSError):
                status = (path := directory / name).stat()
                sites = _read_sites(path, key_column, (status.st_size, status.st_ctime_ns))
                yield from ((name, sites[key]) for key in keys if key in sites)
                break  # a more distant table belongs to another dataset


@lru_cache(maxsize=16)
def _read_sites(path: Path, key_column: str, stamp: tuple[int, int]) -> _Sites:
    """`stamp` invalidates the cache. A table that cannot be read gives no site."""
    sites: _Sites = {}
    if path.is_file():
        with suppress(InputError), open_table(path, key_column) as table:
            indices = locate_label_columns(table.columns)
            for _, cells in table.rows:
                row = {name: parse_label_cell(cells[index]) for name, index in indices.items()}
                subject, visit = (
                    normalize_label(row[name] or "") if name in row else None
                    for name in ("subject", "visit")
                )
                if site := row.get("site"):
                    sites.setdefault((subject, visit), site)
    return sites
