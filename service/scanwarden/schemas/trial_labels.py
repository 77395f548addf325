"""The subject, visit and site of a scan in a trial."""

import re
import unicodedata
from collections.abc import Mapping
from typing import Self

from scanwarden.schemas.records import Record

LABEL_FIELDS = ("subject", "visit", "site")
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f\u200b\ufeff]")
_BIDS_PREFIX = re.compile(r"^(sub|ses)-(?=.)")


class TrialLabels(Record):
    """Where a scan belongs in a trial. Never in findings, logs, metrics or alerts."""

    subject: str | None = None
    visit: str | None = None
    site: str | None = None

    def fill_missing(self, defaults: TrialLabels) -> Self:
        """Return a copy in which each field that is None has the value in `defaults`."""
        return self.model_copy(update={k: v or getattr(defaults, k) for k, v in self})

    def conflicts_with(self, other: TrialLabels) -> bool:
        """Return whether any field has a different value in `other`, neither being None."""
        return self.fill_missing(other) != other.fill_missing(self)


NO_LABELS = TrialLabels()


def clean_label(text: str) -> str | None:
    """Return `text` in NFKC, with single spaces and no final full stop, or None if empty."""
    words = unicodedata.normalize("NFKC", _CONTROL_CHARACTER.sub(" ", text)).split()
    return " ".join(words).rstrip(". ") or None


def normalize_label(label: str) -> str:
    """Return a comparison key: `label` case-folded, without BIDS's prefix `sub-` or `ses-`."""
    return _BIDS_PREFIX.sub("", (clean_label(label) or label).casefold())


class LabelSpellings:
    """Replaces each label by the first spelling of it that was seen in the same field."""

    def __init__(self) -> None:
        self._spellings: dict[tuple[str, str], str] = {}

    def unify_labels(self, labels: Mapping[str, str | None]) -> dict[str, str | None]:
        """Return `labels`, by field name, in their first spellings."""
        return {
            name: label and self._spellings.setdefault((name, normalize_label(label)), label)
            for name, label in labels.items()
        }
