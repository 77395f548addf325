"""The uniformity, ghosting and SNR of slice 7 of the ACR phantom."""

import numpy as np
import scipy

from scanwarden.analysis.acr.recognition import AcrSeries
from scanwarden.analysis.acr.view import NotMeasurableError, View
from scanwarden.analyzers.phantom.measures import measure_snr
from scanwarden.analyzers.phantom.panels import Outcome, Panel, Shape, trace_ellipse
from scanwarden.imaging.noise import estimate_noise_in_uniform_region
from scanwarden.utils.arrays import Bools, Floats

UNIFORM_SLICE = 7
_SMALL_RADIUS_MM = np.sqrt(100 / np.pi)
_NOTCH_HALF_WIDTH_MM, _NOTCH_DEPTH_MM = 9, 20
_MAX_BUBBLE_DEPTH_MM = 30
# An ellipse of 10 cm2, with axes of 4 to 1.
_GHOST_HALF_LENGTH_MM, _GHOST_HALF_WIDTH_MM = 35.7, 8.9
_MIN_GHOST_HALF_WIDTH_MM, _CLEARANCE_MM = 1.5, 3.5


def measure_uniformity(series: AcrSeries) -> Outcome:
    """Return the percent integral uniformity, from the extreme means of 1 cm2 in the region."""
    view = series.get_slice(UNIFORM_SLICE).view
    y, x = np.mgrid[-105:106, -105:106].astype(float)
    image = view.sample(x, y)
    kernel = np.hypot(*np.mgrid[-5:6, -5:6]) <= _SMALL_RADIUS_MM
    centres = scipy.ndimage.binary_erosion(_select_region(series, image, x, y, 1), kernel)
    means = scipy.ndimage.correlate(image, kernel / kernel.sum())[centres]
    low, high = means.min(), means.max()
    uniformity = float(100 * (1 - (high - low) / (high + low)))
    points = np.stack([x[centres], y[centres]], axis=1)
    panel = Panel(
        title="Uniformity, slice 7",
        caption=f"{uniformity:.1f}%: high {high:.4g}, low {low:.4g}",
        view=view,
        window=(low - 0.5 * (high - low), high + 0.1 * (high - low)),
        shapes=[
            Shape(_trace_region(series)),
            Shape(trace_ellipse(points[means.argmax()], _SMALL_RADIUS_MM), 1, "high"),
            Shape(trace_ellipse(points[means.argmin()], _SMALL_RADIUS_MM), 2, "low"),
        ],
    )
    return Outcome({"phantom_uniformity": uniformity}, [panel])


def measure_ghosting(series: AcrSeries) -> Outcome:
    """Return the ghosting ratio in %, from the air on the four sides of the phantom."""
    item, region = series.get_slice(UNIFORM_SLICE), select_pixel_region(series)
    view = View(item.view.image, item.view.spacing, item.outline.centre)
    image, coordinates = view.image, view.compute_pixel_coordinates()
    signal = float(image[region].mean())
    means, shapes, has_signal = [], [], False
    for axis in (0, 1):
        side_means = []
        for sign in (-1, 1):
            inner = item.outline.axes[axis, axis] + _CLEARANCE_MM
            outer = (sign * coordinates[axis]).max() - _CLEARANCE_MM
            half_width = min((outer - inner) / 2, _GHOST_HALF_WIDTH_MM)
            if half_width < _MIN_GHOST_HALF_WIDTH_MM:
                continue
            centre = np.roll([sign * min((inner + outer) / 2, inner + 15), 0], axis)
            radii = np.roll([half_width, _GHOST_HALF_LENGTH_MM], axis)
            air = image[np.hypot(*((coordinates.T - centre) / radii).T) <= 1]
            side_means.append(float(air.mean()))
            has_signal |= bool(air.any())
            shapes.append(Shape(trace_ellipse(centre, radii), axis + 1, f"{air.mean():.3g}"))
        if not side_means:
            raise NotMeasurableError("the field of view holds too little air")
        means.append(np.mean(side_means))
    # Air can round to zero, but only if the noise does too.
    if not has_signal and estimate_noise_in_uniform_region(image, region) > signal / 1000:
        raise NotMeasurableError("the background is zeroed")
    ghosting = float(100 * abs(means[0] - means[1]) / signal)
    panel = Panel(
        title="Ghosting, slice 7",
        caption=f"{ghosting:.2f}% of a signal of {signal:.4g}",
        view=view,
        bounds=(-130, 130, -130, 130),
        window=(0, max(4 * float(max(means)), signal / 100)),
        shapes=shapes,
    )
    return Outcome({"phantom_ghosting": ghosting}, [panel])


def measure_acr_snr(series: AcrSeries, repeat: Floats | None) -> Outcome:
    """Return the SNR of slice 7, by subtraction if `repeat` is a second image of that slice."""
    view, region = series.get_slice(UNIFORM_SLICE).view, select_pixel_region(series)
    snr, method = measure_snr(view.image, region, repeat)
    if isinstance(snr, str):
        raise NotMeasurableError(snr)
    reference = scipy.ndimage.uniform_filter(view.image, 5) if repeat is None else repeat
    noise = view.image - reference
    panel = Panel(
        title="SNR, noise of slice 7",
        caption=f"{snr:.0f}, {method}",
        view=View(noise, view.spacing, view.origin, view.basis),
        window=(-4 * float(noise[region].std()), 4 * float(noise[region].std())),
        shapes=[Shape(_trace_region(series))],
    )
    return Outcome({"phantom_snr": snr}, [panel])


def select_pixel_region(series: AcrSeries) -> Bools:
    """Return the pixels of slice 7 that are in the large region."""
    view = series.get_slice(UNIFORM_SLICE).view
    x, y = view.compute_pixel_coordinates()
    return _select_region(series, view.image, x, y, float(view.spacing.min()))


def _select_region(series: AcrSeries, image: Floats, x: Floats, y: Floats, step_mm: float) -> Bools:
    """Return the large region, without the notch and without a bubble at the wall."""
    size = series.size
    is_notch = (np.abs(x) < _NOTCH_HALF_WIDTH_MM) & (y < _NOTCH_DEPTH_MM - size.radius_mm)
    is_air = image < 0.2 * scipy.ndimage.maximum_filter(image, int(41 / step_mm))
    is_air &= np.hypot(x, y) > size.radius_mm - _MAX_BUBBLE_DEPTH_MM
    is_air = scipy.ndimage.maximum_filter(is_air, 2 * int(3 / step_mm) + 1)
    is_inside = np.hypot(x, y - size.region_offset_mm) <= _compute_region_radius(series)
    region: Bools = is_inside & ~is_notch & ~is_air
    return region


def _compute_region_radius(series: AcrSeries) -> float:
    return float(np.sqrt(100 * series.size.region_cm2 / np.pi))


def _trace_region(series: AcrSeries) -> Floats:
    return trace_ellipse((0, series.size.region_offset_mm), _compute_region_radius(series))
