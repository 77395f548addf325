"""Compares two exam protocols, usually of two scanners, series by series."""

from itertools import zip_longest

from pydantic import Field

from scanwarden.checks.exam_protocols import normalize_name
from scanwarden.runtime.protocols.rule_text import describe_rules
from scanwarden.runtime.protocols.views import ExamProtocol, ExamSeries
from scanwarden.schemas.protocol import ProtocolSummary
from scanwarden.schemas.records import Record

# These describe the scanner, and would differ in every series.
_EQUIPMENT_KEYS = ("vendor", "model", "field_t", "software")


class ComparedRule(Record):
    """One parameter's rule on each side, or null where it has none."""

    label: str
    left: str | None
    right: str | None


class ComparedSeries(Record):
    """The series with one name, which may be absent from one side."""

    left: str | None
    right: str | None
    rules: tuple[ComparedRule, ...]
    difference_count: int


class Comparison(Record):
    """Two exam protocols side by side."""

    left: ProtocolSummary
    right: ProtocolSummary
    equipment: tuple[ComparedRule, ...] = Field(description="From the first series of each.")
    series: tuple[ComparedSeries, ...]


def compare_protocols(left: ExamProtocol, right: ExamProtocol) -> Comparison:
    """Return the rules of `left` and `right`, with their series paired by name."""
    names = dict.fromkeys(normalize_name(item.name) for item in (*left.series, *right.series))
    series = []
    for name in names:
        sides = (
            [s for s in view.series if normalize_name(s.name) == name] for view in (left, right)
        )
        for first, second in zip_longest(*sides):
            rules = _pair_rules(first, second, is_equipment=False)
            series.append(
                ComparedSeries(
                    left=first and first.name,
                    right=second and second.name,
                    rules=rules,
                    difference_count=sum(rule.left != rule.right for rule in rules),
                )
            )
    first, second = (next((s for s in view.series if s.protocol), None) for view in (left, right))
    equipment = _pair_rules(first, second, is_equipment=True)
    return Comparison(left=left, right=right, equipment=equipment, series=tuple(series))


def _pair_rules(
    left: ExamSeries | None, right: ExamSeries | None, *, is_equipment: bool
) -> tuple[ComparedRule, ...]:
    first, second = (
        {
            rule.label: rule.text
            for rule in describe_rules(series.protocol if series else None)
            if (rule.key in _EQUIPMENT_KEYS) == is_equipment
        }
        for series in (left, right)
    )
    return tuple(
        ComparedRule(label=label, left=first.get(label), right=second.get(label))
        for label in first | second
    )
