"""Finds and parses the subject, visit and site columns of a table."""

from collections.abc import Sequence

from scanwarden.schemas.trial_labels import clean_label
from scanwarden.utils.number_parsing import is_missing
from scanwarden.utils.tables import normalize_heading

# By field of `TrialLabels`: the nouns that may name its column, in order of preference.
_NOUNS = {
    "subject": ("subject", "participant", "patient"),
    "visit": ("visit", "session", "timepoint"),
    "site": ("site", "centre", "center", "studysite", "scansite", "acquisitionsite"),
}
_SUFFIXES = ("", "id", "code", "number", "no", "label")
# A patient's name must not reach a report.
_NAMED_NOUNS = (*_NOUNS["visit"], *_NOUNS["site"])


def locate_label_columns(headings: Sequence[str]) -> dict[str, int]:
    """Return the index in `headings` of each label's column, such as "Subject ID" for subject."""
    keys = [normalize_heading(heading).replace("_", "") for heading in headings]
    indices = {}
    for name, nouns in _NOUNS.items():
        candidates = [noun + suffix for noun in nouns for suffix in _SUFFIXES]
        candidates += [f"{noun}name" for noun in nouns if noun in _NAMED_NOUNS]
        if key := next((candidate for candidate in candidates if candidate in keys), None):
            indices[name] = keys.index(key)
    return indices


def parse_label_cell(cell: str) -> str | None:
    """Return the label in `cell`, or None for a missing-value marker such as "n/a"."""
    # A spreadsheet user types an apostrophe to keep leading zeros.
    return None if is_missing(cell) else clean_label(cell.removeprefix("'"))
