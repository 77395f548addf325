import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scanwarden.analysis.mni_template import load_mni_template
from scanwarden.analyzers.brain.rena import get_core_mask
from scanwarden.analyzers.brain.tissue_fit import compute_partial_r2
from scanwarden.analyzers.brain.tissues import segment_tissues
from tests.support.dicom import build_synthetic_head

rngs = st.integers(0, 2**32 - 1).map(np.random.default_rng)


def remove_shading(voxels):
    return voxels / segment_tissues(voxels).shading


@pytest.mark.parametrize("signals", [(150, 500, 800), (1000, 550, 350), (100, 700, 550)])
def test_tissues_are_found_in_any_contrast(signals):
    template = load_mni_template()
    fluid = 1 - template.grey - template.white
    truth = np.argmax([fluid, template.grey, template.white], axis=0)[template.mask]
    voxels = np.array(signals)[truth] + np.random.default_rng(0).normal(0, 25, len(truth))
    shading = np.exp(template.points[:, 2] / 300)
    tissues = segment_tissues(voxels * shading)
    assert (tissues.probabilities.argmax(axis=0) == truth).mean() > 0.97
    assert np.std(np.log(tissues.shading / shading)) < 0.02


@given(rngs)
def test_the_explained_fraction_is_a_partial_r_squared(rng):
    design = rng.normal(size=(200, 7))
    values = design @ rng.normal(size=7) + rng.normal(size=200)
    shading, full = (np.linalg.lstsq(design[20:, :n], values[20:])[1][0] for n in (4, 7))
    values[:20] = np.nan
    assert compute_partial_r2(design, values[None])[0] == pytest.approx(
        1 - full / shading, abs=1e-3
    )


def test_normalization_removes_scale_and_coil_shading():
    voxels, points = (
        build_synthetic_head().voxels[load_mni_template().mask],
        load_mni_template().points,
    )
    shaded = 1e4 * voxels * np.exp(points[:, 1] / 100 + (points[:, 0] / 150) ** 2)
    assert np.abs(remove_shading(shaded) - remove_shading(voxels))[get_core_mask()].max() < 0.03
