import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from scanwarden.checks.protocol_files import format_protocol_toml, load_protocol
from scanwarden.training.protocol_changes import learn_current_rules
from scanwarden.training.protocols import create_literal_rule, learn_protocol

NUMBER = st.floats(0.01, 1e4)
STACK = st.fixed_dictionaries(
    {
        "vendor": st.sampled_from(["GE", 'a "b" \\ *']),
        "te_ms": NUMBER,
        "voxel_mm": st.tuples(NUMBER, NUMBER, NUMBER),
        "matrix": st.tuples(st.integers(1, 4096), st.integers(1, 4096)),
    }
)


@example([[{"matrix": (1, 1459)}], [{"matrix": (1, 1462)}]])
@given(st.lists(st.lists(STACK, min_size=1, max_size=1), min_size=1, max_size=12))
def test_a_learned_protocol_allows_its_exams_after_a_round_trip(tmp_path_factory, exams):
    path = tmp_path_factory.getbasetemp() / "learned.toml"
    path.write_text(
        format_protocol_toml(
            learn_protocol("n", {"protocol_name": create_literal_rule(["T2*"])}, exams), "c"
        )
    )
    protocol = load_protocol(path)
    assert not protocol.applies_to["protocol_name"].allows_value("T2 tse")
    for (stack,) in exams:
        variant_rules = [
            v.parameters
            for v in protocol.variants
            if v.when["vendor"].allows_value(stack["vendor"])
        ]
        rules = protocol.parameters | (variant_rules[0] if variant_rules else {})
        assert all(rules[key].allows_value(value) for key, value in stack.items())


def test_a_varying_parameter_gets_a_range_and_an_outlier_exam_is_found():
    rng, rejections = np.random.default_rng(0), []
    for _ in range(100):
        exams = {
            str(n): [{"tr_ms": tr, "te_ms": te} for te in (10, 80)]
            for n, tr in enumerate(rng.normal(3000, 150, 10))
        }
        rules = learn_protocol(
            "n", {"protocol_name": create_literal_rule(["x"])}, [*exams.values()]
        ).parameters
        rejections += [not rules["tr_ms"].allows_value(tr) for tr in rng.normal(3000, 150, 20)]
    assert np.mean(rejections) < 0.005
    assert not rules["tr_ms"].allows_value(5000)
    assert [rules["te_ms"].allows_value(te) for te in (10, 45, 80)] == [True, False, True]
    assert learn_current_rules([*exams.values()], {})[1] == {}
    exams["3"][0]["te_ms"] = 12
    assert learn_current_rules([*exams.values()], {})[1] == {
        3: "Echo time is 12 and 80, and 10 and 80 in the others."
    }
