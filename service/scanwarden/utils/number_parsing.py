"""Parses numbers in the formats that spreadsheets write."""

import re
import unicodedata
from collections.abc import Iterable

_MISSING = re.compile(
    r"[-.?\u2013\u2014]*|n[./]?a\.?|n\.?d\.?|nan|null|none|missing|[+-]?inf(inity)?|#[a-z/0]+[!?]?",
    re.IGNORECASE,
)
_PADDING = re.compile(r"^'|(?<=\d)[ '\u2019](?=\d{3}\b)| ?%$")
# Fast path for most machine-written cells, in which the point cannot be a thousands separator.
_PLAIN = re.compile(r"-?[0-9]+\.([0-9]{1,2}|[0-9]{4,})")
_PATTERNS = {
    mark: re.compile(
        rf"[+-]?(([1-9]\d{{0,2}}([{group}]\d{{3}})+|\d+)([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d+)?",
        re.IGNORECASE,
    )
    for mark, group in (".,", ",.")
}


def is_missing(cell: str) -> bool:
    """Return whether `cell` is empty or a missing-value marker, such as "n/a" or "#DIV/0!"."""
    return _MISSING.fullmatch(cell) is not None


def parse_number_candidates(cell: str) -> dict[str, float]:
    """Return the value of `cell` for each decimal mark that parses it: "1,234" has two."""
    if _PLAIN.fullmatch(cell):
        return {".": float(cell)}
    text = _PADDING.sub("", unicodedata.normalize("NFKC", cell).replace("\u2212", "-"))
    return {
        mark: float(text.replace("," if mark == "." else ".", "").replace(",", "."))
        for mark, pattern in _PATTERNS.items()
        if pattern.fullmatch(text)
    }


def infer_decimal_marks(cells: Iterable[dict[str, float]]) -> set[str]:
    """Return the marks of the unambiguous `cells`, each a result of `parse_number_candidates`."""
    return {mark for cell in cells if len(cell) == 1 for mark in cell}
