import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scanwarden.analysis.measurements import build_measurements
from scanwarden.analyzers.phantom.measures import measure_phantom
from scanwarden.imaging.volume import Volume
from scanwarden.pipeline.registry import CATALOG
from tests.support.dicom import analyze_paths, build_axial_series, save_datasets


@given(st.floats(30, 300), st.floats(0, 0.3), st.floats(0, 0.03))
def test_phantom_measurements_match_the_simulated_values(snr, slope, ghost):
    x, y = np.mgrid[-128:128, -128:128]
    disc = (np.hypot(x, y) < 90) * 1000.0
    image = disc * (1 + slope * x / 70) + ghost * np.roll(disc, 128, axis=1)
    noisy = image[:, :, None] + np.random.default_rng(0).normal(0, 1000 / snr, (256, 256, 2))
    noisy[:, :, 0] -= image  # beyond the phantom's end
    values = measure_phantom(Volume(voxels=np.abs(noisy), affine=np.diag([1, 1, 10, 1])))
    assert values["phantom_snr"] == pytest.approx(snr, rel=0.06)
    assert values["phantom_uniformity"] == pytest.approx(100 * (1 - slope), abs=3)
    assert values["phantom_ghosting"] == pytest.approx(100 * ghost, abs=100 / snr + 0.3)


@given(
    st.tuples(st.integers(1, 40), st.integers(1, 40), st.integers(1, 3)),
    st.floats(0.1, 20),
    st.sampled_from([0, 0.01, 1]),
    st.sampled_from([-5, 0, 5]),
)
def test_a_degenerate_phantom_gives_values_or_reasons(shape, pixel_mm, noise, level):
    voxels = np.random.default_rng(0).normal(level, noise, shape).astype(np.float32)
    values = measure_phantom(Volume(voxels=voxels, affine=np.diag([pixel_mm, pixel_mm, 5, 1])))
    assert (
        build_measurements([CATALOG.measurements[name] for name in values], values).keys()
        == values.keys()
    )


def test_a_series_too_large_for_a_volume_is_skipped_without_an_error(tmp_path):
    save_datasets(build_axial_series([0, 5], PixelSpacing=[150, 150]), tmp_path)
    assert analyze_paths(tmp_path)[0].verdict == "skipped"
