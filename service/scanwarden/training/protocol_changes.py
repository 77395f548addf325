"""Tells a lasting change of a parameter from variation between patients and from an outlier."""

from collections.abc import Hashable, Mapping, Sequence
from itertools import groupby

import numpy as np

from scanwarden.analysis.protocol.parameters import PARAMETERS
from scanwarden.analysis.protocol.rules import Rule
from scanwarden.schemas.report import Setting, Severity
from scanwarden.training.protocols import (
    Exam,
    Values,
    collect_observed,
    create_fixed_rule,
    find_outliers,
    learn_rules,
    round_numbers,
)

_MIN_RUN_LENGTH = 2
_EXAMS_PER_OUTLIER = 10
_MAX_STEP_VALUES = 3


def learn_current_rules(
    exams: Sequence[Exam], approved: Mapping[str, Rule]
) -> tuple[dict[str, Rule], dict[int, str]]:
    """Return the rules of `exams` (oldest first), and the reason for each outlier, by index.

    Each parameter is learned from the exams since its last change. Edits in `approved` are kept.
    """
    observed, outliers = collect_observed(exams), dict[int, str]()
    for key, by_index in observed.items():
        start = find_last_change(key, list(by_index.values()), approved.get(key))
        observed[key] = current = dict(list(by_index.items())[start:])
        max_count = min(max(len(exams) // _EXAMS_PER_OUTLIER, 1), (len(current) - 1) // 2)
        # The few exams since a change cannot show that a varying parameter has become constant.
        if not start or len(set(by_index.values())) <= _MAX_STEP_VALUES + max_count:
            outliers = find_outliers(key, current, max_count) | outliers
    inliers = {
        key: {n: values for n, values in by_index.items() if n not in outliers} or by_index
        for key, by_index in observed.items()
    }
    rules = learn_rules(inliers, len(exams) - len(outliers))
    for key, rule in approved.items():
        values = {value for values in inliers.get(key, {}).values() for value in values}
        if not values or (rule.choices and all(map(rule.allows_value, values))):
            rules[key] = rule
        else:
            rules[key] = _copy_edits(key, rule, rules[key])
    return rules, outliers


def find_last_change(key: str, observed: Sequence[Values], approved: Rule | None = None) -> int:
    """Return the index in `observed` (oldest first) of the last lasting change of `key`, or 0."""
    if len(set(observed)) == 1:
        return 0
    if approved and len(set(observed[:-1])) == 1:
        is_old_allowed, is_new_allowed = (
            all(map(approved.allows_value, values)) for values in observed[-2:]
        )
        if is_new_allowed and not is_old_allowed:  # a person has accepted the one new value
            return len(observed) - 1
    start = _find_last_run(_label_clusters(key, observed)) or _find_last_run(observed)
    return start and start + find_last_change(key, observed[start:])


def fit_rules_to_exam(
    rules: Mapping[str, Rule], exam: Exam, *, keeps_old_values: bool = False
) -> dict[str, Rule]:
    """Return `rules`, changed where they do not allow `exam`. Without any, learn them from it."""
    if not rules:
        return learn_rules(collect_observed([exam]), 1)
    change = _add_values if keeps_old_values else _replace_values
    fitted = dict(rules)
    for key in rules.keys() & PARAMETERS:
        values = {stack[key] for stack in exam if key in stack}
        if not all(map(rules[key].allows_value, values)):
            rounded = {x if isinstance(x, str) else round_numbers(x, 5) for x in values}
            fitted[key] = change(key, rules[key], sorted(rounded))
    return fitted


def _replace_values(key: str, rule: Rule, values: Sequence[Setting]) -> Rule:
    """Return `rule` moved to `values`. A range keeps its width, and an edited tolerance stays."""
    if rule.min is None or rule.max is None or len(values) > 1 or PARAMETERS[key].is_set:
        return _copy_edits(key, rule, create_fixed_rule(key, values), keeps_info=True)
    center, margin = np.asarray(values[0], float), np.subtract(rule.max, rule.min) / 2
    low, high = np.maximum(center - margin, 0).tolist(), (center + margin).tolist()
    return rule.model_copy(update={"min": round_numbers(low, 5), "max": round_numbers(high, 5)})


def _add_values(key: str, rule: Rule, values: Sequence[Setting]) -> Rule:
    """Return `rule` widened to allow `values` too."""
    added = create_fixed_rule(
        key, [value for value in values if not rule.allows_value(value)] or values
    )
    if rule.choices:
        return rule.model_copy(update={"value": None, "one_of": (*rule.choices, *added.choices)})
    low = np.maximum(np.min(added.choices, axis=0) - added.tolerance, 0)
    high = np.max(added.choices, axis=0) + added.tolerance
    bounds = {
        "min": None if rule.min is None else round_numbers(np.minimum(rule.min, low).tolist(), 5),
        "max": None if rule.max is None else round_numbers(np.maximum(rule.max, high).tolist(), 5),
    }
    return rule.model_copy(update=bounds)


def _copy_edits(key: str, old: Rule, new: Rule, *, keeps_info: bool = False) -> Rule:
    """Learning sets `info` on an uncertain rule, so only `keeps_info` treats that as an edit."""
    edits: dict[str, object] = {}
    if old.severity and (keeps_info or old.severity is not Severity.INFO):
        edits["severity"] = old.severity
    if (
        old.choices
        and new.choices
        and old.tolerance != create_fixed_rule(key, old.choices).tolerance
    ):
        edits["tolerance"] = old.tolerance
    return new.model_copy(update=edits)


def _label_clusters(key: str, observed: Sequence[Values]) -> Sequence[Hashable]:
    """Label numbers by their side of a gap that exceeds the tolerance and each side's spread."""
    if not PARAMETERS[key].number_count:
        return observed
    tolerance = create_fixed_rule(key, observed[0]).tolerance
    means = np.array([np.atleast_1d(np.array(values, float).mean(axis=0)) for values in observed])
    for column in means.T:
        ordered = np.sort(column)
        index = int(np.diff(ordered).argmax())
        low, high = ordered[index : index + 2]
        if high - low > max(low - ordered[0], ordered[-1] - high, tolerance):
            return [bool(number > low) for number in column]
    return observed


def _find_last_run(labels: Sequence[Hashable]) -> int:
    """Return where the last run starts, if `labels` are a few runs with rare outliers; else 0."""
    runs = _group_runs(labels, range(len(labels)))
    kept = [index for run in runs if len(run) >= _MIN_RUN_LENGTH for index in run]
    # A short sequence that varies at random often looks like one step and one outlier.
    max_outliers = (len(labels) - _MIN_RUN_LENGTH) // _EXAMS_PER_OUTLIER
    runs = _group_runs(labels, kept)
    is_stepwise = len(labels) - len(kept) <= max_outliers and 2 <= len(runs) <= 2 + max_outliers
    return runs[-1][0] if is_stepwise else 0


def _group_runs(labels: Sequence[Hashable], indices: Sequence[int]) -> list[list[int]]:
    return [list(run) for _, run in groupby(indices, labels.__getitem__)]
