import numpy as np

from scanwarden.ml.selection import select_features


def test_the_second_of_a_linearly_or_nonlinearly_redundant_pair_is_dropped():
    x, y, noise = np.random.default_rng(0).normal(size=(3, 300))
    names = ["x", "y", "minus_x", "y_squared"]
    selection = select_features(np.column_stack([x, y, 0.5 * noise - x, y**2]), names)
    assert selection.kept == ["x", "y"]
    assert [(p.first, abs(p.pearson) > 0.8) for p in selection.dropped] == [
        ("x", True),
        ("y", False),
    ]
