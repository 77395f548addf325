"""The visits of a trial, and the series that each requires."""

import re
from typing import Self

from pydantic import Field, model_validator

from scanwarden.schemas.records import Record
from scanwarden.schemas.report import Severity
from scanwarden.schemas.trial_labels import normalize_label


class TrialVisit(Record):
    """One scheduled visit. Sites may label it with `name` or with any of `aliases`."""

    name: str = Field(min_length=1)
    aliases: tuple[str, ...] = ()
    required_series: tuple[str, ...] = ()  # in addition to the trial's
    optional: bool = False

    @property
    def keys(self) -> set[str]:
        """The comparison keys of its labels."""
        return set(map(normalize_visit, (self.name, *self.aliases)))


class Trial(Record):
    """What the series of a trial protocol share."""

    name: str = Field(min_length=1)
    severity: Severity = Severity.REVIEW
    required_series: tuple[str, ...] = ()  # at every visit
    visits: tuple[TrialVisit, ...] = ()  # in order
    # Of the series that apply to a scan, check only the one that it deviates least from.
    closest_only: bool = False

    @model_validator(mode="after")
    def _validate_visits(self) -> Self:
        seen: set[str] = set()
        for visit in self.visits:
            if seen & visit.keys:
                raise ValueError(f"visits: '{visit.name}' has a name or alias of an earlier visit")
            seen |= visit.keys
        return self


def normalize_visit(label: str) -> str:
    """Return a key that is equal for "Month 06" and BIDS's "ses-month6", which has no separator."""
    key = re.sub(r"(?<![\d.])0+(?=\d)", "", normalize_label(label))
    return re.sub(r"[\s_-]", "", key)
