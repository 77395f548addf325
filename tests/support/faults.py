"""Artifacts simulated on whole volumes. They share no code with the training augmentations."""

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from scipy import fft, ndimage
from scipy.spatial.transform import Rotation

from scanwarden.imaging.volume import Volume


def _replace_voxels(volume, voxels):
    return Volume(voxels=voxels.astype(np.float32), affine=volume.affine)


def _estimate_tissue_signal(volume):
    return np.median(volume.voxels[volume.voxels > volume.voxels.mean()])


def _find_voxel_axis(volume, world_axis):
    return int(np.abs(volume.affine[world_axis, :3] / volume.spacing).argmax())


def _compute_world_points(volume):
    return apply_affine(volume.affine, np.moveaxis(np.indices(volume.voxels.shape), 0, -1))


def add_noise(volume, rng, fraction=0.12):
    """Add Rician noise whose standard deviation is `fraction` of the tissue signal."""
    real, imaginary = rng.normal(
        0, fraction * _estimate_tissue_signal(volume), (2, *volume.voxels.shape)
    )
    return _replace_voxels(volume, np.hypot(volume.voxels + real, imaginary))


def add_motion(volume, rng, amplitude=4):
    """Simulate four rigid moves of up to `amplitude` mm and degrees along one k-space axis."""
    axis, shape = _find_voxel_axis(volume, rng.integers(2)), np.array(volume.voxels.shape)
    spectrum = np.moveaxis(fft.fftshift(fft.fftn(volume.voxels), axis), axis, 0)
    # The center of k-space keeps the original pose, so that the head is not displaced.
    edges = np.sort([0, *rng.uniform(0.25, 0.47, 2), *rng.uniform(0.53, 0.75, 2), 1]) * shape[axis]
    for segment in (0, 1, 3, 4):
        rotation = Rotation.from_rotvec(
            rng.uniform(-amplitude, amplitude, 3), degrees=True
        ).as_matrix()
        rotation = rotation * volume.spacing / volume.spacing[:, None]
        offset = (
            shape / 2
            - rotation @ shape / 2
            + rng.uniform(-amplitude, amplitude, 3) / volume.spacing
        )
        moved = ndimage.affine_transform(volume.voxels, rotation, offset, order=1, mode="nearest")
        lines = slice(round(edges[segment]), round(edges[segment + 1]))
        spectrum[lines] = np.moveaxis(fft.fftshift(fft.fftn(moved), axis), axis, 0)[lines]
    return _replace_voxels(
        volume, np.abs(fft.ifftn(fft.ifftshift(np.moveaxis(spectrum, 0, axis), axis)))
    )


def add_ghosts(volume, rng, strength=0.12):
    """Scale every second, third or fourth k-space line, giving ghosts of about `strength`."""
    axis, period = _find_voxel_axis(volume, rng.integers(2)), rng.integers(2, 5)
    spectrum = np.moveaxis(fft.fft(volume.voxels, axis=axis), axis, 0)
    line = np.round(fft.fftfreq(len(spectrum)) * len(spectrum))
    spectrum[line % period == 1] *= 1 - strength * period
    return _replace_voxels(volume, np.abs(fft.ifft(np.moveaxis(spectrum, 0, axis), axis=axis)))


def _find_tissue_extent(volume, axis):
    slices = np.moveaxis(volume.voxels, axis, 0)
    tissue_indices = np.flatnonzero(
        (slices > 0.4 * _estimate_tissue_signal(volume)).sum(axis=(1, 2)) > 20
    )
    return tissue_indices[0], tissue_indices[-1] + 1


def _build_slab(volume, axis, slices, start):
    shift = from_matvec(np.eye(3), start * np.eye(3)[axis])
    return Volume(voxels=np.moveaxis(slices, 0, axis), affine=volume.affine @ shift)


def crop_top(volume, rng, cropped_mm=30):
    """Crop or zero (chosen by `rng`) the top `cropped_mm` of the head."""
    axis = _find_voxel_axis(volume, 2)
    (start, stop), cropped_count = (
        _find_tissue_extent(volume, axis),
        round(cropped_mm / volume.spacing[axis]),
    )
    slices = np.moveaxis(volume.voxels, axis, 0)
    kept = (
        slice(0, stop - cropped_count)
        if volume.affine[2, axis] > 0
        else slice(start + cropped_count, None)
    )
    if rng.random() < 0.5:
        return _build_slab(volume, axis, slices[kept], kept.start)
    zeroed = np.zeros_like(slices)
    zeroed[kept] = slices[kept]
    return _build_slab(volume, axis, zeroed, 0)


def add_wraparound(volume, rng):
    """Make the field of view about 5 cm narrower than the head, which then wraps around."""
    world_axis = rng.integers(2)
    axis = _find_voxel_axis(volume, world_axis)
    cropped_count = round((24, 26)[world_axis] / volume.spacing[axis])
    start, stop = np.add(_find_tissue_extent(volume, axis), (cropped_count, -cropped_count))
    slices = np.moveaxis(volume.voxels, axis, 0)
    wrapped = np.zeros_like(slices[start:stop])
    np.add.at(wrapped, (np.arange(len(slices)) - start) % len(wrapped), slices)
    return _build_slab(volume, axis, wrapped, start)


def add_bias_field(volume, rng, factor=16):
    """Make the signal rise by `factor` over 150 mm, in a random direction."""
    direction = Rotation.random(rng=rng).as_matrix()[0]
    distance = _compute_world_points(volume) @ direction
    return _replace_voxels(volume, volume.voxels * factor ** ((distance - distance.mean()) / 150))


def add_blur(volume, rng, fwhm_mm=7):
    return _replace_voxels(
        volume, ndimage.gaussian_filter(volume.voxels, fwhm_mm / 2.355 / volume.spacing)
    )


def add_lesion(volume, center, factor, volume_ml=20):
    """Multiply the signal by `factor` in a sphere of `volume_ml` at `center` (RAS)."""
    radius = np.cbrt(volume_ml * 1000 * 3 / (4 * np.pi))
    inside = np.linalg.norm(_compute_world_points(volume) - center, axis=-1) < radius
    return _replace_voxels(volume, volume.voxels * np.where(inside, factor, 1))


def simulate_uni(volume, mask, rng):
    """Make a T1 with brain `mask` an MP2RAGE UNI image: 12 bits, with noise in air and bone."""
    white = np.quantile(volume.voxels[mask], 0.85)
    is_noise = (volume.voxels < 0.25 * white) & ~ndimage.binary_dilation(mask)
    signal = np.minimum(volume.voxels / white * 3000, 4095)
    return _replace_voxels(volume, np.where(is_noise, rng.uniform(0, 4095, mask.shape), signal))


def add_enhancement(volume, mask, level=1.8):
    """Raise the veins of a T1 with brain `mask` to `level` times white matter, its dura less."""
    white = np.quantile(volume.voxels[mask], 0.85)
    distance = ndimage.distance_transform_edt(~mask, volume.spacing)
    x_mm = _compute_world_points(volume)[..., 0]
    is_midline = np.abs(x_mm - x_mm[mask].mean()) < 5
    is_vein = is_midline & (distance <= 4) & (volume.voxels < 0.55 * white)
    fractions = np.where(is_vein, 1, 0.3 * ((distance > 0) & (distance <= 2.1)))
    weights = ndimage.gaussian_filter(fractions, 1 / volume.spacing)
    return _replace_voxels(volume, (1 - weights) * volume.voxels + weights * level * white)


def thicken_slices(volume, slice_mm=6):
    """Average adjacent axial slices into slices of about `slice_mm`."""
    axis = _find_voxel_axis(volume, 2)
    factors = np.where(np.arange(3) == axis, round(slice_mm / volume.spacing[axis]), 1)
    slices = np.moveaxis(volume.voxels, axis, 0)
    count = len(slices) // factors[axis]
    slabs = slices[: count * factors[axis]].reshape(count, -1, *slices.shape[1:]).mean(axis=1)
    to_thin = from_matvec(np.diag(factors).astype(float), (factors - 1) / 2)
    return Volume(voxels=np.moveaxis(slabs, 0, axis), affine=volume.affine @ to_thin)


def rotate_affine(volume, degrees, scale=1):
    """Rotate the affine by `degrees` about x, y and z and scale it, keeping the voxels."""
    rotation = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix()
    return Volume(voxels=volume.voxels, affine=from_matvec(scale * rotation) @ volume.affine)


# Maps the code of a finding to the function that simulates its cause.
FAULTS = {
    "quality.motion": add_motion,
    "quality.noise": add_noise,
    "quality.ghosting": add_ghosts,
    "quality.coverage": crop_top,
    "quality.wrap": add_wraparound,
    "quality.bias": add_bias_field,
    "quality.blur": add_blur,
}
