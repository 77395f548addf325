import numpy as np
import pytest

from scanwarden.cohort.features import CohortOptions, select_cohort
from scanwarden.cohort.population import fit_cohort_model
from scanwarden.cohort.table import FeatureTable
from scanwarden.errors import InputError
from scanwarden.ml.model_store import ModelStore
from scanwarden.schemas.report import Route


def build_random_table(row_count=40, texts=None, **columns):
    numbers = (
        dict(zip("ab", np.random.default_rng(0).normal(size=(2, row_count)), strict=True)) | columns
    )
    return FeatureTable(ids=[f"s{i}" for i in range(row_count)], numbers=numbers, texts=texts or {})


def test_unusable_columns_and_rows_are_excluded_with_a_reason():
    sparse = np.where(np.arange(40) < 9, np.arange(40), np.nan)
    table = build_random_table(
        texts={"site": ["x"] * 40},
        c=np.arange(40.0),
        same=np.ones(40),
        sex=np.arange(40.0) % 2,
        sparse=sparse,
        a_ref=np.arange(40.0),
        age=np.arange(40.0),
    )
    table.numbers["a"][:2] = table.numbers["b"][0] = np.nan
    cohort = select_cohort(table, CohortOptions(ignored=["AGE"]), ModelStore())
    assert (cohort.features, cohort.references) == (["a", "b", "c"], [("a", "a_ref")])
    expected_reasons = {
        "site": "text",
        "same": "constant",
        "sex": "too few",
        "sparse": "empty",
        "age": "chose",
    }
    assert all(reason in cohort.unused_columns[name] for name, reason in expected_reasons.items())
    assert (list(cohort.unused_rows), cohort.table.ids[0]) == (["s0"], "s1")


@pytest.mark.parametrize(
    ("table", "choices", "expected_message"),
    [
        (build_random_table(19), CohortOptions(), "too few rows for a mixture: 19"),
        (build_random_table(), CohortOptions(ignored=["z"]), "no such column as 'z'"),
        (build_random_table(), CohortOptions(ignored=["a", "b"]), "No column"),
        (
            build_random_table(lv_ef=np.linspace(0.4, 0.7, 40)),
            CohortOptions(route=Route.CARDIAC_SAX),
            "in percent",
        ),
        (
            build_random_table(
                20, **{f"x{i}": np.random.default_rng(i + 1).random(20) for i in range(20)}
            ),
            CohortOptions(),
            "too few rows for its 22",
        ),
    ],
)
def test_a_table_that_cannot_be_modelled_names_the_cause(table, choices, expected_message):
    with pytest.raises(InputError, match=expected_message):
        fit_cohort_model(select_cohort(table, choices, ModelStore()))


def test_an_extreme_value_ranks_first_and_masks_no_other_outlier():
    table = build_random_table(300)
    table.numbers["a"][7], table.numbers["b"][9], table.numbers["b"][11] = 1e12, 7, np.nan
    model = fit_cohort_model(select_cohort(table, CohortOptions(), ModelStore()))
    assert (list(model.ranking[:2]), model.select_outliers(1e-4)[9]) == ([7, 9], True)
    assert 1 / 301 <= model.p_values.min() == model.p_values[9] < 0.004
    assert [deviation.name for deviation in model.compute_row_deviations(11)] == ["a"]
