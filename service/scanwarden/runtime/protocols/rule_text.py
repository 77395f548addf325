"""Converts rules to and from the text that the pages show and edit."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

import numpy as np
from pydantic import Field, TypeAdapter, ValidationError

from scanwarden.analysis.protocol.parameters import PARAMETERS
from scanwarden.analysis.protocol.rules import (
    AcquisitionProtocol,
    CheckedRules,
    Rule,
    get_parameter_definition,
)
from scanwarden.errors import InputError
from scanwarden.schemas.protocol import ProtocolChange
from scanwarden.schemas.records import Record
from scanwarden.schemas.report import Setting, Severity
from scanwarden.utils.toml_files import format_validation_error

_RULES: TypeAdapter[dict[str, Rule]] = TypeAdapter(CheckedRules)
_NUMBER = re.compile(r"-?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?")
_SEVERITY_SUFFIXES = {Severity.INFO: ", as a note", Severity.FAIL: ", or it fails"}


class RuleText(Record):
    """A rule as it is typed."""

    allowed: str = Field(
        default="",
        max_length=2000,
        description="`12`, `12 or 38`, `10 to 14`, `at least 10`, `at most 14`, `1 x 1 x 5`, or "
        "text. Empty removes the rule.",
    )
    tolerance: str | float = Field(default="", description="Plus or minus, in the same unit.")
    severity: Severity = Severity.REVIEW


class RuleDescription(NamedTuple):
    """The key, label and readable text of a rule."""

    key: str
    label: str
    text: str


def format_rule(key: str, rule: Rule) -> RuleText:
    """Return the text that `parse_rule` converts back to `rule`."""
    if rule.choices:
        allowed = " or ".join(_format_value(key, value) for value in rule.choices)
    elif rule.min is not None and rule.max is not None:
        allowed = f"{_format_value(key, rule.min)} to {_format_value(key, rule.max)}"
    else:
        prefix, bound = ("at least", rule.min) if rule.max is None else ("at most", rule.max)
        allowed = f"{prefix} {_format_value(key, bound or 0)}"
    tolerance = f"{rule.tolerance:g}" if rule.tolerance else ""
    return RuleText(allowed=allowed, tolerance=tolerance, severity=rule.severity or Severity.REVIEW)


def parse_rule(key: str, text: RuleText) -> Rule:
    """Return the rule that `text` states for `key`. Raises `InputError`, naming the parameter."""
    label = key
    try:
        label = (definition := get_parameter_definition(key)).label
        fields = _parse_allowed(text.allowed.strip(), key)
        if tolerance := str(text.tolerance).strip():
            fields["tolerance"] = _parse_number(tolerance.removesuffix(definition.unit))
        if text.severity is not Severity.REVIEW:
            fields["severity"] = text.severity
        return _RULES.validate_python({key: fields})[key]
    except ValidationError as error:
        reason = format_validation_error(error).removeprefix(f"{key}: ")
        reason = reason.replace("min is above max", "the lower limit is above the upper one")
        raise InputError(f"{label}: {reason}.") from None
    except ValueError as error:
        raise InputError(f"{label}: {error}.") from None


def describe_rule(key: str, rule: Rule) -> str:
    """Return `rule` with its tolerance, unit and any unusual severity."""
    text = format_rule(key, rule)
    parts = (
        text.allowed,
        text.tolerance and f"± {text.tolerance}",
        get_parameter_definition(key).unit,
    )
    return " ".join(map(str, filter(None, parts))) + _SEVERITY_SUFFIXES.get(text.severity, "")


def describe_rules(
    protocol: AcquisitionProtocol | None, keys: Collection[str] = ()
) -> list[RuleDescription]:
    """Return a description of each rule of `protocol`, or only of those with `keys`."""
    return [
        RuleDescription(key, get_parameter_definition(key).label, describe_rule(key, rule))
        for key, rule in (protocol.parameters.items() if protocol else ())
        if key in keys or not keys
    ]


def compare_rules(
    series: str, before: Mapping[str, Rule], after: Mapping[str, Rule]
) -> Iterator[ProtocolChange]:
    """Yield each rule that differs between `before` and `after`."""
    for key in dict.fromkeys([*PARAMETERS, *before, *after]):
        if before.get(key) == after.get(key):
            continue
        old, new = (describe_rule(key, r[key]) if key in r else None for r in (before, after))
        if old != new:
            label = get_parameter_definition(key).label
            yield ProtocolChange(series=series, subject=label, before=old, after=new)


def _format_value(key: str, value: Setting) -> str:
    if isinstance(value, str):
        return value
    separator = ", " if get_parameter_definition(key).is_set else " x "
    return separator.join(f"{number:.6g}" for number in np.atleast_1d(value).tolist())


def _parse_allowed(text: str, key: str) -> dict[str, object]:
    choices: list[object]
    if get_parameter_definition(key).number_count == 0:
        choices = [choice.strip() for choice in text.split(" or ")]
    else:
        text = text.casefold()
        if match := re.fullmatch(r"at (least|most) (.*)", text):
            return {"min" if match[1] == "least" else "max": _parse_numbers(match[2], key)}
        if len(bounds := text.split(" to ")) == 2:
            return {"min": _parse_numbers(bounds[0], key), "max": _parse_numbers(bounds[1], key)}
        choices = [_parse_numbers(choice, key) for choice in text.split(" or ")]
    return {"value": choices[0]} if len(choices) == 1 else {"one_of": choices}


def _parse_numbers(text: str, key: str) -> float | list[float]:
    definition = get_parameter_definition(key)
    text = text.strip().removesuffix(definition.unit.casefold())
    parts = re.split("," if definition.is_set else "[x\N{MULTIPLICATION SIGN}]", text)
    numbers = list(map(_parse_number, parts))
    if key in PARAMETERS and min(numbers) < 0:
        raise ValueError("expected no negative number")
    return numbers if len(numbers) > 1 or definition.is_set else numbers[0]


def _parse_number(text: str) -> float:
    if not _NUMBER.fullmatch(text := text.strip()):
        raise ValueError(f"'{text}' is not a number. Write it like 12.5, 12 or 38, or 10 to 14")
    return float(text)
