"""Reads a cohort's manifest: a CSV table of paths, or a directory."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from scanwarden.errors import InputError
from scanwarden.imaging.body import Body
from scanwarden.inputs.label_columns import locate_label_columns, parse_label_cell
from scanwarden.schemas.trial_labels import LABEL_FIELDS, LabelSpellings, TrialLabels, clean_label
from scanwarden.utils.number_parsing import is_missing, parse_number_candidates
from scanwarden.utils.tables import has_summary_label, normalize_heading, open_table

_CATEGORY_COLUMNS = ("rating", "group", "vendor")
_NUMBER_COLUMNS = ("height_cm", "weight_kg", "field_t")
_ALIASES = {
    **dict.fromkeys(("height", "height_in_cm", "body_height", "patient_height"), "height_cm"),
    **dict.fromkeys(("weight", "weight_in_kg", "body_weight", "patient_weight"), "weight_kg"),
}
_OTHER_UNIT = re.compile(r"height_(in_)?(m|mm|in|inch|inches|ft)|weight_(in_)?(g|lb|lbs|pounds|st)")


@dataclass(frozen=True, kw_only=True)
class ManifestEntry:
    """One manifest row: a file or directory, with its optional metadata."""

    path: Path
    subject: str | None = None
    visit: str | None = None
    site: str | None = None
    mask: Path | None = None
    rating: str | None = None
    group: str | None = None
    height_cm: float | None = None
    weight_kg: float | None = None
    vendor: str | None = None
    field_t: float | None = None

    @property
    def labels(self) -> TrialLabels:
        """The subject, visit and site."""
        return TrialLabels(subject=self.subject, visit=self.visit, site=self.site)


def read_manifest(path: Path) -> list[ManifestEntry]:
    """Return the entries at `path`. Paths are relative to the table; at least one must exist."""
    if path.is_dir():
        return [ManifestEntry(path=path)]
    with open_table(path, "path") as table:
        indices = _locate_columns(path, table.columns)
        rows = {
            line: {name: cells[index] for name, index in indices.items()}
            for line, cells in table.rows
            if not _is_summary_row(path, cells, indices["path"])
        }
    spellings = LabelSpellings()
    entries = [
        _parse_entry(path, row, spellings, f"{path}, line {line}") for line, row in rows.items()
    ]
    if entries and not any(os.path.lexists(entry.path) for entry in entries):
        line, row = next(iter(rows.items()))
        raise InputError(
            f"{path}, line {line}: there is no file or directory '{row['path']}', and no other "
            "listed path exists. Paths are relative to the table's directory."
        )
    return entries


def _locate_columns(path: Path, headings: list[str]) -> dict[str, int]:
    indices: dict[str, int] = {}
    for index, heading in enumerate(headings):
        key = normalize_heading(heading)
        name = _ALIASES.get(key, key)
        if name in ("path", "mask", *LABEL_FIELDS, *_CATEGORY_COLUMNS, *_NUMBER_COLUMNS):
            if indices.setdefault(name, index) != index:
                raise InputError(f"{path} has more than one column named '{name}'.")
        elif _OTHER_UNIT.fullmatch(key):
            raise InputError(f"{path}: the column '{heading}' must be height_cm or weight_kg.")
    return indices | locate_label_columns(headings)


def _is_summary_row(table: Path, cells: list[str], path_index: int) -> bool:
    """A row with the path of a scan is never a summary row, even if its subject is "total"."""
    cell = cells[path_index]
    names_scan = cell and (
        _resolve_path(table, cell).exists()
        or not (has_summary_label([cell]) or parse_number_candidates(cell))
    )
    return has_summary_label(cells) and not names_scan


def _parse_entry(
    table: Path, row: dict[str, str], spellings: LabelSpellings, location: str
) -> ManifestEntry:
    if not row["path"]:
        raise InputError(f"{location}: it has no path.")
    numbers = (parse_number(row.get(name, ""), f"{location}: {name}") for name in _NUMBER_COLUMNS)
    height, weight, field = numbers
    if reason := Body(height_cm=height, weight_kg=weight).describe_implausibility():
        raise InputError(f"{location}: {reason}.")
    return ManifestEntry(
        path=_resolve_path(table, row["path"]),
        mask=_resolve_path(table, row["mask"]) if row.get("mask") else None,
        height_cm=height,
        weight_kg=weight,
        field_t=field,
        **spellings.unify_labels({k: parse_label_cell(row.get(k, "")) for k in LABEL_FIELDS}),
        **{name: parse_label(row.get(name, "")) for name in _CATEGORY_COLUMNS},
    )


def parse_number(text: str, field_name: str) -> float | None:
    """Parse `text` with a decimal point or comma and no thousands. Errors name `field_name`."""
    if is_missing(text):
        return None
    if not (values := parse_number_candidates(text).values()):
        raise InputError(f"{field_name} is not a plain number")
    return min(values, key=abs)


def _resolve_path(table: Path, cell: str) -> Path:
    return table.parent / Path(cell.replace("\\", "/")).expanduser()


def parse_label(cell: str) -> str | None:
    """Normalize case, spacing and Unicode form, so that spellings of one label compare equal."""
    return clean_label(cell.casefold())
