from hypothesis import given
from hypothesis import strategies as st

from scanwarden.imaging.header import escape_pattern, matches_pattern


@given(st.text("aB*?[]!\\", min_size=1, max_size=8), st.text("aB*?[]!\\", max_size=8))
def test_an_escaped_pattern_matches_only_its_own_text(text, other):
    assert matches_pattern(escape_pattern(text), text)
    assert matches_pattern(escape_pattern(text), other) == (text.casefold() == other.casefold())
