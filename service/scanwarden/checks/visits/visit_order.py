"""Orders the visits of a trial by their labels."""

import re
from collections.abc import Iterable, Sequence

from scanwarden.schemas.trial_labels import normalize_label

# In chronological order. A label that matches none is between the baseline and the follow-up.
_PHASES = {
    -2: r"screen(ing)?|scr?|enrol+(ment)?",
    -1: r"base(line)?|bl|pre(op|treatment|test)?|init(ial)?|before|test|first",
    1: r"follow ?up|fu|post(op|treatment|test)?|after|re(test|scan)|second",
    2: r"end|eo[ts]|final|last|exit",
}
_DAYS_PER_UNIT = {"d|days?": 1, "w|wks?|weeks?": 7, "m|mo|months?": 30.44, "y|yrs?|years?": 365.25}


def order_visits(labels: Iterable[str], scheduled: Sequence[str] = ()) -> list[str]:
    """Return the distinct `labels` in the order of `scheduled`, and the others in natural order."""
    ranks = {normalize_label(label): rank for rank, label in enumerate(scheduled)}
    natural = sorted(set(labels), key=_compute_natural_key)
    # An unscheduled visit follows the scheduled one that precedes it in natural order.
    rank, keys = -1, {}
    for label in natural:
        rank = ranks.get(normalize_label(label), rank)
        keys[label] = rank
    return sorted(natural, key=keys.__getitem__)


def _compute_natural_key(label: str) -> tuple[int, float, list[tuple[str, int]], str]:
    text = normalize_label(label)
    words = " ".join(re.findall(r"[^\W\d_]+", text))
    phase = next((rank for rank, name in _PHASES.items() if re.match(rf"({name})\b", words)), 0)
    numbers = re.findall(r"\d{1,9}", text)
    units = [n for name, n in _DAYS_PER_UNIT.items() if re.search(rf"\b({name})\b", words)]
    days = units[0] * int(numbers[0]) if units and numbers else 0
    parts = [(word, int(number or -1)) for word, number in re.findall(r"(\D*)(\d{0,9})", text)]
    return phase, days, parts, label
