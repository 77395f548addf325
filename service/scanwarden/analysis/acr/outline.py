"""Finds the circular edge of a phantom in one image, to a fraction of a pixel.

Points are (x, y) in millimetres from the first pixel, along a row and along a column.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from scanwarden.utils.arrays import Bools, Floats

_ANGLES = np.radians(np.arange(0, 360, 2))
_DIRECTIONS = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], axis=-1)
# An off-centre ellipse, to first order.
_HARMONICS = np.stack([_ANGLES**0, *_DIRECTIONS.T, np.cos(2 * _ANGLES), np.sin(2 * _ANGLES)], -1)
EDGE_STEP_MM = 0.25
_MIN_DIAMETER_MM, _MAX_DIAMETER_MM = 145, 215
_MIN_ASPECT_RATIO, _MIN_RIM_RATIO = 0.8, 0.7
_MIN_INLIER_FRACTION = 0.55
_OUTLIER_RATIO, _MAX_DISTORTION_MM = 4, 4
_SMOOTHING_RADIANS = np.radians(4)


@dataclass(frozen=True)
class Outline:
    """An ellipse, and the measured edge's distance from it along each ray."""

    centre: Floats  # (2,)
    axes: Floats  # (2, 2), maps the unit circle to the ellipse
    residuals: Floats  # (n_rays,); NaN where a bubble or an insert hides the edge

    @property
    def radius(self) -> float:
        """The mean radius."""
        return float(np.trace(self.axes) / 2)

    def find_edge(self, angle: float) -> Floats:
        """Return the edge point at `angle` radians. The ellipse stands in for a hidden edge."""
        direction = np.array([np.cos(angle), np.sin(angle)])
        separations = np.arccos(np.clip(_DIRECTIONS @ direction, -1, 1))
        weights = np.exp(-0.5 * (separations / _SMOOTHING_RADIANS) ** 2)
        weights *= np.isfinite(self.residuals)
        residual = weights @ np.nan_to_num(self.residuals) / max(weights.sum(), 1)
        point: Floats = self.centre + (direction @ self.axes @ direction + residual) * direction
        return point


def sample_image(image: Floats, spacing: Floats, points: Floats, order: int = 1) -> Floats:
    """Return `image` at `points` (..., 2), and zero outside it."""
    indices = np.moveaxis(points / spacing, -1, 0)[::-1]
    values: Floats = scipy.ndimage.map_coordinates(image, indices, float, order=order)
    return values


def find_falling_edges(profiles: Floats, levels: Floats, starts: Floats) -> Floats:
    """Return the fractional index where each profile first falls below its level, or NaN.

    `profiles` is (n, length). The search begins at the index in `starts` (n,).
    """
    excess = profiles - levels[:, None]
    is_crossing = (excess[:, :-1] >= 0) & (excess[:, 1:] < 0)
    is_crossing &= np.arange(is_crossing.shape[1]) >= starts[:, None]
    rows, indices = np.arange(len(profiles)), is_crossing.argmax(axis=1)
    before, after = excess[rows, indices], excess[rows, indices + 1]
    fractions = before / np.maximum(before - after, 1e-30)
    edges: Floats = np.where(is_crossing.any(axis=1), indices + fractions, np.nan)
    return edges


def locate_edges(profiles: Floats) -> Floats:
    """Return the distance (n,) along each outward profile at which half of the signal is left.

    `profiles` (n, length) are sampled every `EDGE_STEP_MM`. One without an edge gives NaN.
    """
    slopes = scipy.ndimage.gaussian_filter1d(profiles, 0.7 / EDGE_STEP_MM, axis=1, order=1)
    # The outermost strong edge: a wall of an insert lies further in, and a ghost is weaker.
    is_strong = slopes <= 0.6 * slopes.min(axis=1, keepdims=True)
    coarse = profiles.shape[1] - 1 - is_strong[:, ::-1].argmax(axis=1)
    depths = np.arange(2 / EDGE_STEP_MM, 5 / EDGE_STEP_MM).astype(int)
    inside, outside = (
        np.take_along_axis(profiles, np.clip(coarse[:, None] + x, 0, profiles.shape[1] - 1), 1)
        for x in (-depths, depths)
    )
    levels = np.quantile(inside, 0.6, axis=1) / 2
    edges = find_falling_edges(profiles, levels, coarse - 2.5 / EDGE_STEP_MM) * EDGE_STEP_MM
    # A film of water between the wall and an insert gives no level to measure at.
    is_deep = profiles[np.arange(len(profiles)), np.maximum(coarse - depths[0], 0)] < 3 * levels
    is_deep &= inside.min(axis=1) > 1.2 * levels
    return np.where(is_deep & (outside.mean(axis=1) < levels), edges, np.nan)


def find_outline(image: Floats, spacing: Floats) -> Outline | None:
    """Return the outline of the disc in `image`, or None unless it is as wide as an ACR phantom."""
    step = max(int(2 / spacing.max()), 1)
    coarse = scipy.ndimage.uniform_filter(image[::step, ::step], 3)
    # The lower threshold finds a side that a dead coil element has left dark.
    for fraction in (0.3, 0.1):
        rows, columns = np.nonzero(coarse > fraction * np.quantile(coarse, 0.98))
        if len(rows) < len(_ANGLES):
            continue
        low, high = np.quantile([columns, rows], [0.002, 0.998], axis=1) * step * spacing
        radius = float((high - low).max() / 2)
        is_round = (high - low).min() > _MIN_ASPECT_RATIO * 2 * radius
        if is_round and _MIN_DIAMETER_MM - 10 < 2 * radius < _MAX_DIAMETER_MM + 10:
            outline = _fit_outline(image, spacing, (low + high) / 2, radius, 20)
            if outline and _MIN_DIAMETER_MM < 2 * outline.radius < _MAX_DIAMETER_MM:
                is_filled = _has_flat_rim(image, spacing, outline)
                return refine_outline(image, spacing, outline) if is_filled else None
    return None


def refine_outline(image: Floats, spacing: Floats, estimate: Outline) -> Outline | None:
    """Return the outline of the disc in `image` that is near `estimate`, if there is one."""
    return _fit_outline(image, spacing, estimate.centre, estimate.radius, 14)


def _has_flat_rim(image: Floats, spacing: Floats, outline: Outline) -> bool:
    """Return whether the signal is even just inside the edge, where a head has its skull."""
    fractions = 1 - np.arange(3, 13)[:, None, None] / outline.radius
    points = outline.centre + fractions * (_DIRECTIONS @ outline.axes)
    signals = np.median(sample_image(image, spacing, points), axis=1)
    return bool(signals.min() > _MIN_RIM_RATIO * signals.max())


def _fit_outline(
    image: Floats, spacing: Floats, centre: Floats, radius: float, margin_mm: float
) -> Outline | None:
    distances = np.arange(radius - margin_mm, radius + margin_mm, EDGE_STEP_MM)
    points = centre + _DIRECTIONS[:, None] * distances[:, None]
    radii = distances[0] + locate_edges(sample_image(image, spacing, points))
    edges = centre + radii[:, None] * _DIRECTIONS
    # The border of the image is not an edge of the phantom.
    is_inside = ((edges > spacing) & (edges < (np.array(image.shape[::-1]) - 2) * spacing)).all(1)
    radii[~is_inside] = np.nan
    if (fit := _fit_harmonics(radii)) is None:
        return None
    (mean, x, y, cosine, sine), is_inlier = fit
    residuals = np.where(is_inlier, radii - _HARMONICS @ fit[0], np.nan)
    # Rays from an off-centre origin shorten the mean and add to the second harmonic.
    bias = np.array([[y * y, -x * y], [-x * y, x * x]]) / (2 * mean)
    axes = np.array([[mean + cosine, sine], [sine, mean - cosine]]) + bias
    return Outline(centre + np.array([x, y]), axes, residuals)


def _fit_harmonics(radii: Floats) -> tuple[Floats, Bools] | None:
    """Fit `radii` with the outliers rejected. Returns the coefficients and the inliers."""
    is_inlier = np.isfinite(radii)
    # A circle first, since an ellipse would bend towards a large bubble.
    for term_count, min_tolerance_mm in (
        (3, 8),
        (3, 5),
        (5, 3),
        (5, 2),
        (5, 1),
        (5, 0.4),
        (5, 0.4),
    ):
        if is_inlier.mean() < _MIN_INLIER_FRACTION:
            return None
        terms = _HARMONICS[:, :term_count]
        coefficients = np.linalg.lstsq(terms[is_inlier], radii[is_inlier])[0]
        errors = np.abs(radii - terms @ coefficients)
        # A bubble moves a short arc, whereas nonlinear gradients move most of the edge.
        tolerance_mm = min(_OUTLIER_RATIO * np.median(errors[is_inlier]), _MAX_DISTORTION_MM)
        is_inlier = errors < max(tolerance_mm, min_tolerance_mm)
    return (coefficients, is_inlier) if is_inlier.mean() >= _MIN_INLIER_FRACTION else None
