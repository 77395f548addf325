"""Generates images of a head, a beating heart and a phantom, without patient data."""

import numpy as np
import scipy
from numpy.random import Generator

from scanwarden.analysis.mni_template import load_mni_template
from scanwarden.utils.arrays import Floats

CINE_PIXEL_MM, CINE_SLICE_MM = 1.6, 10
_WALL_MM = 8
_COARSE_STEP, _DISPLACEMENT_VOXELS = 4, 0.8
_CINE_SIZE, _CINE_SLICES, _CINE_PHASES = 160, 10, 16


def add_rician_noise(image: Floats, sigma: float, rng: Generator) -> Floats:
    """Return the magnitude of `image` plus complex Gaussian noise of deviation `sigma`."""
    real, imaginary = sigma * rng.standard_normal((2, *image.shape), np.float32)
    magnitude: Floats = np.hypot(image + real, imaginary)
    return magnitude


def generate_head(*, lesion: bool = False) -> Floats:
    """Return the MNI template as a T1 with skull and scalp: 2 mm voxels, in RAS order."""
    template, pad = load_mni_template(), 10
    grey, white, brain = (np.pad(x, pad) for x in (template.grey, template.white, template.brain))
    distance_mm = scipy.ndimage.distance_transform_edt(
        scipy.ndimage.gaussian_filter(brain, 2) < 0.4, 2
    )
    image = 520 * grey + 830 * white + 170 * np.clip(brain - grey - white, 0, 1)
    # A uniform scalp would be detected as ghosting, so vary its depth and intensity.
    depth, shading = (_generate_smooth_noise(image.shape, 3, seed) for seed in (1, 2))
    layers = np.interp(distance_mm + depth, (0, 3, 6, 9, 12, 15), (0, 70, 70, 900, 700, 0))
    layers *= np.exp(0.2 * shading)
    image *= 1 + 0.03 * _generate_smooth_noise(image.shape, 0.8, 3)
    image = image + layers * (1 - brain)
    if lesion:
        offsets = np.indices(image.shape).T - np.array(image.shape) / 2 - (13, 12, 12)
        image *= np.interp(np.linalg.norm(offsets, axis=-1).T, (6, 9), (0.5, 1))
    volume: Floats = image.astype(np.float32)
    return volume


def deform_head(head: Floats, seed: int) -> Floats:
    """Return `head` (x, y, z) under a smooth random displacement, as another person's head."""
    coarse_shape = tuple(-(-size // _COARSE_STEP) for size in head.shape)
    zoom = np.divide(head.shape, coarse_shape)
    coordinates = np.indices(head.shape, np.float32)
    for axis in range(3):
        field = _generate_smooth_noise(coarse_shape, 1, 3 * seed + axis)
        coordinates[axis] += _DISPLACEMENT_VOXELS * scipy.ndimage.zoom(field, zoom, order=1)
    deformed: Floats = scipy.ndimage.map_coordinates(head, coordinates, order=1)
    return deformed


def generate_cine(*, radius_mm: float = 27, ejection_fraction: float = 0.66) -> Floats:
    """Return a bright-blood short-axis cine, base to apex, as (phase, slice, row, column)."""
    y, x = (np.indices((_CINE_SIZE, _CINE_SIZE)) - _CINE_SIZE / 2) * CINE_PIXEL_MM
    chest = np.hypot(x / 122, (y - 18) / 104)
    background = np.interp(
        chest, (0, 0.76, 0.78, 0.87, 0.89, 0.98, 1), (25, 25, 130, 130, 520, 520, 0)
    )
    background = np.where((np.hypot(x + 45, y - 85) < 62) & (chest < 0.77), 170, background)
    frames = np.empty((_CINE_PHASES, _CINE_SLICES, *x.shape), np.float32)
    for phase, index in np.ndindex(frames.shape[:2]):
        time = np.interp(phase / _CINE_PHASES, (0, 0.38, 0.75, 1), (0, 1, 0.2, 0))
        level, contraction = (index + 0.3) / _CINE_SLICES, np.sin(np.pi / 2 * time) ** 2
        image = _draw_ventricles(
            background, x - 8, y, level, contraction, radius_mm, ejection_fraction
        )
        frames[phase, index] = scipy.ndimage.gaussian_filter(image, 0.7)
    textured: Floats = frames * (1 + 0.06 * _generate_smooth_noise(x.shape, 3, 0))
    return textured


def _draw_ventricles(
    chest: Floats,
    x: Floats,
    y: Floats,
    level: float,
    contraction: float,
    radius_mm: float,
    ejection_fraction: float,
) -> Floats:
    """Draw onto `chest`. `level` runs from base (0) to apex (1), `contraction` from ED to ES."""
    distance, angle = np.hypot(x, y), np.arctan2(y, x)
    ed_radius = radius_mm * np.sqrt(1 - level**2.6) * (1 - 0.25 * level)
    # The septum and the free wall move less than the rest.
    inner = ed_radius * np.sqrt(
        1 - ejection_fraction * contraction * (0.9 - 0.32 * np.cos(2 * angle))
    )
    outer = np.sqrt((ed_radius + _WALL_MM) ** 2 - ed_radius**2 + inner**2)
    rv_scale = (1 - level**1.8) * np.sqrt(1 - 0.75 * contraction)
    mean_radius = float(np.mean(outer))
    rv = np.hypot(
        (x + 0.55 * mean_radius) / (0.45 * mean_radius + 24 * rv_scale + 1),
        y / (mean_radius + 9 * rv_scale - 5),
    )
    image = np.where((rv < 1.17) | (distance < outer + 3), 330, chest)
    if level < 0.1 * contraction:  # the base has moved out of this slice, toward the apex
        return np.where(distance < 0.5 * ed_radius, 560, image)
    image = np.where(rv < 1.07, 130, image)
    image = np.where((rv < 1) & (x < 0), 640, image)
    return np.where(distance < inner, 700, np.where(distance < outer, 140, image))


def _generate_smooth_noise(shape: tuple[int, ...], sigma: float, seed: int) -> Floats:
    """Return smoothed Gaussian noise with a standard deviation of 1."""
    field: Floats = scipy.ndimage.gaussian_filter(
        np.random.default_rng(seed).normal(size=shape), sigma
    )
    field /= field.std()
    return field


def generate_phantom() -> Floats:
    """Return one slice (256, 256) of a cylindrical phantom."""
    y, x = np.indices((256, 256)) - 128
    disc: Floats = scipy.ndimage.gaussian_filter(
        (np.hypot(x, y) < 95) * (1000 - 0.006 * (x**2 + y**2)), 0.6
    )
    return disc
