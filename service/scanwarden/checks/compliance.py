"""Checks a series against its protocols."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from scanwarden.analysis.common_definitions import create_incomplete_finding
from scanwarden.analysis.protocol.rules import AcquisitionProtocol, Rule, get_parameter_definition
from scanwarden.checks.definitions import DEVIATION, UNCHECKED
from scanwarden.checks.series import Series
from scanwarden.schemas.report import Finding, Setting, Severity

_COUNT_KEYS = ("slices", "volumes")
_COVERAGE_KEYS = ("vendor", "site")


def is_protocol_applicable(protocol: AcquisitionProtocol, series: Series) -> bool:
    """Return whether `protocol` applies to `series`."""
    # A reformat keeps its acquisition's name, but must not be checked against that protocol.
    is_eligible = not series.is_derived or "ImageType" in protocol.applies_to
    return is_eligible and series.meets_conditions(protocol.applies_to)


def drop_distant_protocols(
    protocols: Sequence[AcquisitionProtocol], series: Series | None
) -> list[AcquisitionProtocol]:
    """Return `protocols` with one series of each `closest_only` trial: the closest to `series`."""
    if series is None:
        return list(protocols)

    def count_deviations(protocol: AcquisitionProtocol) -> int:
        return sum(f.code == DEVIATION.code for f in find_protocol_deviations(protocol, series))

    kept, rivals = [], defaultdict(list)
    for protocol in protocols:
        if not (protocol.trial and protocol.trial.closest_only):
            kept.append(protocol)
        elif is_protocol_applicable(protocol, series):
            rivals[protocol.trial.name].append(protocol)
    return [*kept, *(min(group, key=count_deviations) for group in rivals.values())]


def select_rules(protocol: AcquisitionProtocol, series: Series) -> dict[str, Rule]:
    """Return the rules of `protocol`, overridden by those of each variant that `series` matches."""
    rules = dict(protocol.parameters)
    for variant in protocol.variants:
        if series.meets_conditions(variant.when):
            rules |= variant.parameters
    return rules


def find_protocol_deviations(protocol: AcquisitionProtocol, series: Series) -> Iterator[Finding]:
    """Yield a finding for each violated rule, and for the rules that could not be checked."""
    absent_keys, shortfalls = [], []
    for key, rule in select_rules(protocol, series).items():
        counts = series.count_values(key, is_first_only=protocol.images == "first")
        violations = Counter({x: n for x, n in counts.items() if not series.allows(key, rule, x)})
        if not counts:
            absent_keys.append(key)
        if not violations:
            continue
        (value, count), *_ = violations.most_common(1)
        label, _, unit, *_ = get_parameter_definition(key)
        actual = _append_unit(format_parameter_value(value, key), unit)
        extent = f" in {count} of {counts.total()} images" if len(counts) > 1 else ""
        allowed = _append_unit(_format_rule(rule, key), unit)
        message = f"{label} is {actual}{extent}; protocol {protocol.name} allows {allowed}."
        yield DEVIATION.create(message, severity := rule.severity or protocol.severity, key)
        is_count = key in _COUNT_KEYS and severity is not Severity.INFO
        if is_count and isinstance(value, int) and rule.exceeds_count(value):
            shortfalls.append(f"It has {value} {key}, and its protocol states {allowed}.")
    if shortfalls and series.may_stop_short:
        yield create_incomplete_finding(" ".join(shortfalls))
    if absent_keys:
        yield UNCHECKED.create(
            f"The header does not give {', '.join(absent_keys)}, which protocol {protocol.name} "
            "would check."
        )
    if protocol.unchecked:
        listed = "; ".join(protocol.unchecked)
        yield UNCHECKED.create(f"Protocol {protocol.name} has no rule for: {listed}.")
    yield from _find_uncovered_variants(protocol, series)


def _find_uncovered_variants(protocol: AcquisitionProtocol, series: Series) -> Iterator[Finding]:
    """Yield a finding if `protocol` has variants by vendor or site, and none is for `series`."""
    checked_keys = select_rules(protocol, series)
    has_variant = any(series.meets_conditions(variant.when) for variant in protocol.variants)
    for key in _COVERAGE_KEYS:
        variants = [variant for variant in protocol.variants if key in variant.when]
        if not variants or any(series.meets_conditions(variant.when) for variant in variants):
            continue
        unchecked = dict.fromkeys(
            k for v in variants for k in v.parameters if k not in checked_keys
        )
        if has_variant and not unchecked:
            continue
        is_known = series.get_parameter(key) is not None
        cause = f"covers this scan's {key}" + ("" if is_known else ", which is unknown")
        effect = (
            f"{', '.join(unchecked)} could not be" if unchecked else "only its common rules were"
        )
        is_gap = protocol.trial is not None and bool(unchecked) and not has_variant
        yield UNCHECKED.create(
            f"No variant of protocol {protocol.name} {cause}, so {effect} checked.",
            protocol.severity if is_gap else None,
            key,
        )


def format_parameter_value(value: Setting, key: str | None = None) -> str:
    """Return `value` of the parameter `key` as quoted text, or as joined numbers."""
    if isinstance(value, str):
        return f"'{value}'"
    separator = ", " if key and get_parameter_definition(key).is_set else " x "
    return separator.join(f"{number:.6g}" for number in np.atleast_1d(value))


def _format_rule(rule: Rule, key: str) -> str:
    if rule.includes:
        return f"a list with {' and '.join(map(format_parameter_value, rule.includes))}"
    if rule.choices:
        tolerance = f" +/- {rule.tolerance:g}" if rule.tolerance else ""
        return " or ".join(format_parameter_value(x, key) for x in rule.choices) + tolerance
    low, high = (format_parameter_value(bound or 0, key) for bound in (rule.min, rule.max))
    if rule.min is not None and rule.max is not None:
        return f"{low} to {high}"
    return f"at least {low}" if rule.max is None else f"at most {high}"


def _append_unit(text: str, unit: str) -> str:
    return f"{text} {unit}".rstrip()
