import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from scanwarden.analyzers.cardiac.acquisition import measure_phase_lag, measure_slice_shift
from scanwarden.analyzers.cardiac.borders import trace_borders
from scanwarden.analyzers.cardiac.cleaning import clean_labels
from scanwarden.analyzers.cardiac.motion import (
    compute_radii_and_thicknesses,
    compute_radius_disparity,
    compute_thickness_disparity,
    displace_points,
    select_middle_slices,
)
from scanwarden.analyzers.cardiac.shape import measure_shape
from scanwarden.analyzers.cardiac.unets import compute_jacobian_determinant, warp_to_end_diastole
from scanwarden.analyzers.cardiac.view import View, create_heart_view
from scanwarden.schemas.cardiac_labels import LV, MYOCARDIUM, RV, is_base_first

ONE_MM = np.ones(2)
CENTER = np.array([80.3, 79.6])
angles = st.floats(-3, 3)
spacings = st.tuples(st.floats(0.7, 1.9), st.floats(0.7, 1.9)).map(np.array)


def compute_offsets(center, spacing=ONE_MM):
    return np.moveaxis(np.indices((160 / spacing).astype(int)), 0, -1) * spacing - center


def build_ring_labels(inner=25, outer=33, spacing=ONE_MM, rv_angle=0):
    """Return the labels of a circular LV, with an adjacent circular RV of radius 15 mm."""
    rv_center = CENTER + (outer + 13) * np.array([np.cos(rv_angle), np.sin(rv_angle)])
    labels = RV * (np.linalg.norm(compute_offsets(rv_center, spacing), axis=-1) < 15)
    radius = np.linalg.norm(compute_offsets(CENTER, spacing), axis=-1)
    labels[radius < outer], labels[radius < inner] = MYOCARDIUM, LV
    return labels.astype(np.uint8)


def compute_rmd_and_tmd(flows, rv_angle):
    borders = trace_borders(np.stack([build_ring_labels()] * len(flows)), ONE_MM, rv_angle)
    at_ed = np.stack([borders.inner, borders.outer], axis=1)
    points = np.stack([at_ed, displace_points(at_ed, np.moveaxis(flows, -1, 1))])
    radii, thicknesses = compute_radii_and_thicknesses(points[:, :, 0], points[:, :, 1])
    return compute_radius_disparity(radii), compute_thickness_disparity(thicknesses)


@given(spacings)
def test_shape_features_of_a_cylinder_with_uneven_slices(spacing):
    labels = np.array([[build_ring_labels(r, 33, spacing)] * 3 for r in (25, 15)])
    values = measure_shape(labels, spacing, np.array([8.0, 10, 12]), bsa=2.0)
    cavity, wall = np.pi * 25**2 * 0.03, np.pi * (33**2 - 25**2) * 0.03
    expected = {"lv_edv": cavity, "lv_edv_index": cavity / 2, "lv_mass": 1.05 * wall, "lv_ef": 64}
    assert {name: values[name] for name in expected} == pytest.approx(expected, rel=0.03)
    thickness = trace_borders(labels[0], spacing, 0).thickness
    assert thickness.mean() == pytest.approx(8, abs=0.3)
    assert thickness.max() < 8 + spacing.max()


@given(angles, spacings)
def test_the_view_faces_the_rv_and_holds_the_whole_heart(angle, spacing):
    labels = build_ring_labels(spacing=spacing, rv_angle=angle)
    view = create_heart_view(labels[None], spacing)
    indices = view.compute_indices(np.argwhere(labels) * spacing)
    assert view.angle == pytest.approx(angle, abs=0.03)
    assert 5 < indices.min() < indices.max() < view.pixels - 6


@given(angles, st.floats(50, 300))
def test_view_indices_are_the_inverse_of_view_points(angle, side):
    view = View(centre=CENTER, angle=angle, side_mm=side, pixels=6)
    assert view.compute_indices(view.compute_points()) == pytest.approx(
        np.moveaxis(np.indices((6, 6)), 0, -1)
    )


@given(st.floats(0.4, 1), st.floats(0.4, 1), st.floats(-9, 9), angles)
def test_rmd_is_the_difference_in_contraction_regardless_of_translation(a, b, drift, angle):
    flows = np.stack([(scale - 1) * compute_offsets(CENTER) + drift for scale in (a, b)])
    rmd, tmd = compute_rmd_and_tmd(flows, angle)
    assert rmd == pytest.approx(abs(a - b), abs=0.01)
    assert tmd < 0.06  # the discretization error for a uniform wall


@given(st.floats(0.1, 0.6), angles)
def test_one_sided_thickening_gives_the_closed_form_tmd(amplitude, rv_angle):
    """The wall thickens by 1 + A cos(angle from the first segment's middle), outwards."""
    offsets = compute_offsets(CENTER)
    radius = np.linalg.norm(offsets, axis=-1, keepdims=True)
    cosine = np.cos(np.arctan2(offsets[..., 1:], offsets[..., :1]) - rv_angle - np.pi / 6)
    flow = offsets / radius * (radius - 25) * amplitude * cosine
    rmd, tmd = compute_rmd_and_tmd(flow[None], rv_angle)
    # The mean of a cosine over the 60 degrees around its peak is 3 / pi.
    assert tmd == pytest.approx(2 * amplitude * 3 / np.pi, rel=0.05, abs=0.03)
    assert rmd < 0.01


def test_a_tenth_of_the_slices_at_the_base_and_a_fifth_at_the_apex_are_left_out():
    borders = trace_borders(
        np.stack([0 * build_ring_labels()] + [build_ring_labels()] * 10), ONE_MM, 0
    )
    assert list(select_middle_slices(borders).slices) == list(range(2, 9))


def test_warping_follows_the_flow_and_a_reflection_has_negative_area_change():
    image = torch.zeros(1, 1, 8, 8)
    image[0, 0, 5, 3] = 1
    flow = torch.tensor([2.0, -1]).view(1, 2, 1, 1).expand(1, 2, 8, 8)
    assert warp_to_end_diastole(image, flow)[0, 0].nonzero().tolist() == [[3, 4]]
    mirror = torch.stack([-2 * torch.arange(8.0)[:, None].expand(8, 8), torch.zeros(8, 8)])[None]
    assert (
        compute_jacobian_determinant(flow).unique().item(),
        compute_jacobian_determinant(mirror).unique().item(),
    ) == (1, -1)


def test_cleaning_drops_the_atria_and_stray_parts_and_keeps_the_apex():
    atrium, apex = build_ring_labels(inner=24, outer=24), build_ring_labels(inner=0, outer=9)
    atrium[60:100, 50:56] = MYOCARDIUM
    ventricles = np.stack([build_ring_labels(), build_ring_labels(20, 28), apex * (apex != RV)])
    labels = np.concatenate([[build_ring_labels(), atrium, atrium * (atrium != RV)], ventricles])
    labels[4, :6, :6], labels[4, -6:, :6] = LV, RV
    result = clean_labels(labels)
    assert not result[:3].any()
    assert (result[3:] == ventricles).all()
    assert (is_base_first(ventricles), is_base_first(ventricles[::-1])) == (True, False)


@given(st.integers(1, 5), st.floats(-20, 20), st.floats(-0.5, 0.5))
def test_a_shifted_slice_is_measured_against_a_slanted_axis(index, shift, slope):
    depths = np.array([0.0, 10, 20, 26, 36, 50, 60])
    centers = np.outer(depths, [slope, 0.1])
    centers[index, 0] += shift
    assert measure_slice_shift(centers, depths) == pytest.approx(abs(shift), abs=1e-6)


@given(st.integers(-9, 9))
def test_phase_lag_is_the_fraction_of_the_beat_by_which_a_slice_is_late(frames):
    areas = np.outer(3 + np.cos(np.linspace(0, 2 * np.pi, 20, endpoint=False)), range(5, 11))
    areas[:, 2] = np.roll(areas[:, 2], frames)
    assert measure_phase_lag(areas) == pytest.approx(5 * abs(frames), abs=1e-6)
