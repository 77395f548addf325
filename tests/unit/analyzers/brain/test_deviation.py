import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from scanwarden.analysis.mni_template import load_mni_template
from scanwarden.analyzers.brain.deviation import attenuate_symmetry, get_cell_mask, mirror_maps
from scanwarden.analyzers.brain.scoring import Scoring

rngs = st.integers(0, 2**32 - 1).map(np.random.default_rng)


@given(rngs)
def test_only_symmetric_deviations_are_attenuated_and_less_near_the_midline(rng):
    lesion = np.zeros(get_cell_mask().sum())
    lesion[rng.integers(len(lesion))] = rng.normal()
    symmetric = lesion + mirror_maps(lesion)
    np.testing.assert_array_equal(attenuate_symmetry(lesion, Scoring()), lesion)
    midline_distance_mm = abs(np.argwhere(get_cell_mask())[np.flatnonzero(lesion)[0], 0] - 21.5) * 4
    expected_scale = 0.5 + 0.3 * np.exp(-(midline_distance_mm**2) / 200)
    np.testing.assert_allclose(
        attenuate_symmetry(symmetric, Scoring()), expected_scale * symmetric, rtol=1e-5
    )


def test_the_mirror_tolerance_attenuates_a_displaced_counterpart():
    grid = np.zeros(get_cell_mask().shape)
    grid[10, 25, 22] = grid[-11, 26, 22] = 4
    deviation = grid[get_cell_mask()]
    assert attenuate_symmetry(deviation, Scoring()).max() == 4
    assert attenuate_symmetry(deviation, Scoring(mirror_tolerance=1)).max() < 2.01


def test_erosion_removes_a_bright_sheet_and_keeps_a_bright_mass_and_missing_voxels():
    x, y, _ = (points := load_mni_template().points).T
    is_sheet, distance = np.abs(x + 30) < 2, np.linalg.norm(points - (30, 0, 10), axis=1)
    voxels = np.random.default_rng(0).normal(1, 0.05, len(points)) + (is_sheet | (distance < 12))
    voxels[y > 60] = np.nan
    plain, eroded = (Scoring(is_eroded=e).standardize_voxels(voxels) for e in (False, True))
    np.testing.assert_array_equal(np.isnan(eroded), y > 60)
    assert np.nanmedian(plain[is_sheet]) > 1.5 > np.nanmax(eroded[is_sheet & (np.abs(y) < 20)])
    assert eroded[distance < 6].min() > 1.5
