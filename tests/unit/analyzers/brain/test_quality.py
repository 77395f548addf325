import numpy as np
import pytest
from scipy import ndimage

from scanwarden.analyzers.brain.quality.field_of_view import measure_cut_area
from scanwarden.analyzers.brain.quality.findings import adjust_limits, check_quality
from scanwarden.analyzers.brain.quality.ghosting import measure_ghosts
from scanwarden.analyzers.brain.quality.intensities import compute_efc, estimate_fwhm
from scanwarden.imaging.mp2rage import has_uni_background
from scanwarden.imaging.volume import Volume

INNER_INDICES = np.argwhere(np.ones((40, 40, 40))) + 4


def build_sphere(radius_mm, size=64):
    return np.linalg.norm(np.indices([size] * 3) - size / 2 + 0.5, axis=0) * 2 < radius_mm


def build_2_mm_volume(voxels):
    return Volume(voxels=voxels.astype(np.float32), affine=np.diag([2.0, 2, 2, 1]))


@pytest.mark.parametrize("fwhm_mm", [5, 8])
def test_the_smoothness_of_blurred_noise_is_its_kernel(fwhm_mm):
    noise = np.random.default_rng(0).normal(size=(48, 48, 48))
    blurred = build_2_mm_volume(ndimage.gaussian_filter(noise, fwhm_mm / 2.355 / 2))
    assert estimate_fwhm(blurred, INNER_INDICES, np.ones(len(INNER_INDICES))) == pytest.approx(
        fwhm_mm, rel=0.07
    )


def test_entropy_focus_is_0_for_one_voxel_and_1_for_a_uniform_image():
    assert compute_efc(np.eye(1, 100)[0]) == 0
    assert compute_efc(np.full(100, 7.0)) == pytest.approx(1)


@pytest.mark.parametrize(("axis", "period", "fraction"), [(0, 2, 0.1), (1, 4, 0.2), (2, 2, 0)])
def test_a_ghosts_strength_is_measured(axis, period, fraction):
    texture = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(64, 64, 64)), 0.5)
    head = build_sphere(50) * (1 + texture)
    ghosted = head + fraction * np.roll(head, 64 // period, axis)
    ghost, smear = measure_ghosts(build_2_mm_volume(ghosted))
    assert (ghost, smear) == (pytest.approx(fraction, abs=0.025), pytest.approx(0, abs=0.01))


def test_phase_errors_in_k_space_are_measured_as_smear():
    rng = np.random.default_rng(0)
    head = build_sphere(50) * (1 + 0.3 * rng.normal(size=(64, 64, 64)))
    phases = np.exp(1j * rng.normal(0, 1, 64) * (rng.random(64) < 0.3))
    assert (
        measure_ghosts(build_2_mm_volume(np.abs(np.fft.ifft(np.fft.fft(head) * phases))))[1] > 0.015
    )


@pytest.mark.parametrize(
    ("missing_region", "side"), [(np.s_[:, :, 47:], "top"), (np.s_[:17], "left side")]
)
def test_the_cut_surface_of_a_sphere_has_the_area_of_a_disc(missing_region, side):
    mask = build_sphere(50).astype(float)
    mask[missing_region] = np.nan
    assert measure_cut_area(build_2_mm_volume(mask)) == (
        pytest.approx(np.pi * (5**2 - 3**2), rel=0.06),
        side,
    )


@pytest.mark.parametrize(
    ("measure", "value", "code"),
    [
        ("snr", 5, "quality.noise"),
        ("noise", 7, "quality.noise"),
        ("cnr", 0.5, "quality.contrast"),
        ("cjv", 2, "quality.contrast"),
        ("gm_fraction", 10, "quality.tissues"),
        ("wm_fraction", 10, "quality.tissues"),
        ("fber", 5, "quality.background"),
        ("efc", 0.95, "quality.background"),
    ],
)
def test_each_measure_has_its_finding(measure, value, code, settings):
    limits = settings.limits["quality"]
    values = {name[4:]: "not measured" for name in limits} | {measure: value}
    (finding,) = check_quality(values, adjust_limits(limits, np.full(3, 2), is_t1=True), "top")
    assert (finding.code, finding.severity, finding.kind) == (code, "review", "acquisition")
    is_exempt = not check_quality(values, adjust_limits(limits, np.ones(3), is_t1=False), "top")
    assert is_exempt == (measure == "noise" or code in ("quality.contrast", "quality.tissues"))


@pytest.mark.parametrize(("slice_mm", "is_flagged"), [(1, True), (7, False)])
def test_a_thick_slice_stack_may_end_within_one_slice_of_the_vertex(slice_mm, is_flagged, settings):
    limits = adjust_limits(settings.limits["quality"], np.array([1, slice_mm, 1]), is_t1=False)
    assert bool(check_quality({"cut_area": 40}, limits, "top")) == is_flagged


@pytest.mark.parametrize(
    ("configured", "slice_mm", "is_t1", "expected"),
    [(0.75, 1.2, True, 0.75), (0.75, 2, True, 0.92), (0.75, 1, False, 0.92), (5, 2, True, 1)],
)
def test_scans_unlike_the_rated_ones_have_a_higher_motion_limit(
    configured, slice_mm, is_t1, expected, settings
):
    limits = settings.limits["quality"] | {"max_motion": configured}
    adjusted = adjust_limits(limits, np.array([1, slice_mm, 1]), is_t1=is_t1)
    assert adjusted["max_motion"] == pytest.approx(expected)


@pytest.mark.parametrize("noise_std", [0.01, 0.3, 3])
def test_magnitude_noise_of_any_level_is_not_a_uni_background(noise_std):
    rng, signal = np.random.default_rng(0), np.pad(np.ones((20, 20, 20)), 10)
    real, imaginary = rng.normal(0, noise_std, (2, *signal.shape))
    assert not has_uni_background(np.hypot(signal + real, imaginary))
    assert has_uni_background(np.where(signal, 0.3, rng.uniform(-0.5, 0.5, signal.shape)))
