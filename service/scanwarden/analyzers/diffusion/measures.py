"""Measures the motion, noise, diffusivity and consistency of a diffusion series."""

from collections.abc import Sequence

import numpy as np
import scipy

from scanwarden.analysis.rigid_motion import compute_framewise_displacement, estimate_motion
from scanwarden.analyzers.diffusion.shells import Shell, select_tissue
from scanwarden.analyzers.diffusion.volumes import Volumes
from scanwarden.imaging.noise import estimate_noise_in_uniform_region, estimate_tissue_level
from scanwarden.utils.arrays import Bools, Floats

# In a thinner slab, anisotropy is mistaken for motion across the slices.
MIN_SLAB_MM = 30
MIN_DIRECTIONS = 6
_REFERENCE_B_VALUE, _MIN_B_VALUE_RANGE = 1000, 100
_MIN_ERROR_RATIO = 2
_MAX_SAMPLES, _NOISE_SLICES = 20_000, 5


def is_thin_slab(shell: Shell) -> bool:
    """Return whether only the motion within the plane can be measured."""
    return bool(len(shell.median) * shell.spacing[2] < MIN_SLAB_MM)


def measure_displacement(shell: Shell) -> tuple[Floats, Bools]:
    """Return the displacement in mm of each volume from the previous one of `shell`, (volume,).

    It is NaN for the first volume, and for one that could not be registered. Also return which of
    the latter differ from the shell by far more than its other volumes do.
    """
    # Saturating the tissue leaves its outline, which does not depend on the gradient direction.
    images = np.minimum(shell.images, estimate_tissue_level(shell.median))
    if is_thin_slab(shell):
        images = images.mean(axis=1, keepdims=True)
    motion = estimate_motion(images, shell.spacing, images.mean(axis=0))
    registered = np.flatnonzero(is_registered := np.isfinite(motion[:, 0]))
    displacement = np.full(len(motion), np.nan)
    displacement[registered[1:]] = compute_framewise_displacement(motion[registered])
    # In a noisy shell, registration also fails for volumes that are no worse than the others.
    errors = np.array([np.abs(volume - shell.median).mean() for volume in shell.images])
    return displacement, ~is_registered & (errors > _MIN_ERROR_RATIO * np.median(errors))


def measure_snr(volumes: Volumes, shells: Sequence[Shell]) -> float | str:
    """Return the least weighted signal over the noise of the most weighted volume."""
    lowest, highest = (volumes.read_volume(shells[end].indices[0]) for end in (0, -1))
    # The most weighted volume has the least anatomical detail to mistake for noise.
    masks = scipy.ndimage.minimum_filter(select_tissue(lowest), (1, 3, 3))
    areas = masks[:, 1:-1, 1:-1].sum(axis=(1, 2))
    indices = [index for index in np.argsort(-areas)[:_NOISE_SLICES] if areas[index]]
    noises = [estimate_noise_in_uniform_region(highest[i], masks[i]) for i in indices]
    if not (noises and (noise := float(np.median(noises)))):
        return "the images have no measurable noise"
    return float(np.median(lowest[masks])) / noise


def measure_adc(shells: Sequence[Shell]) -> float | str:
    """Return the median diffusivity in um2/ms, from the lowest b-value to that nearest 1000."""
    lowest, *others = shells
    if lowest.b_value is None:
        return "its b-values are unknown"
    ranges = {i: (other.b_value or 0) - lowest.b_value for i, other in enumerate(others)}
    if not (indices := [i for i, value in ranges.items() if value >= _MIN_B_VALUE_RANGE]):
        return "it has signal at fewer than two b-values"
    index = min(indices, key=lambda i: abs(ranges[i] - _REFERENCE_B_VALUE))
    mask = select_tissue(lowest.median)
    # The geometric mean over the directions gives the mean diffusivity.
    ratios = (others[index].images[:, mask] / lowest.median[mask]).clip(1e-3)
    return float(-1000 * np.median(np.log(ratios).mean(axis=0)) / ranges[index])


def measure_neighbour_correlation(volumes: Volumes, shell: Shell) -> float:
    """Return the mean correlation of each volume of `shell` with that of the nearest direction."""
    assert volumes.scheme
    mask = select_tissue(volumes.read_volume(int(volumes.scheme.shells.argmin())))
    mask |= not mask.any()
    voxels = np.flatnonzero(mask)[:: 1 + mask.sum() // _MAX_SAMPLES]
    samples = np.array([volumes.read_volume(index).ravel()[voxels] for index in shell.indices])
    samples -= samples.mean(axis=1, keepdims=True)
    samples /= np.linalg.norm(samples, axis=1, keepdims=True).clip(1e-20)
    directions = volumes.scheme.directions[shell.indices]
    # Opposite gradients give the same contrast.
    _, nearest = scipy.spatial.KDTree(np.r_[directions, -directions]).query(directions, 2)
    is_itself = nearest[:, 0] % len(directions) == np.arange(len(directions))
    neighbours = np.where(is_itself, nearest[:, 1], nearest[:, 0]) % len(directions)
    return float((samples * samples[neighbours]).sum(axis=1).mean())
