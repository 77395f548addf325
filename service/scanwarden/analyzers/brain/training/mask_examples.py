"""Generates augmented examples of every contrast from masked T1 heads, for the mask network."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy
from numpy.random import Generator

from scanwarden.analysis.mni_template import VOXEL_MM, load_mni_template
from scanwarden.analyzers.brain.alignment import align_template
from scanwarden.analyzers.brain.stripping import build_mask_inputs
from scanwarden.errors import InputError
from scanwarden.imaging.interpolation import resample_volume
from scanwarden.imaging.nifti import load_nifti
from scanwarden.imaging.resampling import compute_signed_distance, smooth_voxels
from scanwarden.imaging.volume import Volume
from scanwarden.inputs.manifest import ManifestEntry
from scanwarden.ml.random_fields import generate_smooth_noise
from scanwarden.utils.arrays import Floats

_CROP = (56, 56, 56)
# Lookup tables from bias-corrected T1 intensities to T1, T2 and FLAIR.
_T1_LEVELS = (0, 0.35, 0.6, 0.9, 1.25, 1.8)
_CONTRASTS = (_T1_LEVELS, (1.7, 2, 1.7, 1.1, 0.75, 0.7), (0.1, 0.3, 0.8, 1.15, 0.9, 0.85))


@dataclass(frozen=True, kw_only=True)
class MaskedHead:
    """An aligned, bias-corrected T1 head with its ground-truth mask."""

    flat: Volume
    depth: Volume  # millimetres below the surface of its own mask
    pose: Floats


def read_masked_head(entry: ManifestEntry) -> MaskedHead:
    """Load and align the scan and mask of `entry`. Raise `InputError` if they are unusable."""
    if entry.mask is None:
        raise InputError("its row has nothing in a column named 'mask'")
    alignment, mask = align_template(load_nifti(entry.path)), load_nifti(entry.mask)
    if not alignment.shows_brain:
        raise InputError("no brain was found in it")
    flat = alignment.flat
    inside = resample_volume(mask, flat.affine, flat.voxels.shape) > mask.voxels.max() / 2
    if not inside.any():
        raise InputError("its mask is empty, or lies outside it")
    depth = Volume(voxels=compute_signed_distance(inside, flat.spacing), affine=flat.affine)
    return MaskedHead(flat=flat, depth=depth, pose=alignment.pose)


def generate_mask_example(
    heads: Sequence[MaskedHead], rng: Generator
) -> tuple[Floats, Floats, Floats]:
    """Return random inputs (2, x, y, z), their target mask (x, y, z) and loss weights (x, y, z)."""
    head, template = heads[int(rng.integers(len(heads)))], load_mni_template()
    corner = rng.integers(np.subtract(template.mask.shape, _CROP) + 1)
    jitter = rng.normal(0, (0.02,) * 3 + (1.5,), (3, 4))
    pose = head.pose @ (np.eye(4) + np.vstack([jitter, [0] * 4]))
    pose[:, 0] *= rng.choice([-1, 1])
    affine = template.compute_scan_affine(pose)
    affine[:, 3] = affine @ [*corner, 1]
    image, depth = (resample_volume(volume, affine, _CROP) for volume in (head.flat, head.depth))
    valid = np.isfinite(image)
    image, depth = np.nan_to_num(image), np.nan_to_num(depth, nan=-20)

    image = _degrade_image(_simulate_contrast(image, depth, rng), rng)
    target = np.clip(0.5 + depth / (2 * VOXEL_MM), 0, 1)
    if rng.random() < 0.2:  # already skull-stripped, tightly or loosely
        kept = depth > rng.uniform(-5, 1.5) + generate_smooth_noise(_CROP, 8, rng)
        image, target = image * kept, target * kept
    if rng.random() < 0.2:  # truncated
        np.moveaxis(valid, rng.integers(3), 0)[:: rng.choice([-1, 1])][: rng.integers(20)] = False
    window = tuple(slice(start, start + size) for start, size in zip(corner, _CROP, strict=True))
    inputs = build_mask_inputs(image * valid, template.depth[window])
    return inputs, target, valid.astype(np.float32)


def _simulate_contrast(image: Floats, depth: Floats, rng: Generator) -> Floats:
    contrast = rng.choice(4, p=(0.45, 0.3, 0.15, 0.1))
    levels = _CONTRASTS[contrast] if contrast < len(_CONTRASTS) else rng.uniform(0.2, 1.8, 6)
    brain = np.interp(image, _T1_LEVELS, levels * rng.lognormal(0, 0.1, 6))
    if rng.random() < 0.3:  # a lesion
        lesion = scipy.special.expit(6 * (generate_smooth_noise(_CROP, 5, rng) - 1.3))
        brain += lesion * (rng.uniform(0.2, 2) - brain)
    sigma = 0.3 if contrast else 0.12
    scalp = np.interp(image, _T1_LEVELS, _T1_LEVELS * rng.lognormal(0, sigma, 6))
    # The two contrasts meet at a random margin outside the mask, or the seam would leak the label.
    margin = rng.uniform(0, 2) + generate_smooth_noise(_CROP, 10, rng)
    inside = scipy.special.expit(1.5 * (depth + margin))
    blended: Floats = inside * brain + (1 - inside) * scalp * rng.lognormal(0, sigma)
    return blended


def _degrade_image(image: Floats, rng: Generator) -> Floats:
    image = image * np.exp(rng.uniform(0, 0.2) * generate_smooth_noise(_CROP, 3, rng))
    if rng.random() < 0.35:  # thick slices
        image = scipy.ndimage.gaussian_filter1d(image, rng.uniform(0.5, 1.3), axis=rng.integers(3))
    if rng.random() < 0.2:
        image = smooth_voxels(image, rng.uniform(0.3, 0.7))
    return np.abs(image + rng.normal(0, rng.exponential(0.025), _CROP))
