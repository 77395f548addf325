"""Simulate a second scan of a head. The anatomy is unchanged, so it is easier than a real one."""

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from scipy.ndimage import map_coordinates
from scipy.spatial.transform import Rotation

from scanwarden.analysis.mni_template import build_polynomial_basis
from scanwarden.imaging.interpolation import resample_volume
from scanwarden.imaging.resampling import smooth_voxels
from scanwarden.imaging.volume import Volume


def simulate_rescan(volume, rng, strength=1.0, spacing_mm=None):
    """Return `volume` with another pose, scale, bias field, contrast and noise.

    At `strength` 1: rotations to 10 degrees and shifts to 8 mm on each axis, scale errors to 2%, a
    bias field of about 15%, a gamma of 0.7 to 1.4, and Rician noise of 2% to 7% of the tissue mean.
    """
    spacing = volume.spacing if spacing_mm is None else np.asarray(spacing_mm, dtype=float)
    shape = np.round(volume.extent / spacing).astype(int) + 8
    center = apply_affine(volume.affine, (np.array(volume.voxels.shape) - 1) / 2)
    axes = volume.affine[:3, :3] / volume.spacing * spacing
    affine = from_matvec(axes, center - axes @ ((shape - 1) / 2))
    angles, shift, stretch = strength * rng.uniform(-1, 1, (3, 3)) * [[10], [8], [0.02]]
    linear = Rotation.from_euler("xyz", angles, degrees=True).as_matrix() * (1 + stretch)
    motion = from_matvec(linear, center - linear @ center + shift)
    if spacing_mm is not None:
        sigma = np.maximum(0.35 * (spacing / volume.spacing - 1), 0.01)
        volume = Volume(voxels=smooth_voxels(volume.voxels, sigma), affine=volume.affine)
    voxels = np.maximum(np.nan_to_num(resample_volume(volume, motion @ affine, shape)), 0)

    level = voxels[voxels > voxels.mean()].mean()
    is_acquired = voxels > 0
    basis = build_polynomial_basis((np.argwhere(is_acquired) - shape / 2) * spacing, 2)
    signal = (voxels[is_acquired] / level) ** (1.4 ** (strength * rng.uniform(-1, 1)))
    signal *= np.exp(basis @ rng.normal(0, 0.15 * strength, basis.shape[1]))
    noise = rng.normal(0, strength * rng.uniform(0.02, 0.07), (2, len(signal)))
    voxels[is_acquired] = level * np.hypot(signal + noise[0], noise[1])
    return Volume(voxels=voxels, affine=affine)


def distort_volume(volume, rng, amplitude_mm):
    """Displace `volume` by a sine wave of 150 mm on each axis, which no affine can undo."""
    indices = np.indices(volume.voxels.shape, dtype=np.float32)
    directions = Rotation.random(rng=rng).as_matrix() * volume.spacing * 2 * np.pi / 150
    phases = np.tensordot(directions, indices, 1) + rng.uniform(0, 2 * np.pi, (3, 1, 1, 1))
    indices += np.sin(phases) * (amplitude_mm / volume.spacing).reshape(3, 1, 1, 1)
    return Volume(voxels=map_coordinates(volume.voxels, indices, order=1), affine=volume.affine)
