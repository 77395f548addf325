"""Reads and writes CSV tables, tolerating the layouts that spreadsheets export."""

import codecs
import csv
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from io import StringIO
from itertools import chain, islice, takewhile
from pathlib import Path
from typing import NamedTuple, TextIO

from scanwarden.errors import InputError
from scanwarden.utils.number_parsing import parse_number_candidates
from scanwarden.utils.text_files import open_text

MAX_TABLE_BYTES, MAX_ROWS, MAX_COLUMNS = 100 << 20, 100_000, 500
# The comma is last, since it may also be the decimal mark.
_SEPARATORS = "\t;|,"
_LINES_FOR_LAYOUT = 60
_MAX_LINE_CHARACTERS = 1 << 18
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
# The first cell of a summary row that a spreadsheet may have added.
_SUMMARY_LABEL = re.compile("totals?|grand_total|sum|mean|average|median|sd|count")


class Row(NamedTuple):
    """The cells of one table row, with its line number."""

    line: int  # counted from 1
    cells: list[str]  # one for each column


class Table(NamedTuple):
    """The column headings and the rows of an open table."""

    columns: list[str]
    rows: Iterator[Row]  # read from the file lazily


@contextmanager
def open_table(path: Path, key_column: str | None = None) -> Iterator[Table]:
    """Yield the table in `path`, without any title, empty rows and repeated headers.

    The header is the first row that has `key_column`. Without one, it is the fullest row above
    the numbers.
    """
    try:
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_TABLE_BYTES >> 20} MB.")
        with open_text(path) as file:
            lines = _read_lines(path, file)
            head = list(islice(lines, _LINES_FOR_LAYOUT))
            splits = {separator: list(_split_rows(head, separator)) for separator in _SEPARATORS}
            separator, header = (
                _find_named_header(path, splits, key_column)
                if key_column
                else _find_header_above_numbers(path, splits)
            )
            if len(header.cells) > MAX_COLUMNS:
                raise InputError(f"{path} is past the limit of {MAX_COLUMNS} columns.")
            rows = _split_rows(chain(head, lines), separator)
            yield Table(header.cells, _read_body(path, rows, header, separator))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except (UnicodeError, csv.Error) as error:
        raise InputError(f"{path} is not a text table ({error}). Save it as CSV UTF-8.") from None


def has_summary_label(cells: Sequence[str]) -> bool:
    """Return whether the first non-empty cell is a label such as "total" or "mean"."""
    return bool(_SUMMARY_LABEL.fullmatch(normalize_heading(next(filter(None, cells), ""))))


def _read_lines(path: Path, file: TextIO) -> Iterator[str]:
    while line := file.readline(_MAX_LINE_CHARACTERS):
        if len(line) == _MAX_LINE_CHARACTERS:
            raise InputError(f"{path} has a line past the limit of {len(line):,} characters.")
        yield line


def _split_rows(lines: Iterable[str], separator: str) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    for cells in reader:
        yield Row(reader.line_num, [cell.strip() for cell in cells])


def _read_body(path: Path, rows: Iterable[Row], header: Row, separator: str) -> Iterator[Row]:
    width = len(header.cells)
    body = (row for row in rows if row.line > header.line)
    filled = (row for row in body if any(row.cells) and row.cells != header.cells)
    for count, (line, cells) in enumerate(filled, 1):
        if count > MAX_ROWS:
            raise InputError(f"{path} is past the limit of {MAX_ROWS:,} rows.")
        if any(cells[width:]):
            raise InputError(
                f"{path}, line {line}: more cells than columns. Quote a cell with '{separator}'."
            )
        yield Row(line, (cells + [""] * width)[:width])


def _find_named_header(path: Path, splits: dict[str, list[Row]], name: str) -> tuple[str, Row]:
    candidates = [
        (separator, row)
        for separator, rows in splits.items()
        for row in rows
        if name in map(normalize_heading, row.cells)
    ]
    if not candidates:
        raise InputError(f"{path} has no column named '{name}'.")
    # A header of one cell shows no separator, and is taken to have commas.
    return min(candidates, key=lambda c: (c[1].line, len(c[1].cells) == 1 and c[0] != ","))


def _find_header_above_numbers(path: Path, splits: dict[str, list[Row]]) -> tuple[str, Row]:
    """Choose the separator that yields the most numbers."""
    separator = max(
        splits,
        key=lambda s: (sum(map(_count_numbers, splits[s])), sum(map(_count_filled, splits[s]))),
    )
    rows = splits[separator]
    max_filled = max(map(_count_filled, rows), default=0)
    max_numbers = max(map(_count_numbers, rows), default=0)

    def is_above_data(row: Row) -> bool:
        return 2 * _count_numbers(row) <= max_numbers or _count_filled(row) < 0.75 * max_filled

    above = list(takewhile(is_above_data, rows))
    if not max_filled:
        raise InputError(f"{path} is not a table of IDs and numbers, with a header.")
    if 2 * max(map(_count_filled, above), default=0) < max_filled:
        raise InputError(f"{path} has no header above its first numbers.")
    return separator, max(above, key=_count_filled)


def _count_filled(row: Row) -> int:
    """Skip the first column, which may have no heading."""
    return sum(map(bool, row.cells[1:]))


def _count_numbers(row: Row) -> int:
    return sum(bool(parse_number_candidates(cell)) for cell in row.cells[1:MAX_COLUMNS])


def normalize_heading(heading: str) -> str:
    """Return `heading` in snake case, so that its different spellings compare equal."""
    return re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", heading).casefold()).strip("_")


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    """Write `rows` to `path` as CSV with the header `columns`."""
    with path.open("wb") as file:
        file.writelines(encode_table(columns, rows))


def encode_table(columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> Iterator[bytes]:
    """Yield the UTF-8 CSV lines of the header `columns` and of `rows`."""
    yield codecs.BOM_UTF8  # so that Excel reads UTF-8
    for cells in chain([columns], ([row.get(column) for column in columns] for row in rows)):
        csv.writer(line := StringIO()).writerow(map(escape_formula, cells))
        yield line.getvalue().encode(errors="backslashreplace")


def escape_formula(cell: object) -> object:
    """Prevent a spreadsheet from evaluating `cell`, such as a series description, as a formula."""
    is_formula = isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_STARTS)
    return f"'{cell}" if is_formula else cell
