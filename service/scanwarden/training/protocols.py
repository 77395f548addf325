"""Learns a protocol from the parameters of series that were acquired with it."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from scanwarden.analysis.protocol.parameters import PARAMETERS
from scanwarden.analysis.protocol.rules import AcquisitionProtocol, Numbers, Rule, Variant
from scanwarden.checks.compliance import format_parameter_value
from scanwarden.imaging.header import escape_pattern
from scanwarden.schemas.report import Setting, Severity

# The parameters of each setup of an exam's stacks with the protocol, such as one for each echo.
Exam = Sequence[Mapping[str, Setting]]
# The distinct values of one parameter in one exam.
Values = tuple[Setting, ...]

LEARNED_KEYS = [key for key in PARAMETERS if key not in ("protocol_name", "volumes", "phase_axis")]
_MIN_TENSOR_DIRECTIONS = 6
_SCANNER_KEYS = ("vendor", "model")
# A fraction of the value. "Shortest" timings vary this much with the angle of the slab.
_TOLERANCE = 0.02
_TOLERANCES = {"field_t": 0.05} | dict.fromkeys(
    ("matrix", "image_size", "cine_phases", "slices", "directions"), 0
)
# The technologist adjusts these for each patient, so a few exams do not show their range.
_PER_PATIENT_KEYS = (
    *("coil", "tr_ms", "te_ms", "voxel_mm", "matrix", "image_size", "orientation"),
    "phase_direction",
)
_MIN_RELIABLE_EXAMS = 10


def learn_protocol(
    name: str, applies_to: dict[str, Rule], exams: Sequence[Exam]
) -> AcquisitionProtocol:
    """Return a protocol that allows `exams`, with a variant for each of several scanner models."""
    by_scanner = defaultdict(list)
    for exam in exams:
        by_scanner[tuple(exam[0].get(key) for key in _SCANNER_KEYS)].append(exam)
    if len(by_scanner) == 1:
        return AcquisitionProtocol(name=name, applies_to=applies_to, parameters=_learn_rules(exams))
    learned = [_learn_rules(scanner_exams) for scanner_exams in by_scanner.values()]
    variants = tuple(
        Variant(when=when, parameters={k: r for k, r in rules.items() if k not in when})
        for rules in learned
        if (when := {key: rules[key] for key in _SCANNER_KEYS if key in rules})
    )
    scanner_rules = {
        key: create_literal_rule([str(scanner[index]) for scanner in by_scanner])
        for index, key in enumerate(_SCANNER_KEYS)
        if all(scanner[index] for scanner in by_scanner)
    }
    return AcquisitionProtocol(
        name=name, applies_to=applies_to, parameters=scanner_rules, variants=variants
    )


def find_outliers(key: str, observed: Mapping[int, Values], max_count: int) -> dict[int, str]:
    """Return the reason for each exam whose `key` differs, if at most `max_count` exams do."""
    counts = Counter(observed.values())
    rule = create_fixed_rule(key, mode := counts.most_common(1)[0][0])
    differing = {values for values in counts if not all(map(rule.allows_value, values))}
    if sum(counts[values] for values in differing) > max_count:
        return {}
    label, expected = PARAMETERS[key].label, _format_values(key, mode)
    return {
        name: f"{label} is {_format_values(key, values)}, and {expected} in the others."
        for name, values in observed.items()
        if values in differing
    }


def create_literal_rule(texts: Sequence[str]) -> Rule:
    """Return a rule that allows only `texts`, with their wildcards escaped."""
    return _create_choice_rule(sorted(set(map(escape_pattern, texts))))


def collect_observed(exams: Sequence[Exam]) -> dict[str, dict[int, Values]]:
    """Return the values by exam index, for each learned key that at least half of `exams` have."""
    observed = {
        key: {n: values for n, exam in enumerate(exams) if (values := collect_values(exam, key))}
        for key in LEARNED_KEYS
    }
    return {key: values for key, values in observed.items() if 2 * len(values) >= len(exams)}


def learn_rules(observed: Mapping[str, Mapping[int, Values]], exam_count: int) -> dict[str, Rule]:
    """Return a rule for each key of `observed`, which is from `collect_observed`."""
    is_small_cine_sample = "cine_phases" in observed and exam_count < _MIN_RELIABLE_EXAMS
    rules = {}
    for key, values in observed.items():
        rule, is_uncertain = _learn_rule(key, list(values.values()))
        is_uncertain |= is_small_cine_sample and key in _PER_PATIENT_KEYS
        # A software upgrade is reported, but is no reason to repeat a scan.
        is_minor = is_uncertain or key == "software"
        rules[key] = rule.model_copy(update={"severity": Severity.INFO}) if is_minor else rule
    return rules


def _learn_rules(exams: Sequence[Exam]) -> dict[str, Rule]:
    return learn_rules(collect_observed(exams), len(exams))


def _learn_rule(key: str, observed: Sequence[Values]) -> tuple[Rule, bool]:
    """Return the rule, and whether the next exam is likely to have an unobserved value."""
    fixed = create_fixed_rule(key, observed[0])
    pooled = [value for values in observed for value in values]
    if all(map(fixed.allows_value, set(pooled))):
        return fixed, False
    if PARAMETERS[key].number_count == 0 or PARAMETERS[key].is_set:
        distinct = list(dict.fromkeys(pooled))
        return create_fixed_rule(key, distinct), min(Counter(pooled).values()) == 1
    low, high = np.min(pooled, axis=0), np.max(pooled, axis=0)
    # The next patient lies outside the extremes of ten about one time in five.
    margin = (high - low) * math.sqrt(_MIN_RELIABLE_EXAMS / max(len(observed), _MIN_RELIABLE_EXAMS))
    margin = np.maximum(margin, _TOLERANCES.get(key, _TOLERANCE) * high)
    # Rounding must not move a bound past an observed value.
    low = np.minimum(low, round_numbers(np.maximum(low - margin, 0), 3)).tolist()
    high = np.maximum(high, round_numbers(high + margin, 3)).tolist()
    return Rule(min=round_numbers(low, 5), max=round_numbers(high, 5)), False


def create_fixed_rule(key: str, values: Sequence[Setting]) -> Rule:
    """Return a rule that allows `values`, with the default tolerance of `key`."""
    if PARAMETERS[key].number_count == 0:
        return create_literal_rule(list(map(str, values)))
    numbers = [np.asarray(value, dtype=float) for value in values]
    scale = min(float(x.max() if PARAMETERS[key].is_set else x.min()) for x in numbers)
    tolerance = round_numbers(_TOLERANCES.get(key, _TOLERANCE) * scale, 2)
    return _create_choice_rule(values).model_copy(update={"tolerance": tolerance})


def _create_choice_rule(values: Sequence[Setting]) -> Rule:
    return Rule(value=values[0]) if len(values) == 1 else Rule(one_of=tuple(values))


def collect_values(exam: Exam, key: str) -> Values:
    """Return the distinct values of `key` in `exam`, sorted."""
    stacks = filter(_has_fixed_slice_count, exam) if key == "slices" else exam
    values = (stack[key] for stack in stacks if key in stack)
    return tuple(sorted({x if isinstance(x, str) else round_numbers(x, 5) for x in values}))


def _has_fixed_slice_count(stack: Mapping[str, Setting]) -> bool:
    """The slices of a time series or a tensor series set its timing. Others suit the patient."""
    is_tensor = np.greater_equal(stack.get("directions", 0), _MIN_TENSOR_DIRECTIONS)
    return "volumes" in stack and bool(is_tensor or "b_values" not in stack)


def _format_values(key: str, values: Sequence[Setting]) -> str:
    return " and ".join(format_parameter_value(value, key) for value in values)


def round_numbers(numbers: Numbers, digits: int) -> Numbers:
    """Return `numbers` rounded to `digits` significant digits."""
    rounded = tuple(float(f"{number:.{digits}g}") for number in np.atleast_1d(numbers))
    return rounded if np.ndim(numbers) else rounded[0]
