"""The schema of a protocol file. Rules are data and are never executed."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, ValidationError, model_validator
from pydicom.datadict import dictionary_VM, dictionary_VR, tag_for_keyword
from pydicom.valuerep import BYTES_VR, FLOAT_VR, INT_VR

from scanwarden.analysis.protocol.parameters import LABEL_PARAMETERS, PARAMETERS, Parameter
from scanwarden.analysis.protocol.trial import Trial
from scanwarden.imaging.header import matches_pattern
from scanwarden.imaging.reading import normalize_vendor
from scanwarden.schemas.records import Record, create_added_field
from scanwarden.schemas.report import Setting, Severity
from scanwarden.schemas.trial_labels import normalize_label
from scanwarden.utils.toml_files import format_validation_error

# Scanners write 500 as 499.9998.
_RELATIVE_TOLERANCE = 0.001
_MAX_MAGNITUDE = 1e15
_LIMIT_KEYS = ("value", "one_of", "min", "max", "tolerance")
Numbers = float | tuple[float, ...]


class Rule(Record):
    """The allowed values of one parameter: `value`, `one_of`, `includes`, or `min` and `max`."""

    value: Setting | None = None
    one_of: tuple[Setting, ...] = ()
    includes: tuple[str, ...] = create_added_field(())  # among the values of a text attribute
    tolerance: float = Field(default=0, ge=0)
    min: Numbers | None = None
    max: Numbers | None = None
    severity: Severity | None = None

    @model_validator(mode="after")
    def _validate_form(self) -> Self:
        is_range = self.min is not None or self.max is not None
        if (self.value is not None) + bool(self.one_of) + bool(self.includes) + is_range != 1:
            raise ValueError("expected either value, or one_of, or min and max, or includes")
        if self.min is not None and self.max is not None and np.greater(self.min, self.max).any():
            raise ValueError("min is above max")
        return self

    @property
    def choices(self) -> tuple[Setting, ...]:
        """The allowed values, or none if the rule is a range."""
        return self.one_of if self.value is None else (self.value,)

    def allows_value(self, actual: Setting) -> bool:
        """Return whether `actual` satisfies this rule."""
        if self.includes:
            items = str(actual).split("\\")
            return all(any(matches_pattern(x, item) for item in items) for x in self.includes)
        if isinstance(actual, str):
            return any(matches_pattern(str(pattern), actual) for pattern in self.choices)
        if self.choices:
            return any(self._is_in_range(np.atleast_1d(actual), x, x) for x in self.choices)
        return self._is_in_range(np.atleast_1d(actual), self.min, self.max)

    def exceeds_count(self, count: float) -> bool:
        """Return whether every value that this rule allows is above `count`."""
        lowest = self.choices or (self.min or 0,)
        return not self.allows_value(count) and all(np.greater(x, count).all() for x in lowest)

    def _is_in_range(self, actual: Any, low: Any, high: Any) -> bool:
        margin = np.maximum(_RELATIVE_TOLERANCE * np.abs(actual), self.tolerance * (1 + 1e-9))
        low, high = -np.inf if low is None else low, np.inf if high is None else high
        if {np.size(low), np.size(high)} - {1, actual.size}:
            return False
        return bool(np.all((actual + margin >= low) & (actual - margin <= high)))


def get_parameter_definition(key: str) -> Parameter:
    """Return the definition of `key`, which is in `PARAMETERS` or is a DICOM keyword."""
    if parameter := PARAMETERS.get(key) or LABEL_PARAMETERS.get(key):
        return parameter
    if (tag := tag_for_keyword(key) if key else None) is None:
        raise ValueError(
            f"unknown key. Expected a DICOM keyword, or one of {', '.join(PARAMETERS)}"
        )
    representations, count = set(dictionary_VR(tag).split(" or ")), dictionary_VM(tag)
    if representations & {"SQ", *BYTES_VR}:
        raise ValueError("a sequence or a block of bytes cannot be checked")
    is_numeric = representations <= FLOAT_VR | INT_VR
    return Parameter(key, (int(count) if count.isdigit() else None) if is_numeric else 0)


def _parse_rules(table: object) -> dict[str, Rule]:
    if not isinstance(table, Mapping):
        raise ValueError("expected a table")
    rules = {}
    for key, entry in table.items():
        try:
            rules[key] = entry if isinstance(entry, Rule) else parse_rule(key, entry)
        except ValidationError as error:
            raise ValueError(f"{key}: {format_validation_error(error)}") from None
        except ValueError as error:
            raise ValueError(f"{key}: {error}") from None
    return rules


def parse_rule(key: str, entry: Any) -> Rule:
    """Return the rule for `key` in `entry`. Raises `ValueError`.

    A bare value is shorthand for `value`, and a list of scalars for `one_of`.
    """
    parameter = get_parameter_definition(key)
    if not isinstance(entry, Mapping):
        is_set = isinstance(entry, list) and parameter.number_count in (0, 1)
        entry = {"one_of" if is_set else "value": entry}
    fields = dict(entry)
    if "includes" in fields and parameter.number_count != 0:
        raise ValueError("it is not text, so it has no includes")
    for name in fields.keys() & _LIMIT_KEYS:
        if parameter.number_count == 0 and name not in _LIMIT_KEYS[:2]:
            raise ValueError(f"it is text, so it has no {name}")
        if name != "one_of":
            fields[name] = _validate_value(key, parameter, fields[name])
        elif isinstance(fields[name], list):
            fields[name] = [_validate_value(key, parameter, choice) for choice in fields[name]]
    return Rule.model_validate(fields)


def _validate_value(key: str, parameter: Parameter, value: Any) -> object:
    if parameter.number_count == 0:
        if not isinstance(value, str):
            raise ValueError("expected text in quotes")
        if parameter.choices and not any(
            matches_pattern(value, choice) for choice in parameter.choices
        ):
            raise ValueError(f"expected one of {', '.join(parameter.choices)}")
        if key in LABEL_PARAMETERS:
            return normalize_label(value)
        return normalize_vendor(value) if key == "vendor" else value
    numbers: list[Any] = value if isinstance(value, list) else [value]
    if not numbers or not all(type(x) in (int, float) and abs(x) < _MAX_MAGNITUDE for x in numbers):
        raise ValueError("expected numbers, without quotes or a unit")
    if parameter.number_count and len(numbers) not in (1, parameter.number_count):
        raise ValueError(f"expected {parameter.number_count} number(s), not {len(numbers)}")
    return sorted(value) if parameter.is_set and isinstance(value, list) else value


def _reject_labels(rules: dict[str, Rule]) -> dict[str, Rule]:
    for key in rules.keys() & LABEL_PARAMETERS:
        raise ValueError(f"{key}: it is allowed only in applies_to and when")
    return rules


Rules = Annotated[dict[str, Rule], BeforeValidator(_parse_rules)]
CheckedRules = Annotated[Rules, AfterValidator(_reject_labels)]


class Variant(Record):
    """Rules that override the protocol's for a series that matches `when`."""

    when: Rules = Field(min_length=1)
    parameters: CheckedRules = Field(default_factory=dict)


class AcquisitionProtocol(Record):
    """The rules for every series that matches `applies_to`."""

    name: str = Field(min_length=1)
    severity: Severity = Severity.REVIEW
    # Required in any study that has a series to which this protocol applies.
    required_series: tuple[str, ...] = ()
    images: Literal["all", "first"] = "all"  # which images of a series the rules see
    applies_to: Rules = Field(min_length=1)
    parameters: CheckedRules = Field(default_factory=dict)
    variants: tuple[Variant, ...] = ()
    # Requirements that no rule expresses. Each report lists them as not checked.
    unchecked: tuple[str, ...] = create_added_field(())
    trial: Trial | None = create_added_field()  # set for each series of a trial protocol


class TrialProtocol(Trial):
    """A file with the visits of a trial, and a protocol for each of its series."""

    series: tuple[AcquisitionProtocol, ...] = Field(min_length=1)

    def list_protocols(self) -> list[AcquisitionProtocol]:
        """Return `series`, each with its trial, whose severity is its default."""
        trial = Trial(**{name: getattr(self, name) for name in Trial.model_fields})
        defaults = {"severity": self.severity}
        return [
            item.model_copy(
                update={"trial": trial} | ({} if "severity" in item.model_fields_set else defaults)
            )
            for item in self.series
        ]
