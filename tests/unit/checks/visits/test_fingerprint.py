from itertools import permutations

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from scanwarden.checks.visits.fingerprint import Fingerprint, compute_fingerprint, is_copy


def generate_pixels(seed, shape=(1, 9, 41, 36)):
    rng = np.random.default_rng(seed)
    return np.round(2000 * gaussian_filter(rng.random(shape), 1) + rng.normal(0, 10, shape))


def is_found(first, second):
    first, second = map(compute_fingerprint, (first, second))
    second = Fingerprint.model_validate_json(second.model_dump_json())
    return bool(set(first.keys) & set(second.keys)) and is_copy(first, second)


@pytest.mark.parametrize("shape", [(1, 9, 41, 36), (3, 40, 40, 40), (1, 1, 64, 48), (1, 2, 33, 33)])
def test_a_copy_is_found_in_any_orientation_and_scale(shape):
    for seed, order in enumerate(permutations((1, 2, 3))):
        pixels, rng = generate_pixels(seed, shape), np.random.default_rng(seed)
        flipped = np.flip(pixels.transpose(0, *order), np.flatnonzero(rng.random(4) < 0.5))
        assert is_found(pixels, (flipped * rng.uniform(0.1, 9) - 50).astype(np.float32))
        assert is_found(pixels, np.round(flipped / pixels.max() * 255))


def test_a_defaced_copy_is_found():
    pixels = generate_pixels(0)
    defaced = pixels.copy()
    defaced[:, :, :12, :12] = 0
    assert is_found(pixels, defaced)


@pytest.mark.parametrize("seed", range(5))
def test_a_repeat_that_differs_only_by_slight_noise_is_no_copy(seed):
    pixels = generate_pixels(seed)
    repeat = np.round(pixels + np.random.default_rng(9).normal(0, 0.5, pixels.shape))
    assert not is_copy(compute_fingerprint(pixels), compute_fingerprint(repeat))


def test_blank_and_tiny_images_and_masks_have_no_fingerprint():
    pixels = generate_pixels(0)
    for image in (0 * pixels, np.nan * pixels, pixels > 1000, pixels[:, :, :8, :8]):
        assert compute_fingerprint(image) is None
