"""The MNI template at 2 mm."""

from dataclasses import dataclass
from functools import cache, cached_property, reduce
from itertools import combinations_with_replacement

import numpy as np
from nibabel.affines import apply_affine, from_matvec

from scanwarden import resources
from scanwarden.ml.store import load_model
from scanwarden.utils.arrays import Bools, Floats, Ints

VOXEL_MM = 2.0
_DIRECTORY = resources.MODELS_DIRECTORY / "mni152"
CENTER_MM = np.array([0.0, -20.0, 10.0])


@dataclass(frozen=True, kw_only=True, eq=False)
class Template:
    """The grey matter, white matter and brain probability maps, with their affine."""

    version: str
    affine: Floats
    grey: Floats
    white: Floats
    brain: Floats

    @cached_property
    def mask(self) -> Bools:
        """The voxels inside the brain."""
        return self.brain > 0.5

    @cached_property
    def depth(self) -> Floats:
        """The distance below the brain's surface in mm, negative outside it."""
        return load_model(_DIRECTORY / "depth").arrays["depth"]  # 0.4 s faster than computing it

    @cached_property
    def points(self) -> Floats:
        """The coordinates (n_voxels, 3) of the voxels in `mask`."""
        return self.compute_points(self.mask)

    def compute_scan_affine(self, pose: Floats) -> Floats:
        """Return the affine (4, 4) from this grid to a scan. `pose` (3, 4) maps `points` to it."""
        to_scan: Floats = np.vstack([pose, [0, 0, 0, 1]]) @ from_matvec(np.eye(3), -CENTER_MM)
        affine: Floats = to_scan @ self.affine
        return affine

    def compute_points(self, region: Bools) -> Floats:
        """Return the coordinates (n, 3) of the voxels in `region`, in mm from `CENTER_MM`."""
        points: Floats = apply_affine(self.affine, np.argwhere(region)) - CENTER_MM
        return points


@cache
def load_mni_template() -> Template:
    """Return the shipped template, loading it once in each process."""
    stored = load_model(_DIRECTORY)
    return Template(
        version=stored.version,
        affine=np.array(stored.parameters["affine"]),
        **{name: array.astype(np.float32) / 255 for name, array in stored.arrays.items()},
    )


def build_polynomial_basis(points: Floats, degree: int) -> Floats:
    """Return the bias field basis (n, n_terms): monomials of `points` (n, 3) up to `degree`."""
    factors = [np.ones(len(points)), *np.ascontiguousarray(points.T / 100)]
    terms = combinations_with_replacement(factors, degree)
    return np.stack([reduce(np.multiply, term) for term in terms]).T


def compute_mirror_indices(region: Bools) -> Ints:
    """Return the indices that swap left and right in a vector over a symmetric `region`."""
    indices = np.zeros(region.shape, dtype=np.intp)
    indices[region] = np.arange(region.sum())
    return indices[::-1][region]
