import pytest

from scanwarden.utils.tables import open_table


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_table_is_the_same_in_each_encoding_of_a_spreadsheet(encoding, tmp_path):
    (path := tmp_path / "a.csv").write_text("id\tGröße\nSüd\t1,5\n", encoding, newline="\r\n")
    with open_table(path) as table:
        cells = [table.columns, *(row.cells for row in table.rows)]
    assert cells == [["id", "Größe"], ["Süd", "1,5"]]
