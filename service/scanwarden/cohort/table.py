"""Reads a table of features: a row for each subject, with its ID in the first column."""

import re
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import batched, takewhile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.dtypes import StringDType
from numpy.typing import NDArray

from scanwarden.errors import InputError
from scanwarden.pipeline.registry import CATALOG
from scanwarden.schemas.trial_labels import LABEL_FIELDS
from scanwarden.utils.arrays import Floats
from scanwarden.utils.number_parsing import infer_decimal_marks, is_missing, parse_number_candidates
from scanwarden.utils.tables import has_summary_label, normalize_heading, open_table

_ROWS_PER_CHUNK = 1000
_UNNAMED = re.compile(r"|unnamed_0|x|index")
_ID_HEADING = re.compile(r"(.*_)?(e?id|(subject|patient|participant|case|scan)(_?id)?)")
_FRACTION = re.compile(r"-?\d+[.,]\d*[1-9]\d*")
_MAX_MAGNITUDE = 1e100
_SUMMARY_COLUMNS = {"route", "verdict", "reason"}
# These are text even if their cells look like numbers.
_SUMMARY_TEXT_COLUMNS = {"path", "description", "scanner", "decision_comment", "reviewer"}


@dataclass(frozen=True, kw_only=True)
class FeatureTable:
    """The row ids, numeric columns and text columns of a table."""

    ids: list[str]
    numbers: dict[str, Floats]  # NaN for a missing cell
    texts: dict[str, list[str]]
    summary_rows: Sequence[str] = ()  # the ids of the excluded rows of totals

    @property
    def is_summary(self) -> bool:
        """Whether this is a summary.csv written by `screen`."""
        return self.texts.keys() >= _SUMMARY_COLUMNS

    @property
    def label_columns(self) -> dict[str, list[str]]:
        """Those of the columns `subject`, `visit` and `site` that have a value."""
        return {name: self.texts[name] for name in LABEL_FIELDS if any(self.texts.get(name, ()))}

    def select_rows(self, rows: Sequence[int]) -> FeatureTable:
        """Return a table with only the row indices in `rows`."""
        return FeatureTable(
            ids=[self.ids[row] for row in rows],
            numbers={name: values[list(rows)] for name, values in self.numbers.items()},
            texts={name: [cells[row] for row in rows] for name, cells in self.texts.items()},
        )


def read_features(path: Path) -> FeatureTable:
    """Read the table at `path`. To save memory, cells become objects one column at a time."""
    with open_table(path) as table:
        lines: list[int] = []
        chunks: list[NDArray[Any]] = []
        for rows in batched(table.rows, _ROWS_PER_CHUNK, strict=False):
            lines += [row.line for row in rows]
            chunks.append(np.array([row.cells for row in rows], StringDType()))

    def get_cells(index: int) -> list[str]:
        return [cell for chunk in chunks for cell in chunk[:, index].tolist()]

    headings = table.columns
    used = [index for index, heading in enumerate(headings) if heading or any(get_cells(index))]
    first, *others = _drop_index_column(used, headings, get_cells)
    names = {
        index: _normalize_heading(headings[index]) or f"column {index + 1}" for index in others
    }
    for key, count in Counter(map(normalize_heading, names.values())).items():
        if count > 1:
            raise InputError(f"{path} has more than one column named '{key}'.")
    ids = _validate_ids(path, headings[first], lines, get_cells(first))

    numbers, texts, ambiguous = {}, {}, {}
    marks: set[str] = set()
    is_summary = set(names.values()) >= _SUMMARY_COLUMNS
    text_names = {*LABEL_FIELDS, *(_SUMMARY_TEXT_COLUMNS if is_summary else ())}
    for index, name in names.items():
        cells = get_cells(index)
        if name in text_names or not _is_numeric(cells, parsed := _parse_cells(cells)):
            texts[name] = list(map(sys.intern, cells))
        elif column_marks := infer_decimal_marks(parsed.values()):
            numbers[name] = _build_numeric_column(path, name, lines, cells, parsed, column_marks)
            marks |= column_marks
        else:
            ambiguous[name] = index
    for name, index in ambiguous.items():
        cells = get_cells(index)
        numbers[name] = _build_numeric_column(path, name, lines, cells, _parse_cells(cells), marks)
    numbers = {name: numbers[name] for name in names.values() if name in numbers}
    return _drop_summary_rows(FeatureTable(ids=ids, numbers=numbers, texts=texts))


def _drop_index_column(
    indices: list[int], headings: Sequence[str], get_cells: Callable[[int], list[str]]
) -> list[int]:
    """pandas and R write row numbers before the IDs, with no heading."""
    first, *others = indices
    is_unnamed = _UNNAMED.fullmatch(normalize_heading(headings[first]))
    if is_unnamed and others and _ID_HEADING.fullmatch(normalize_heading(headings[others[0]])):
        return others if all(map(str.isdecimal, get_cells(first))) else indices
    return indices


def _drop_summary_rows(table: FeatureTable) -> FeatureTable:
    """Drop the last rows that are labeled as totals and hold a statistic of the rows above."""
    labeled = list(takewhile(lambda name: has_summary_label([name]), reversed(table.ids)))
    for start in range(max(len(table.ids) - len(labeled), 1), len(table.ids)):
        if all(_is_statistic(table, row, start) for row in range(start, len(table.ids))):
            return replace(table.select_rows(range(start)), summary_rows=table.ids[start:])
    return table


def _is_statistic(table: FeatureTable, row: int, body_length: int) -> bool:
    matches = []
    for values in table.numbers.values():
        body = values[:body_length][np.isfinite(values[:body_length])]
        if np.isfinite(values[row]) and body.size:
            deviation = body.std(ddof=1) if body.size > 1 else 0
            statistics = body.sum(), body.mean(), np.median(body), body.std(), deviation, body.size
            decimals = len(f"{values[row]:.6f}".rstrip("0").partition(".")[2])
            matches.append(np.isclose(statistics, values[row], 1e-3, 0.51 * 10.0**-decimals).any())
    return all(matches)


def _normalize_heading(heading: str) -> str:
    """Return the measurement name that `heading` spells, ignoring any unit, or else `heading`."""
    key = normalize_heading(re.sub(r"[(\[].*[)\]]$", "", heading))
    return key if key in CATALOG.measurements else " ".join(heading.split())


def _validate_ids(
    path: Path, heading: str, lines: Sequence[int], cells: Sequence[str]
) -> list[str]:
    is_fractional = (_FRACTION.fullmatch(cell) is not None for cell in cells)
    is_named = _ID_HEADING.fullmatch(normalize_heading(heading))
    if _normalize_heading(heading) in CATALOG.measurements or (
        not is_named and 2 * sum(is_fractional) > len(cells)
    ):
        raise InputError(
            f"{path}: its first column, '{heading}', holds measurements. Put a column of IDs first."
        )
    lines_by_id: dict[str, int] = {}
    for line, name in zip(lines, cells, strict=True):
        if not name:
            raise InputError(f"{path}, line {line}: its first column has no ID.")
        if lines_by_id.setdefault(name, line) != line:
            raise InputError(
                f"{path}: the ID '{name}' is a duplicate, on lines {lines_by_id[name]} and {line}. "
                "The first column must name each subject once."
            )
    return list(lines_by_id)


def _parse_cells(cells: Sequence[str]) -> dict[str, dict[str, float]]:
    return {cell: parse_number_candidates(cell) for cell in set(cells) if not is_missing(cell)}


def _is_numeric(cells: Sequence[str], parsed: dict[str, dict[str, float]]) -> bool:
    is_number = [bool(parsed[cell]) for cell in cells if cell in parsed]
    return 2 * sum(is_number) > len(is_number)


def _build_numeric_column(
    path: Path,
    name: str,
    lines: Sequence[int],
    cells: Sequence[str],
    parsed: dict[str, dict[str, float]],
    marks: set[str],
) -> Floats:
    numbers = np.full(len(cells), np.nan)
    for i, cell in enumerate(cells):
        if cell in parsed:
            value = _resolve_number(parsed[cell], marks, has_comma="," in cell)
            if isinstance(value, str):
                raise InputError(f"{path}, line {lines[i]}: '{cell}' in {name} {value}.")
            numbers[i] = value
    return numbers


def _resolve_number(by_mark: dict[str, float], marks: set[str], *, has_comma: bool) -> float | str:
    """Return the cell's number, or an error message."""
    values = set(by_mark.values())
    if len(values) > 1:
        values = {by_mark[mark] for mark in marks or ("." if not has_comma else ".,")}
    if not values:
        return "is not a number. Correct it, or leave the cell empty"
    if len(values) > 1:
        return "may have a decimal mark or a thousands separator. Save it without the latter"
    value = values.pop()
    return value if abs(value) < _MAX_MAGNITUDE else "is too large"
