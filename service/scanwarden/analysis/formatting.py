"""Formats measured values for findings, figures and pages."""

from collections.abc import Iterable

import numpy as np

from scanwarden.analysis.definitions import MeasurementDefinition
from scanwarden.ml.marginals import FeatureDeviation
from scanwarden.ml.population import Rarity
from scanwarden.utils.arrays import Ints

_MAX_DEVIATIONS = 3
_MIN_Z_SCORE = 2
_MAX_FIXED_POINT = 1e9

_MAX_RUNS = 8


def find_definition(
    name: str, definitions: Iterable[MeasurementDefinition]
) -> MeasurementDefinition:
    """Return the definition of `name`. An unknown name is its own label."""
    return next((d for d in definitions if d.name == name), MeasurementDefinition(name, name))


def format_label(definition: MeasurementDefinition) -> str:
    """Return the label to use in a sentence or a figure."""
    return definition.short_label or definition.label


def format_number(value: float, digits: int = 2) -> str:
    """Return `value` with at least `digits` significant digits."""
    if 10 ** (digits - 1) <= abs(value) < _MAX_FIXED_POINT:
        return f"{value:.0f}"
    return f"{value:.{digits}g}"


def format_unit(unit: str) -> str:
    """Return the UCUM `unit` as the suffix of a number."""
    return {"1": "", "%": "%"}.get(unit, f" {unit}")


def describe_rarity(rarity: Rarity) -> str:
    """Return the clause that follows "the reference population, where"."""
    size = rarity.calibration_size
    if rarity.is_beyond_calibration:
        return f"none of the {size:,} calibration scans differs as much"
    return f"about 1 in {min(float(f'{1 / rarity.p:.2g}'), size):,.0f} would differ as much"


def describe_deviations(
    deviations: Iterable[FeatureDeviation],
    definitions: Iterable[MeasurementDefinition],
    fallback: str = "No single measure is unusual, but their combination is.",
) -> str:
    """Return a sentence for each of the largest `deviations`, or else `fallback`.

    The default `fallback` is true only of an outlier.
    """
    largest = sorted(deviations, key=lambda deviation: -abs(deviation.z))[:_MAX_DEVIATIONS]
    sentences = (
        _describe_deviation(deviation, find_definition(deviation.name, definitions))
        for deviation in largest
        if abs(deviation.z) >= _MIN_Z_SCORE
    )
    return " ".join(sentences) or fallback


def _describe_deviation(deviation: FeatureDeviation, definition: MeasurementDefinition) -> str:
    """Use enough digits to distinguish the value from the bounds of its range."""
    numbers = (deviation.value, *deviation.usual)
    digits = next((d for d in range(2, 6) if len({format_number(x, d) for x in numbers}) == 3), 6)
    value, low, high = (format_number(number, digits) for number in numbers)
    unit = format_unit(definition.unit)
    return f"{format_label(definition)} is {value}{unit} (usually {low} to {high})."


def describe_numbers(noun: str, numbers: Ints) -> str:
    """Name the ascending `numbers` as runs after `noun`: "slices 2, 5-7"."""
    runs = np.split(numbers, np.flatnonzero(np.diff(numbers) > 1) + 1)
    parts = [f"{run[0]}-{run[-1]}" if len(run) > 1 else f"{run[0]}" for run in runs[:_MAX_RUNS]]
    remaining = sum(map(len, runs[_MAX_RUNS:]))
    suffix = f" and {remaining} more" if remaining else ""
    return f"{noun}{'s' if len(numbers) > 1 else ''} {', '.join(parts)}{suffix}"


def capitalize_first(clause: str) -> str:
    """Return `clause` with its first letter in upper case, and the others unchanged."""
    return clause[:1].upper() + clause[1:]
