import pytest

from scanwarden.errors import InputError
from scanwarden.runtime.protocols.rule_text import RuleText, format_rule, parse_rule


@pytest.mark.parametrize(
    ("key", "allowed", "inside", "outside"),
    [
        ("te_ms", "12 or 38", 38, 25),
        ("te_ms", "10 to 14.5", 14, 15),
        ("te_ms", "at most 14", 1, 15),
        ("voxel_mm", "1 x 1 x 4 to 1.2 x 1.2 x 5", (1.1, 1.1, 5), (1, 1, 3)),
        ("b_values", "0, 1000 or 0, 800", (0, 800), (0, 500)),
        ("coil", "HE1-4;NE1,2 or Body*", "Body 18", "HE1"),
    ],
)
def test_typed_text_gives_a_rule_that_formats_as_that_text(key, allowed, inside, outside):
    rule = parse_rule(key, text := RuleText(allowed=allowed, severity="fail"))
    assert (rule.allows_value(inside), rule.allows_value(outside)) == (True, False)
    assert format_rule(key, rule) == text


@pytest.mark.parametrize(
    ("key", "allowed", "tolerance", "message"),
    [
        ("te_ms", "12,5", "", "Echo time: '12,5' is not a number"),
        ("te_ms", "nan", "", "not a number"),
        ("te_ms", "-3", "", "no negative number"),
        ("te_ms", "12", "-1", "Echo time: tolerance"),
        ("voxel_mm", "1 x 1", "", "expected 3 number"),
        ("orientation", "transverse", "", "expected one of sagittal"),
        ("coil", "Body", "1", "it is text"),
        ("echo", "1", "", "echo: unknown key"),
    ],
)
def test_invalid_text_names_the_parameter_and_the_cause(key, allowed, tolerance, message):
    with pytest.raises(InputError, match=message):
        parse_rule(key, RuleText(allowed=allowed, tolerance=tolerance))
