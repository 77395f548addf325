"""Search ignores case and accents."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scanwarden.utils.search_text import build_search_text, parse_search_query


def is_found(query, text):
    stored = build_search_text(text)
    return all(any(word in stored for word in words) for words in parse_search_query(query))


@pytest.mark.parametrize(
    "pair",
    [
        ("Müller^José", "muller, JOSE"),
        ("Müller", "Mueller"),
        ("Łukasz Sørensen", "lukasz sorensen"),
        ("O\u2019Brien", "O'Brien"),
        ("Y\u0131lmaz Strauß", "YILMAZ STRAUSS"),
        ("Nguyễn", "Nguye\u0302\u0303n"),
    ],
)
def test_spellings_find_each_other(pair):
    assert is_found(*pair)
    assert is_found(*pair[::-1])
    assert not is_found(pair[0], "Miller")


@given(st.text())
def test_any_text_finds_itself(text):
    assert is_found(text, text)
