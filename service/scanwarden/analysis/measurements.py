"""Converts computed values to measurements, and checks them against their limits."""

import math
from collections.abc import Iterable, Mapping, Sequence

from scanwarden.analysis.definitions import FindingDefinition, MeasurementDefinition
from scanwarden.analysis.results import StageResult
from scanwarden.schemas.report import Finding, Measurement

# By measurement name: a number, or the reason why there is none.
Values = dict[str, float | str]


def build_measurements(
    definitions: Sequence[MeasurementDefinition],
    values: Mapping[str, float | str],
    limits: Mapping[str, float] | None = None,
) -> dict[str, Measurement]:
    """Return `values` in the order of `definitions`. `limits` has keys min_ or max_<name>."""
    present = [d for d in definitions if d.name in values or not d.is_optional]
    if mismatched := values.keys() ^ {definition.name for definition in present}:
        raise ValueError(f"Measurements are undefined or have no value: {sorted(mismatched)}.")
    return {d.name: _build_measurement(d, values[d.name], limits or {}) for d in present}


def build_null_measurements(
    definitions: Sequence[MeasurementDefinition], reason: str
) -> dict[str, Measurement]:
    """Return each required measurement without a value, and with `reason`."""
    return build_measurements(
        definitions, {d.name: reason for d in definitions if not d.is_optional}
    )


def build_unmeasured_stage(
    definitions: Sequence[MeasurementDefinition], checks: Iterable[FindingDefinition], reason: str
) -> StageResult:
    """Return a result in which no measurement has a value and none of `checks` ran."""
    return StageResult(
        measurements=build_null_measurements(definitions, reason),
        checks=dict.fromkeys(checks, reason),
    )


def check_limits(
    definitions: Iterable[MeasurementDefinition],
    values: Mapping[str, float | str],
    limits: Mapping[str, float],
    **message_fields: str,
) -> list[Finding]:
    """Return a finding for each value past its limit. A limit absent from `limits` is waived."""
    exceeded = []
    for definition in definitions:
        value, threshold = values.get(definition.name, ""), limits.get(definition.limit_key)
        if not (limit := definition.limit) or isinstance(value, str) or threshold is None:
            continue
        if value < threshold if limit.bound == "min" else value > threshold:
            message = limit.message_template.format(value, **message_fields)
            exceeded.append((limit.rank, limit.finding.create(message)))
    return [finding for _, finding in sorted(exceeded, key=lambda pair: pair[0])]


def _build_measurement(
    definition: MeasurementDefinition, value: float | str, limits: Mapping[str, float]
) -> Measurement:
    bounds = (limits.get(f"{bound}_{definition.name}") for bound in ("min", "max"))
    # A tolerance is small beside its nominal value.
    digits = 5 if definition.limit and definition.limit.bound == "tolerance" else 3
    low, high = (None if bound is None else float(f"{bound:.{digits}g}") for bound in bounds)
    if isinstance(value, str) or not math.isfinite(value):
        reason = value if isinstance(value, str) else "it is undefined for these pixels"
        return Measurement(value=None, unit=definition.unit, reason=reason, low=low, high=high)
    rounded = float(f"{value:.{definition.significant_digits}g}")
    return Measurement(value=rounded, unit=definition.unit, low=low, high=high)
