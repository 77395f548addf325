import numpy as np
import pytest

from scanwarden.imaging.body import Body


@pytest.mark.parametrize(
    ("height", "weight"),
    [(None, 70), (0, 70), (1.8, 80), (17500, 80), (70, 160), (180, 80_000), (np.nan, 80)],
)
def test_a_missing_or_implausible_size_gives_a_reason_and_no_bsa(height, weight):
    assert "height" in Body(height_cm=height, weight_kg=weight).surface_area
    assert Body(height_cm=180, weight_kg=80).surface_area == 2
