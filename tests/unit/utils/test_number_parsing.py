from hypothesis import given
from hypothesis import strategies as st

from scanwarden.utils.number_parsing import parse_number_candidates


@given(st.floats(-1e12, 1e12), st.sampled_from(["{!r}", "{:,.4f}", "{:.8e}"]), st.booleans())
def test_a_number_is_parsed_in_any_format(number, number_format, has_decimal_comma):
    text = number_format.format(number)
    swapped = text.translate(str.maketrans(".,", ",.")) if has_decimal_comma else text
    assert parse_number_candidates(swapped)["," if has_decimal_comma else "."] == float(
        text.replace(",", "")
    )
