"""Reads the .bval and .bvec tables of a volume file."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from scanwarden.errors import InputError
from scanwarden.imaging.bids import list_sidecar_paths
from scanwarden.imaging.diffusion import MAX_B_VALUE, create_encoding
from scanwarden.imaging.diffusion_scheme import Scheme, build_scheme
from scanwarden.utils.arrays import Floats
from scanwarden.utils.number_parsing import infer_decimal_marks, parse_number_candidates
from scanwarden.utils.text_files import open_text

MAX_TABLE_BYTES = 1 << 20
_SEPARATORS = re.compile(r"[\s;|\"]+")


class DiffusionTables(NamedTuple):
    """The scheme of a volume file, and a sentence for each reason not to trust its tables."""

    scheme: Scheme | None
    problems: list[str]


def find_table_paths(path: Path) -> dict[str, Path]:
    """Return the tables that apply to the volume file at `path`, by ".bval" and ".bvec"."""
    return {p.suffix: p for p in list_sidecar_paths(path) if p.suffix in (".bval", ".bvec")}


def read_diffusion_tables(path: Path, volume_count: int) -> DiffusionTables:
    """Return the scheme of the file at `path`. Without a valid .bvec, it has no directions."""
    tables, problems = {}, []
    for extension, table_path in find_table_paths(path).items():
        try:
            tables[extension] = _SHAPERS[extension](_read_numbers(table_path))
        except InputError as error:
            problems.append(f"Its {extension} file was ignored: {error}.")
    b_values, vectors = tables.get(".bval"), tables.get(".bvec")
    counts = {"b-values": b_values, "directions": vectors}
    if any(table is not None and len(table) != volume_count for table in counts.values()):
        listed = " and ".join(f"{len(t)} {name}" for name, t in counts.items() if t is not None)
        problems.append(f"Its tables have {listed}, and the file has {volume_count} volumes.")
    if b_values is None or len(b_values) != volume_count:
        return DiffusionTables(None, problems)
    if vectors is None or len(vectors) != volume_count:
        vectors = np.zeros((volume_count, 3))
    encodings = map(create_encoding, b_values.tolist(), vectors.tolist(), strict=True)
    return DiffusionTables(build_scheme(encodings), problems)


def _read_numbers(path: Path) -> Floats:
    """Return the table (row, column) at `path`. Raises `InputError`."""
    try:
        if not path.is_file() or path.stat().st_size > MAX_TABLE_BYTES:
            raise InputError(f"it is not a regular file of up to {MAX_TABLE_BYTES >> 20} MB")
        with open_text(path) as file:
            lines = [line.partition("#")[0] for line in file]
    except (OSError, UnicodeError) as error:
        raise InputError(f"it cannot be read as text ({type(error).__name__})") from None
    rows = [cells for line in lines if (cells := _split_cells(line))]
    if not rows or len({len(row) for row in rows}) > 1:
        raise InputError("its rows differ in length" if rows else "it is empty")
    # Some converters write NaN for the direction of an unweighted volume.
    texts = ("0" if cell.lower() == "nan" else cell for row in rows for cell in row)
    candidates = list(map(parse_number_candidates, texts))
    if not all(candidates) or len(marks := infer_decimal_marks(candidates)) > 1:
        raise InputError("it holds something other than numbers in one format")
    mark = marks.pop() if marks else "."
    return np.array([cell[mark] for cell in candidates]).reshape(len(rows), -1)


def _split_cells(line: str) -> list[str]:
    """A comma is a decimal mark only if something else separates the cells."""
    cells = _SEPARATORS.sub(" ", line).split()
    is_separator = len(cells) == 1 or any("," in (cell[0], cell[-1]) for cell in cells)
    return " ".join(cells).replace(",", " ").split() if is_separator else cells


def _shape_b_values(table: Floats) -> Floats:
    if min(table.shape) != 1:
        raise InputError("it has {} rows of {} numbers, not one row".format(*table.shape))
    if not ((table >= 0) & (table <= MAX_B_VALUE)).all():
        raise InputError(f"it has b-values outside 0 to {MAX_B_VALUE:,} s/mm2")
    return table.ravel()


def _shape_vectors(table: Floats) -> Floats:
    if 3 not in table.shape:
        raise InputError("it has {} rows of {} numbers, not three rows".format(*table.shape))
    return table.T if len(table) == 3 else table


_SHAPERS = {".bval": _shape_b_values, ".bvec": _shape_vectors}
