"""Measures the acquisition quality of a cine."""

import numpy as np

from scanwarden.analysis.measurements import Values
from scanwarden.analyzers.cardiac.borders import WallBorders
from scanwarden.analyzers.cardiac.heart import Heart
from scanwarden.analyzers.cardiac.motion import N_FRAMES, TOO_FEW_FRAMES, select_middle_slices
from scanwarden.imaging.cine_grid import Cine
from scanwarden.imaging.noise import estimate_noise_near_edges
from scanwarden.schemas.cardiac_labels import LV, MYOCARDIUM, select_left_ventricle
from scanwarden.utils.arrays import Floats, Ints

# Slices within this distance of an end of the stack show where the heart ends.
_NEAR_END_MM = 12
# A slice whose cavity area changes by less may be infarcted, and lag for that reason.
_MIN_CONTRACTION = 0.25


def measure_grid(cine: Cine) -> Values:
    """Return the slice spacing and timing measurements of `cine`."""
    gaps = np.diff(cine.depths)
    values: Values = {"slice_spacing": float(gaps.max()), "spacing_spread": float(np.ptp(gaps))}
    if cine.trigger_times is None or not np.ptp(cine.trigger_times, axis=0).all():
        return values | dict.fromkeys(("phase_ms", "rr_spread"), "the scan has no trigger times")
    # With retrospective gating, the time between phases follows each breath-hold's heart rate.
    intervals = np.diff(cine.trigger_times, axis=0).mean(axis=0)
    median_interval = np.median(intervals)
    rr_spread = 100 * np.abs(intervals / median_interval - 1).max()
    return values | {"phase_ms": float(median_interval), "rr_spread": float(rr_spread)}


def measure_acquisition(heart: Heart, ed_borders: WallBorders) -> Values:
    """Return the coverage, alignment, contrast, uncertainty and phase lag of `heart`."""
    middle = select_middle_slices(ed_borders)
    cavity_areas = np.count_nonzero(heart.labels[:, middle.slices] == LV, axis=(2, 3))
    return {
        **_estimate_missing_ends(heart),
        "slice_shift": measure_slice_shift(
            ed_borders.outer.mean(axis=1), heart.depths[ed_borders.slices]
        ),
        **_measure_contrast(heart, middle),
        "contour_uncertainty": 100 * heart.uncertainty,
        "phase_lag": measure_phase_lag(cavity_areas),
    }


def _estimate_missing_ends(heart: Heart) -> dict[str, float]:
    """Estimate the length of ventricle, in mm, beyond each end of the stack.

    Each estimate combines the network's predicted level with the ventricular area in the end slice.
    The base is assessed at ES, when it has left the first slice of a complete stack.
    """
    ed, es = (np.count_nonzero(heart.labels[frame], axis=(1, 2)) for frame in (heart.ed, heart.es))
    predicted_base = _estimate_overhang(heart.levels[1, :, 0], heart.depths)
    predicted_apex = _estimate_overhang(heart.levels[0, :, 1], heart.depths[-1] - heart.depths)
    # The coefficients were tuned on ACDC's stacks, with and without 20 mm cropped from each end.
    base = 0.5 * predicted_base + 20 * (es[0] / max(es.max(), 1) - 0.5)
    apex = 0.2 * predicted_apex + 40 * (ed[-1] / ed.max() - 0.12)
    return {"missing_base": max(base, 0), "missing_apex": max(apex, 0)}


def _estimate_overhang(levels: Floats, distances: Floats) -> float:
    return float((levels - distances)[distances <= _NEAR_END_MM].mean())


def measure_slice_shift(centres: Floats, depths: Floats) -> float:
    """Return the largest distance of `centres` (slice, 2) from the line between its neighbors."""
    fractions = (depths[1:-1] - depths[:-2]) / (depths[2:] - depths[:-2])
    expected = centres[:-2] + fractions[:, None] * (centres[2:] - centres[:-2])
    return float(np.linalg.norm(centres[1:-1] - expected, axis=1).max())


def measure_phase_lag(areas: Ints) -> float | str:
    """Return the largest lag of a slice's cavity `areas` (frame, slice), in % of the cycle."""
    if len(areas) < N_FRAMES:
        return TOO_FEW_FRAMES
    contracting = areas[:, np.ptp(areas, axis=0) > _MIN_CONTRACTION * areas.max(axis=0)]
    if contracting.shape[1] < 3:
        return "too few slices contract enough to be timed"
    phasors = np.exp(1j * np.angle(np.fft.rfft(contracting, axis=0)[1]))
    lags = np.abs(np.angle(phasors[:, None] / phasors))
    return float(100 * np.median(lags, axis=1).max() / (2 * np.pi))


def _measure_contrast(heart: Heart, middle: WallBorders) -> dict[str, float]:
    """Return the blood-to-myocardium contrast and CNR at ED, as medians over the slices."""
    ratios, ed_images = [], heart.cine.compute_signal(heart.ed)
    for index in middle.slices:
        image = ed_images[heart.order[index]][heart.box]
        labels = heart.labels[heart.ed, index]
        blood, wall = (np.median(image[labels == label]) for label in (LV, MYOCARDIUM))
        noise = estimate_noise_near_edges(image, select_left_ventricle(labels))
        ratios.append((blood - wall) / np.maximum([blood + wall, noise], 1e-30))
    contrast, cnr = np.median(ratios, axis=0)
    return {"blood_contrast": contrast, "blood_cnr": cnr}
