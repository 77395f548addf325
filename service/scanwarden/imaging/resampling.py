"""Resamples and smooths volumes, with one matrix product per axis."""

from collections.abc import Sequence

import numpy as np
import scipy

from scanwarden.imaging.volume import Volume
from scanwarden.utils.arrays import Bools, Floats, Ints, find_memory_order

_BLOCK_ROWS = 16


def downsample_volume(volume: Volume, spacing_mm: float) -> Volume:
    """Average `volume` into voxels of about `spacing_mm`. Coarser axes are unchanged."""
    old = np.array(volume.voxels.shape)
    new = np.clip(np.round(volume.extent / spacing_mm).astype(int), 1, old)
    if (new == old).all():
        return volume
    overlaps = [_compute_overlaps(n_new, n_old) for n_new, n_old in zip(new, old, strict=True)]
    to_old = np.diag([*(old / new), 1.0])
    to_old[:3, 3] = (old / new - 1) / 2
    return Volume(voxels=_average_voxels(volume.voxels, overlaps), affine=volume.affine @ to_old)


def upsample_voxels(voxels: Floats, factors: Ints, shape: Ints) -> Floats:
    """Interpolate a grid of `shape`, of which `voxels` are every `factors`-th along each axis."""
    weights = [
        np.maximum(1 - np.abs(np.subtract.outer(np.arange(n_new) / factor, np.arange(n_old))), 0)
        for n_new, factor, n_old in zip(shape, factors, voxels.shape, strict=True)
    ]
    return _average_voxels(voxels, weights)


def compute_signed_distance(mask: Bools, spacing: Floats | float) -> Floats:
    """Return the distance in mm to the surface of `mask`: positive inside, negative outside."""
    inside, outside = (
        scipy.ndimage.distance_transform_edt(side, spacing) for side in (mask, ~mask)
    )
    depth: Floats = (inside - outside).astype(np.float32)
    return depth


def smooth_voxels(voxels: Floats, sigma: Floats | float) -> Floats:
    """Return the Gaussian mean of the non-NaN `voxels`. `sigma` is in voxels, a scalar or (3,)."""
    kernels = [
        _build_gaussian_matrix(size, float(width))
        for size, width in zip(voxels.shape, np.broadcast_to(sigma, 3), strict=True)
    ]
    return _average_voxels(voxels, kernels)


def _compute_overlaps(n_new: int, n_old: int) -> Floats:
    """Return the fraction of each old voxel that lies in each new one, (n_new, n_old)."""
    edges = np.linspace(0, n_old, n_new + 1)[:, None]
    return np.diff(np.clip(edges - np.arange(n_old), 0, 1), axis=0)


def _build_gaussian_matrix(size: int, sigma: float) -> Floats:
    distances = np.subtract.outer(np.arange(size), np.arange(size)) / sigma
    # Truncating the tails keeps denormal numbers, which are very slow, out of the products.
    return np.where(np.abs(distances) <= 4, np.exp(-0.5 * distances**2), 0.0)


def _average_voxels(voxels: Floats, weights: Sequence[Floats]) -> Floats:
    matrices = [(w / w.sum(axis=1, keepdims=True)).astype(np.float32) for w in weights]
    is_finite = np.isfinite(voxels)
    if is_finite.all():
        return _multiply_each_axis(voxels, matrices)
    total = _multiply_each_axis(np.where(is_finite, voxels, 0), matrices)
    weight = _multiply_each_axis(is_finite.astype(np.float32), matrices)
    mean: Floats = np.divide(total, weight, out=np.full_like(total, np.nan), where=weight > 1e-6)
    return mean


def _multiply_each_axis(voxels: Floats, matrices: Sequence[Floats]) -> Floats:
    axes = find_memory_order(voxels)  # any other order would copy the volume
    ordered, (slowest, middle, fastest) = voxels.transpose(axes), (matrices[i] for i in axes)
    planes = _multiply_banded(slowest, ordered.reshape(len(ordered), -1))
    lines = _multiply_banded(middle, planes.reshape(-1, *ordered.shape[1:]))
    product: Floats = lines @ fastest.T
    return product.transpose(np.argsort(axes))


def _multiply_banded(matrix: Floats, values: Floats) -> Floats:
    """Return `matrix @ values`, without multiplying most of the zeros outside the band."""
    product = np.empty((*values.shape[:-2], len(matrix), values.shape[-1]), np.float32)
    for start in range(0, len(matrix), _BLOCK_ROWS):
        rows = slice(start, start + _BLOCK_ROWS)
        used = np.flatnonzero(matrix[rows].any(axis=0))
        band = slice(used[0], used[-1] + 1)
        np.matmul(matrix[rows, band], values[..., band, :], out=product[..., rows, :])
    return product
