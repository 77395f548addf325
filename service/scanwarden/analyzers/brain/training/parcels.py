"""Clusters a population's voxels into ReNA parcels."""

from collections.abc import Iterator, Sequence

import nibabel
import numpy as np
from nilearn.regions import ReNA

from scanwarden.analysis.mni_template import load_mni_template
from scanwarden.utils.arrays import Floats, Ints

VOXELS_PER_PARCEL = 5
_PRINCIPAL_COMPONENTS = 48
_BLOCK_SIZE = 20_000


def fit_parcels(scans: Sequence[Floats]) -> Ints:
    """Return each voxel's parcel label. Each of `scans` is (n_voxels,), NaN outside the brain."""
    # ReNA needs only the distances between voxels, which a few components preserve in less memory.
    gram = np.sum([block @ block.T for block in _iterate_blocks(scans)], axis=0, dtype=float)
    directions = np.linalg.eigh(gram)[1][:, -_PRINCIPAL_COMPONENTS:].T.astype(np.float32)
    components = np.hstack([directions @ block for block in _iterate_blocks(scans)])
    # nilearn divides by these distances, and those between voxels that no scan covers are 0.
    components[0] += np.random.default_rng(0).normal(0, 1e-3, components.shape[1])
    labels: Ints = np.unique(create_rena().fit(components).labels_, return_inverse=True)[1]
    return labels


def create_rena() -> ReNA:
    """Return an unfitted ReNA estimator for the template's brain mask."""
    template = load_mni_template()
    mask = nibabel.Nifti1Image(template.mask.astype(np.uint8), template.affine)
    return ReNA(mask, n_clusters=len(template.points) // VOXELS_PER_PARCEL)


def impute_column_means(rows: Floats) -> Floats:
    """Replace each NaN in `rows` with its column's mean, which adds no variance to the column."""
    is_valid = np.isfinite(rows)
    means = rows.sum(axis=0, where=is_valid) / np.maximum(is_valid.sum(axis=0, dtype=np.float32), 1)
    return np.where(is_valid, rows, means)


def _iterate_blocks(scans: Sequence[Floats]) -> Iterator[Floats]:
    for start in range(0, len(scans[0]), _BLOCK_SIZE):
        block = [scan[start : start + _BLOCK_SIZE] for scan in scans]
        yield impute_column_means(np.stack(block, dtype=np.float32))
