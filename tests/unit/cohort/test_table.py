import numpy as np
import pytest

from scanwarden.cohort.features import CohortOptions, select_cohort
from scanwarden.cohort.table import read_features
from scanwarden.errors import InputError
from scanwarden.ml.model_store import ModelStore


@pytest.fixture
def read_table_text(tmp_path):
    def read_table_text(text):
        (tmp_path / "table.csv").write_text(text, newline="")
        return read_features(tmp_path / "table.csv")

    return read_table_text


@pytest.mark.parametrize(
    "text",
    [
        "id,lv_ef,Size\n007,61.5,1234.5\nb,,-2\n",
        "\ufeffID;LV EF (%);Size\r\n007;61,5;1.234,5\r\n;;\r\nb;#N/A;\u22122\r\n",
        'Our cohort, 2026\n\n,lv-ef,Size,\n007,61.5%,"1,234.5",\nb,NA,-2e0,\nTotal,61.5,1232.5,',
        "sep=\t\nid\tLV_EF\tSize\n007\t61,500\t1 234,5\nb\t-\t-2",
    ],
)
def test_tables_in_common_csv_dialects_are_read(read_table_text, text):
    table = read_table_text(text)
    assert (table.ids, list(table.numbers)) == (["007", "b"], ["lv_ef", "Size"])
    np.testing.assert_array_equal(list(table.numbers.values()), [[61.5, np.nan], [1234.5, -2]])


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("id,x\na,1\nb,2\na,3", "'a' is a duplicate, on lines 2 and 4"),
        ("id,x\na,1\n,2", "line 3: its first column has no ID"),
        ("id,x\na,1\nb,2\nc,3 mL", "line 4: '3 mL' in x is not a number"),
        ("id;x\na;1,234\nb;2", "'1,234' in x may have a decimal mark or"),
        ("id,x\na,1e200", "too large"),
        ("id,x,X\na,1,2", "more than one column named 'x'"),
        ("a,1,2\nb,3,4", "no header"),
        ("", "not a table"),
        ("lv_edv,lv_esv,lv_ef\n150,60,60\n140,70,50", "'lv_edv', holds measurements"),
        ("volume,x\n150.5,60\n140.25,70", "'volume', holds measurements"),
        ("id" + ",x" * 600 + "\na" + ",1" * 600, "limit of 500 columns"),
    ],
)
def test_a_bad_table_names_the_cause(read_table_text, text, expected_message):
    with pytest.raises(InputError, match=expected_message):
        read_table_text(text)


@pytest.mark.parametrize("name", ["SD", "Sum", "Mean", "Count"])
def test_a_subject_named_like_a_statistic_is_kept(read_table_text, name):
    assert read_table_text(f"id,x,y\na,1,20\nb,3,70\n{name},9,31").ids == ["a", "b", name]


def test_summary_rows_are_listed_as_unused(read_table_text):
    values = np.random.default_rng(0).normal(50, 9, (30, 2)).round(1)
    statistics = {"Mean": values.mean(axis=0), "SD": values.std(axis=0, ddof=1)}
    rows = {f"s{index}": row for index, row in enumerate(values)} | statistics
    table = read_table_text(
        "id,x,y\n" + "".join(f"{name},{x:.2f},{y:.2f}\n" for name, (x, y) in rows.items())
    )
    assert (
        len(table.ids),
        list(select_cohort(table, CohortOptions(), ModelStore()).unused_rows),
    ) == (
        30,
        ["Mean", "SD"],
    )


def test_an_unnamed_row_index_is_not_taken_for_the_ids(read_table_text):
    table = read_table_text(",id,x\n0,1001,5.5\n1,1002,6.5")
    assert (table.ids, list(table.numbers)) == (["1001", "1002"], ["x"])
