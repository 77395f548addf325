"""A quick test of a scan's outline, which spares other body parts the search for a brain."""

import numpy as np
from nibabel.orientations import apply_orientation, io_orientation

from scanwarden.imaging.noise import estimate_tissue_level
from scanwarden.imaging.resampling import downsample_volume
from scanwarden.imaging.volume import Volume

_VOXEL_MM = 6
_MIN_TISSUE = 0.25  # of the tissue level
# Of the largest cross-section. A head that is cut 20 mm below its vertex has about half.
_MAX_END_AREA = 0.7


def find_rounded_ends(volume: Volume) -> set[str]:
    """Return the sides (L, R, P, A, I, S) where the object narrows, as a head does at its vertex.

    A trunk or a limb leaves the scan with nearly its full cross-section.
    """
    coarse = downsample_volume(volume, _VOXEL_MM)
    voxels = apply_orientation(coarse.voxels - coarse.voxels.min(), io_orientation(coarse.affine))
    is_tissue, sides = voxels > _MIN_TISSUE * estimate_tissue_level(voxels), set()
    for axis, names in enumerate(("LR", "PA", "IS")):
        areas = np.moveaxis(is_tissue, axis, 0).sum(axis=(1, 2))
        ends = zip(names, areas[[0, -1]], strict=True)
        sides |= {name for name, area in ends if area < _MAX_END_AREA * areas.max()}
    return sides
