import numpy as np
import pytest

from scanwarden.analysis.protocol.rules import Rule
from scanwarden.training.protocol_changes import fit_rules_to_exam, learn_current_rules


def learn_rule(key, values, approved=None):
    rules, outliers = learn_current_rules([[{key: value}] for value in values], approved or {})
    return rules[key], list(outliers)


@pytest.mark.parametrize(
    ("key", "values", "allowed", "refused", "outliers"),
    [
        ("te_ms", [12] * 10 + [38] * 2, [38, 38.5], [12, 25, 40], []),
        ("te_ms", [12] * 60 + [38] * 2, [38], [12], []),
        ("te_ms", [12] * 2 + [38] * 60, [38], [12], []),
        ("te_ms", [12] * 10 + [38] * 4 + [20] * 3, [20], [12, 38], []),
        ("te_ms", [12] * 10 + [38] * 4 + [12] * 3, [12], [38], []),
        ("te_ms", [12] * 10 + [38], [12], [38], [10]),
        ("te_ms", [12] * 5 + [38] + [12] * 5 + [38] * 3, [38], [12], []),
        ("te_ms", [12] * 10 + [38, 38, 12, 38, 38], [38], [12], [12]),
        ("te_ms", [11.9, 12, 12.1] * 4 + [38.1, 37.9], [38], [12], []),
        ("tr_ms", [2900, 3100, 3000] * 4 + [5000, 5200, 5100], [4900, 5300], [3000], []),
        ("tr_ms", [2900, 3100, 3000] * 4 + [3200, 3200], [2900, 3200], [5000], []),
        ("coil", ["Head"] * 10 + ["Body"] * 2, ["Body"], ["Head"], []),
        ("coil", ["Head", "Neck", "Neck"] * 4, ["Head", "Neck"], ["Body"], []),
        ("voxel_mm", [(1, 1, 4)] * 10 + [(1, 1, 3)] * 3, [(1, 1, 3)], [(1, 1, 4)], []),
        ("b_values", [(0, 1000)] * 10 + [(0, 500, 800)] * 2, [(0, 500, 800)], [(0, 1000)], []),
    ],
)
def test_a_parameter_is_learned_since_its_last_change(key, values, allowed, refused, outliers):
    rule, found = learn_rule(key, values)
    assert [value for value in (*allowed, *refused) if rule.allows_value(value)] == allowed
    assert found == outliers


def test_variation_between_patients_is_rarely_taken_for_a_change():
    rng = np.random.default_rng(0)
    samples = [rng.normal(3000, 150, 12).round().tolist() for _ in range(50)]
    samples += [rng.choice([3000, 4000], 12).tolist() for _ in range(50)]
    results = [(values, *learn_rule("tr_ms", values)) for values in samples]
    narrowed = [
        not all(map(rule.allows_value, values)) and not out for values, rule, out in results
    ]
    assert sum(narrowed) <= 3


def test_a_refit_keeps_an_accepted_value_and_edited_rules():
    accepted = Rule(value=38, tolerance=0.76)
    assert learn_rule("te_ms", [12] * 10 + [38], {"te_ms": accepted}) == (accepted, [])
    edited = Rule(value=12, tolerance=3, severity="fail")
    rule, _ = learn_rule("te_ms", [12] * 10 + [38] * 2, {"te_ms": edited})
    assert rule == Rule(value=38, tolerance=3, severity="fail")


def test_an_accepted_scan_moves_or_widens_a_range():
    rules, exam = {"tr_ms": Rule(min=2700, max=3300), "coil": Rule(value="A")}, [{"tr_ms": 5000}]
    assert fit_rules_to_exam(rules, exam) == rules | {"tr_ms": Rule(min=4700, max=5300)}
    widened = fit_rules_to_exam(rules, exam, keeps_old_values=True)
    assert widened["tr_ms"] == Rule(min=2700, max=5100)
