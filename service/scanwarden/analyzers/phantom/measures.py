"""The daily measurements of a phantom, on its most uniform slice. They follow the ACR's tests."""

import numpy as np
import scipy

from scanwarden.analysis.measurements import Values
from scanwarden.analysis.snr_pairs import compute_subtraction_snr
from scanwarden.imaging.masks import select_largest_component
from scanwarden.imaging.noise import estimate_noise_in_uniform_region, estimate_tissue_level
from scanwarden.imaging.volume import Volume
from scanwarden.utils.arrays import Bools, Floats

_MEASUREMENT_NAMES = ("phantom_snr", "phantom_uniformity", "phantom_ghosting")
_MAX_SLICES = 24
_THRESHOLD_FRACTION = 0.3
# The ACR's large region is 200 cm2 of a phantom of 284.
_REGION_FRACTION = 0.7
_SMALL_REGION_MM = 10
_CLEARANCE_MM = 6
_MIN_PIXELS = 50
_MAX_ZEROED_AIR = 0.9


def measure_phantom(volume: Volume) -> Values:
    """Return the SNR, uniformity and ghosting of `volume`, or the reason for each missing one."""
    spacing, slice_count = volume.spacing[:2], volume.voxels.shape[2]
    images = np.moveaxis(volume.voxels, 2, 0)[:: -(-slice_count // _MAX_SLICES)]
    threshold = _THRESHOLD_FRACTION * estimate_tissue_level(images)
    masks = [
        scipy.ndimage.binary_fill_holes(select_largest_component(image > threshold))
        for image in images
    ]
    max_area = max(mask.sum() for mask in masks)
    candidates = [
        (image, mask, _find_inner_region(mask, spacing))
        for image, mask in zip(images, masks, strict=True)
        if mask.sum() >= max(0.8 * max_area, 4 * _MIN_PIXELS)
    ]
    if not candidates:
        return dict.fromkeys(_MEASUREMENT_NAMES, "the phantom is too small")
    image, mask, region = min(candidates, key=lambda c: _measure_texture(c[0], c[2]))
    # Exclude air bubbles and inserts.
    region = region & scipy.ndimage.binary_erosion(image > threshold, iterations=2)
    if region.sum() < _MIN_PIXELS:
        return dict.fromkeys(_MEASUREMENT_NAMES, "the phantom has no uniform slice")
    signal = float(image[region].mean())
    window = np.maximum(np.round(_SMALL_REGION_MM / spacing), 1).astype(int)
    centres = scipy.ndimage.minimum_filter(region, window)
    means = scipy.ndimage.uniform_filter(image, window)[centres if centres.any() else region]
    return {
        "phantom_snr": measure_snr(image, region)[0],
        "phantom_uniformity": float(100 * (1 - np.ptp(means) / (means.max() + means.min()))),
        "phantom_ghosting": _measure_ghosting(image / signal, mask, spacing),
    }


def measure_snr(
    image: Floats, region: Bools, repeat: Floats | None = None
) -> tuple[float | str, str]:
    """Return the SNR in `region`, or why it has none, and the method.

    The noise is that of the difference from `repeat`, unless the two are the same image.
    """
    if repeat is not None and repeat[region].any():
        snr = compute_subtraction_snr(image[region], repeat[region])
        if snr is not None:
            return snr, "by subtraction of a repeat"
    # Estimate noise inside the phantom, since many scanners suppress it in air.
    noise = estimate_noise_in_uniform_region(image, region)
    return float(
        image[region].mean()
    ) / noise if noise else "the image has no noise", "from one image"


def _find_inner_region(mask: Bools, spacing: Floats) -> Bools:
    depth = scipy.ndimage.distance_transform_edt(mask, spacing)
    region: Bools = depth >= np.quantile(depth[mask], 1 - _REGION_FRACTION)
    return region


def _measure_texture(image: Floats, region: Bools) -> float:
    """Return the relative variation in `region` after a high-pass filter removes coil shading."""
    detail = image - scipy.ndimage.uniform_filter(image, 9)
    return float(detail[region].std() / image[region].mean())


def _measure_ghosting(image: Floats, mask: Bools, spacing: Floats) -> float | str:
    """Return the difference, in %, between the air beside the phantom along the two axes."""
    is_air = scipy.ndimage.distance_transform_edt(~mask, spacing) > _CLEARANCE_MM
    widths = [mask.sum(axis=axis, keepdims=True) for axis in (0, 1)]
    sides = [image[is_air & (width > 0.9 * width.max())] for width in widths]
    if min(map(len, sides)) < _MIN_PIXELS:
        return "the field of view holds too little air"
    if np.mean(np.concatenate(sides) <= 0) > _MAX_ZEROED_AIR:
        return "the background is zeroed"
    return float(100 * abs(sides[0].mean() - sides[1].mean()))
