"""MRIQC's signal, noise and contrast measurements, computed on the scan's original voxels."""

import math
from functools import cache

import numpy as np
from nibabel.affines import apply_affine

from scanwarden.analysis.measurements import Values
from scanwarden.analysis.mni_template import load_mni_template
from scanwarden.analyzers.brain.head import StrippedBrain
from scanwarden.analyzers.brain.tissues import GREY, WHITE
from scanwarden.imaging.noise import estimate_noise_level
from scanwarden.imaging.resampling import smooth_voxels
from scanwarden.imaging.volume import Volume
from scanwarden.utils.arrays import Bools, Floats, Ints

_STRIDE = 5
_MIN_DEEP_WHITE = 0.9
_AIR_SAMPLES = 100_000
# An ellipsoid around the template's center, beyond any scalp. Only its upper half avoids the body.
_HEAD_RADII_MM = np.array([108, 128, 108])
_MIN_AIR_VOXELS = 200
_MAX_ZEROED_AIR = 0.2
# The noise standard deviation in a magnitude image's air, as a fraction of the true value.
_RAYLEIGH = math.sqrt(2 - math.pi / 2)
_THICK_SLICE_RATIO = 2


def measure_intensities(brain: StrippedBrain, volume: Volume, *, has_air: bool) -> Values:
    """Return the intensity measurements of `volume`; those of the background only if `has_air`."""
    template, tissues, pose = load_mni_template(), brain.tissues, brain.found.alignment.pose
    posterior, shading = tissues.probabilities[:, ::_STRIDE].T, tissues.shading[::_STRIDE]
    to_indices = np.linalg.solve(volume.affine, np.vstack([pose, [0, 0, 0, 1]]))
    indices = np.round(apply_affine(to_indices, template.points[::_STRIDE])).astype(int)
    inner = ((indices > 0) & (indices < np.array(volume.voxels.shape) - 1)).all(axis=1)
    usable = inner & (posterior.sum(axis=1) > 0.5)
    indices, posterior, shading = indices[usable], posterior[usable], shading[usable]

    values = volume.voxels[tuple(indices.T)] / shading
    (grey, grey_std), (white, white_std) = (
        _compute_median_and_std(values[_select_confident_voxels(posterior[:, tissue])])
        for tissue in (GREY, WHITE)
    )
    difference, level = max(abs(white - grey), 1e-6), float(np.median(shading))
    air: Values = {}
    air_std = 0.0
    if has_air:
        air, air_std = _measure_air(volume, np.linalg.inv(to_indices), white * level, level)
    low, high = np.quantile(shading, (0.05, 0.95)) / level
    fractions = np.bincount(posterior.argmax(axis=1), minlength=3) / len(posterior)
    fluid_fraction, grey_fraction, white_fraction = 100 * fractions
    deep = _get_deep_white_mask()[::_STRIDE][usable]
    return {
        **air,
        "snr_wm": white / white_std,
        "noise": 100 * estimate_noise_level(volume, indices[deep], shading[deep]),
        "cnr": difference / math.hypot(grey_std, white_std, air_std / level),
        "cjv": (grey_std + white_std) / difference,
        "fwhm": estimate_fwhm(volume, indices, shading),
        "inu_range": high - low,
        "csf_fraction": fluid_fraction,
        "gm_fraction": grey_fraction,
        "wm_fraction": white_fraction,
    }


def compute_efc(voxels: Floats) -> float:
    """Return Atkinson's entropy focus criterion: 0 for one nonzero voxel, 1 for equal `voxels`."""
    fractions = voxels[voxels > 0] / np.linalg.norm(voxels)
    root = math.sqrt(voxels.size)
    return float(-np.sum(fractions * np.log(fractions)) / (root * math.log(root)))


@cache
def _get_deep_white_mask() -> Bools:
    """Return a mask (n_voxels,) of deep white matter, the most uniform tissue in any contrast."""
    template = load_mni_template()
    return smooth_voxels(template.white, 1)[template.mask] > _MIN_DEEP_WHITE


def _select_confident_voxels(posterior: Floats) -> Bools:
    """Return a mask of the half of a tissue's voxels with the highest `posterior`."""
    is_confident: Bools = posterior >= np.quantile(posterior, 1 - posterior.mean() / 2)
    return is_confident


def _compute_median_and_std(values: Floats) -> tuple[float, float]:
    return float(np.median(values)), float(values.std()) + 1e-6


def _measure_air(
    volume: Volume, to_template: Floats, white: float, level: float
) -> tuple[Values, float]:
    """Return the measurements that need the background, and its standard deviation."""
    # Sample at random: in resampled scans, the noise level alternates between slices.
    indices = np.random.default_rng(0).integers(volume.voxels.shape, size=(_AIR_SAMPLES, 3))
    voxels = volume.voxels[tuple(indices.T)].astype(float)
    points = apply_affine(to_template, indices)
    is_air = (np.linalg.norm(points / _HEAD_RADII_MM, axis=1) > 1) & (points[:, 2] > 0)
    air, names = voxels[is_air], ("snr", "fber", "efc")
    # A stripped brain is often cropped too, which leaves too little air to detect the zeroing.
    if air.size < _MIN_AIR_VOXELS and np.mean(voxels <= 0) <= _MAX_ZEROED_AIR:
        return dict.fromkeys(names, "the field of view holds too little air"), 0
    if air.size < _MIN_AIR_VOXELS or np.mean(air <= 0) > _MAX_ZEROED_AIR:
        return dict.fromkeys(names, "the background is zeroed"), 0
    # Values above four times the median are ears, padding or ghosts, and almost never noise.
    std = float(air[air <= 4 * np.median(air)].std())
    if std == 0:
        return dict.fromkeys(names, "the background is filled with one value"), 0
    values = (_RAYLEIGH * white / std, (level / np.median(air)) ** 2, compute_efc(voxels))
    return dict(zip(names, values, strict=True)), std


def estimate_fwhm(volume: Volume, indices: Ints, shading: Floats) -> float:
    """Return the FWHM in mm from the correlation of adjacent voxels at `indices` (Forman 1995)."""
    values, widths = volume.voxels[tuple(indices.T)] / shading, []
    for step, spacing in zip(np.eye(3, dtype=int), volume.spacing, strict=True):
        if spacing <= _THICK_SLICE_RATIO * volume.spacing.min():
            difference = volume.voxels[tuple((indices + step).T)] / shading - values
            correlation = np.clip(1 - difference.var() / (2 * values.var() + 1e-12), 1e-3, 1 - 1e-6)
            widths.append(spacing * math.sqrt(-2 * math.log(2) / math.log(correlation)))
    return float(np.mean(widths))
