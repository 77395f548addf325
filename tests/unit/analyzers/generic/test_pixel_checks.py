"""Each synthetic fault gets its own name, and normal features of MR images get none."""

from functools import cache

import numpy as np
import pytest
import scipy

from scanwarden.analyzers.generic.checks import run_checks
from scanwarden.analyzers.generic.definitions import ZIPPER
from scanwarden.analyzers.generic.faults import Fault, describe_images
from scanwarden.analyzers.generic.images import ScanImages
from scanwarden.analyzers.generic.measures import measure_images
from scanwarden.analyzers.generic.zippers import find_zipper_plane
from scanwarden.imaging.series import ImageSeries
from tests.support import artefacts

SIZE, SLICE_COUNT = 96, 6
ROWS, COLUMNS = np.mgrid[-1 : 1 : SIZE * 1j, -1 : 1 : SIZE * 1j]
OUTLINE = (ROWS / 0.85) ** 2 + (COLUMNS / 0.75) ** 2 < 1


@cache
def build_anatomy():
    """Return a textured ellipse (slice, row, column) with left-right symmetry."""
    field = np.random.default_rng(0).normal(size=(SLICE_COUNT, SIZE, SIZE))
    field = scipy.ndimage.gaussian_filter(field + 0.6 * field[..., ::-1], (0.7, 2, 2))
    return OUTLINE * (1 + 0.3 * np.tanh(2 * field / field.std()))


def add_noise(pixels, sigma=0.02):
    real, imaginary = np.random.default_rng(1).normal(0, sigma, (2, *pixels.shape))
    return np.hypot(pixels + real, imaginary)


def build_scan(pixels, is_present=None, **attributes):
    pixels = (500 * pixels.reshape(-1, *pixels.shape[-3:])).astype(np.float32)
    series = ImageSeries(
        pixels=pixels,
        is_present=np.ones(pixels.shape[:2], bool) if is_present is None else is_present,
        affine=np.diag([2.0, 2, 5, 1]),
        images={},
    )
    return ScanImages(series=series, **attributes)


def find_faults(pixels, **attributes):
    outcomes = run_checks(build_scan(pixels, **attributes), (), {})
    return {
        definition.code.removeprefix("quality."): outcome
        for definition, outcome in outcomes.items()
        if isinstance(outcome, Fault)
    }


def find_indices(pixels, **attributes):
    return {
        code: sorted(fault.indices) for code, fault in find_faults(pixels, **attributes).items()
    }


@pytest.fixture
def volume():
    return add_noise(build_anatomy())


@pytest.fixture
def rng():
    return np.random.default_rng(2)


NORMAL_EDITS = {
    "none": lambda volume: volume,
    "surface coil": lambda volume: volume * np.exp(1.5 * ROWS),
    "masked air": lambda volume: volume * OUTLINE,
    "zero padding": lambda volume: np.pad(volume, [(2, 2), (0, 0), (20, 20)]),
    "saturation band": lambda volume: add_noise(volume * np.where(abs(ROWS + 0.2) < 0.15, 0.05, 1)),
    "no air": lambda volume: volume[:, 24:72, 24:72],
    "six bits": lambda volume: np.round(volume * 40),
    "z-scores": lambda volume: (volume - volume.mean()) / volume.std(),
    "raised background": lambda volume: volume + 1,
    "one slice": lambda volume: volume[:1],
    "interpolated": lambda volume: scipy.ndimage.zoom(volume, (1, 2, 2)),
}


@pytest.mark.parametrize("name", NORMAL_EDITS)
def test_normal_features_raise_nothing(volume, name):
    assert find_faults(NORMAL_EDITS[name](volume)) == {}


def test_a_shaded_phantom_with_a_grid_and_flat_ends_raises_nothing():
    volume = np.repeat(OUTLINE[None] * np.exp(0.5 * ROWS), SLICE_COUNT, axis=0)
    volume[2, ::8] = volume[2, :, ::8] = volume[0] = 0
    assert find_faults(add_noise(volume, 0.005), is_from_scanner=True) == {}


@pytest.mark.parametrize("amplitude", [0.1, 0.8])
@pytest.mark.parametrize("inject", artefacts.SPIKE_INJECTORS)
def test_a_spike_is_named_with_its_slice(volume, rng, inject, amplitude):
    volume[4] = inject(volume[4], amplitude, rng)
    assert find_indices(volume) == {"spike": [4]}


def test_a_spike_is_found_in_one_image_of_a_long_series(volume, rng):
    series = add_noise(np.repeat(volume[None], 40, axis=0))
    series[29, 1] = artefacts.add_kspace_spikes(series[29, 1], 0.2, rng)
    assert find_indices(series) == {"spike": [29 * SLICE_COUNT + 1]}


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("inject", artefacts.ZIPPER_INJECTORS)
def test_a_zipper_is_named_with_its_position(volume, rng, inject, axis):
    faulty = np.stack([inject(image, 0.2, rng, 30) for image in volume])
    faults = find_faults(faulty.mT if axis else faulty)
    assert list(faults) == ["zipper"]
    assert faults["zipper"].line == (axis, pytest.approx(30, abs=1))
    assert len(faults["zipper"].indices) == SLICE_COUNT


def test_a_zipper_in_one_slice_is_named_with_it(volume, rng):
    volume[1] = artefacts.add_noisy_band(volume[1], 0.4, rng, 60)
    assert find_indices(volume) == {"zipper": [1]}


def test_a_line_that_ends_at_the_skin_is_no_zipper(volume):
    volume[:, :, 48] += 0.5 * OUTLINE[:, 48]
    assert find_faults(volume) == {}


@pytest.mark.parametrize("sigma", [0, 0.02, 0.5])
def test_blank_slices_are_named(volume, sigma):
    volume[2:4] = add_noise(0 * volume[2:4], sigma)
    assert find_indices(volume) == {"blank": [2, 3]}


def test_an_empty_last_slice_is_blank_only_if_it_comes_from_the_scanner(volume):
    volume[-1] = 0
    assert find_indices(volume, is_from_scanner=True) == {"blank": [SLICE_COUNT - 1]}
    assert find_indices(volume, is_from_scanner=False) == {}


def test_an_absent_image_is_not_blank(volume):
    volume[3] = 0
    assert find_faults(volume, is_present=np.arange(SLICE_COUNT)[None] != 3) == {}


def test_an_empty_frame_of_a_single_slice_is_blank(volume):
    frames = np.repeat(volume[None, :1], 5, axis=0)
    frames[2] = 0
    assert find_indices(frames) == {"blank": [2]}


def test_a_dark_slice_is_signal_loss(volume):
    volume[3] *= 0.4
    assert find_indices(volume) == {"signal_loss": [3]}


@pytest.mark.parametrize(
    "gain",
    [np.where(ROWS < 0, 0.4, 1), 1 - 0.85 * np.exp(-((COLUMNS - 0.7) ** 2 + ROWS**2) / 0.5)],
    ids=["half", "element"],
)
def test_a_dark_region_is_signal_loss(volume, gain):
    assert list(find_faults(volume * gain)) == ["signal_loss"]


def test_a_dark_back_is_signal_loss_in_a_head_only(volume):
    faulty = volume * (0.25 + 0.75 * scipy.special.expit(8 * ROWS))
    assert "back of the head" in find_faults(faulty, is_head=True)["signal_loss"].summary
    assert find_faults(faulty) == {}


@pytest.mark.parametrize(("shift", "text"), [(SIZE // 2, "50%"), (SIZE // 4, "25%")])
def test_a_ghost_is_named_with_its_shift(volume, shift, text):
    faults = find_faults(artefacts.add_ghost(volume, 0.15, shift))
    assert list(faults) == ["ghosting"]
    assert f"shifted by {text}" in faults["ghosting"].summary


def test_motion_is_sought_along_the_phase_axis(volume, rng):
    faulty = np.stack([artefacts.add_motion(image, 2, rng) for image in volume])
    assert list(find_faults(faulty, phase_axis=0)) == ["motion"]
    assert "motion" not in find_faults(faulty, phase_axis=1)


def test_folded_anatomy_is_wrap_but_cropped_anatomy_is_not(volume):
    assert list(find_faults(artefacts.fold_rows(volume, 18, 78))) == ["wrap"]
    assert find_faults(volume[:, 18:78]) == {}


@pytest.mark.parametrize("sigma", [0, 0.1])
def test_without_an_object_the_other_checks_do_not_run(sigma):
    pixels = np.pad(add_noise(np.zeros((3, SIZE, SIZE)), sigma), [(0, 0), (0, 0), (9, 9)])
    missing_signal, *others = run_checks(build_scan(pixels), (), {}).values()
    assert "No object is visible" in missing_signal.summary
    assert set(others) == {"the images show no object"}


def test_the_measurements_follow_noise_and_blur_but_not_scale():
    flat = np.repeat(OUTLINE[None] * 1.0, 3, axis=0)
    clean, noisy, scaled, blurred = (
        measure_images(build_scan(pixels))
        for pixels in (
            add_noise(flat, 0.02),
            add_noise(flat, 0.04),
            add_noise(flat, 0.02) * 37,
            add_noise(scipy.ndimage.gaussian_filter(flat, (0, 1, 1)), 0.02),
        )
    )
    assert (clean["image_snr"], noisy["image_snr"]) == pytest.approx((50, 25), rel=0.1)
    assert noisy["image_noise"] == pytest.approx(2 * clean["image_noise"], rel=0.05)
    assert blurred["image_sharpness"] < 0.6 * clean["image_sharpness"]
    assert scaled == pytest.approx(clean, rel=0.01)


def test_masked_air_has_no_noise_measurement(volume):
    assert measure_images(build_scan(volume * OUTLINE))["image_noise"].endswith("no unmasked air")


@pytest.mark.parametrize(
    ("indices", "expected"),
    [
        ([3], "slice 4 of volume 1"),
        ([21, 24, 25, 26], "slices 2, 5-7 of volume 2"),
        ([0, 20], "slice 1 of all volumes"),
        (range(0, 20, 2), "slices 1, 3, 5, 7, 9, 11, 13, 15 and 2 more of volume 1"),
        (range(40), "all images"),
    ],
)
def test_images_are_counted_from_one(indices, expected):
    assert describe_images(build_scan(np.zeros((2, 20, 1, 1))), indices) == expected


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(12))
def test_degenerate_series_give_valid_outcomes(seed):
    rng = np.random.default_rng(seed)
    shape = (rng.integers(1, 3), rng.choice([1, 2, 5, 33]), *rng.choice([32, 33, 71], 2))
    pixels = rng.normal(rng.choice([0, 3]), 1, shape) * (
        rng.random(shape) < rng.choice([1e-3, 0.5, 1])
    )
    pixels = scipy.ndimage.uniform_filter(pixels, rng.choice([1, 9]), axes=(2, 3))
    pixels[..., : rng.choice([0, 16, 31])] = 0
    is_present = rng.random(shape[:2]) < 0.8
    is_present[0, 0] = True
    pixels *= is_present[..., None, None] * rng.choice([1e-12, 1, 1e25])
    scan = build_scan(pixels, is_present, is_head=True)
    faults = [item for item in run_checks(scan, (), {}).values() if isinstance(item, Fault)]
    assert all(is_present.flat[list(fault.indices)].all() and fault.indices for fault in faults)
    assert all(isinstance(value, str) or value >= 0 for value in measure_images(scan).values())


@pytest.mark.parametrize(("row", "column"), [(0, -0.5), (-0.5, 0.5), (0.5, 0.5)])
def test_a_dead_coil_element_is_named_on_either_side(volume, row, column):
    squared_distances = (ROWS - row) ** 2 + (COLUMNS - column) ** 2
    gain = 1 - 0.85 * np.exp(-squared_distances / 0.3)
    assert list(find_faults(add_noise(volume * gain))) == ["signal_loss"]


def test_a_dark_organ_within_bright_fat_is_no_signal_loss(volume):
    is_organ = (ROWS / 0.4) ** 2 + ((COLUMNS + 0.3) / 0.25) ** 2 < 1
    assert find_faults(volume * np.where(is_organ, 0.3, 1)) == {}


def test_missing_images_of_a_diffusion_series_are_no_signal_loss(volume):
    series = np.stack([volume, 0.3 * volume])
    series[:, 2] = series[1, 2], 0 * series[1, 2]
    is_present = series.any(axis=(2, 3))
    assert find_faults(series, is_present=is_present, is_echo_planar=True) == {}


@pytest.mark.parametrize(("axis", "noun"), [(1, "rows"), (2, "columns")])
def test_blank_slices_of_a_reoriented_volume_are_named(volume, axis, noun):
    volume.swapaxes(0, axis)[30:33] = 0
    assert f"{noun} 31-33" in find_faults(volume)["blank"].summary


def test_a_resampled_volume_may_end_in_a_trace_of_the_anatomy(volume):
    volume[-1] *= 0.02
    assert find_faults(volume) == {}


def test_a_zipper_that_fills_a_slice_of_a_3d_volume_is_named():
    volume = add_noise(scipy.ndimage.zoom(build_anatomy()[:, ::2, ::2], (11, 1, 1), order=1))
    scan = build_scan(volume)
    scan.series.affine[2, 2] = 2
    assert find_zipper_plane(scan) is None
    scan.series.pixels[0, 20] = 500 * add_noise(volume[20], 0.3)
    assert run_checks(scan, (), {})[ZIPPER].indices == [20]


def test_the_side_opposite_a_bright_tumour_is_no_signal_loss(volume):
    is_tumour = OUTLINE & (np.hypot(ROWS, COLUMNS - 0.6) < 0.45)
    assert find_faults(volume * np.where(is_tumour, 2.3, 1)) == {}
