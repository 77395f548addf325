import numpy as np

from scanwarden.analyzers.brain.signature.texture import TEXTURE_FEATURE_COUNT
from scanwarden.checks.scanner_baseline import find_closer_scanner, is_texture_outlier
from scanwarden.ml.mahalanobis import RegularizedGaussian


def test_identical_scanners_are_not_distinguished_and_a_different_one_is():
    rng = np.random.default_rng(0)
    mixing = rng.normal(0, 0.05, (8, TEXTURE_FEATURE_COUNT))

    def sample_textures(count, offset=0):
        return rng.normal(size=(count, 8)) @ mixing + rng.normal(
            offset, 0.03, (count, TEXTURE_FEATURE_COUNT)
        )

    own, twin, other = (
        RegularizedGaussian.fit(sample_textures(20, offset)) for offset in (0, 0, 0.1)
    )
    genuine = sample_textures(300)
    assert 0.7 < np.median([own.compute_distance(x) for x in genuine]) < 1.4
    assert (
        sum(
            is_texture_outlier(x, own) or find_closer_scanner(x, own, [twin, other]) is not None
            for x in genuine
        )
        < 4
    )
    assert {find_closer_scanner(x, own, [twin, other]) for x in sample_textures(50, 0.1)} == {1}
    assert all(is_texture_outlier(x, own) for x in sample_textures(50, 0.3))
