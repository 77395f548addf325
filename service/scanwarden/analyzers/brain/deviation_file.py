"""A deviation map as NIfTI, on the grid of the scan."""

import nibabel
import numpy as np
from nibabel.affines import apply_affine, from_matvec

from scanwarden.analyzers.brain.peaks import DeviationMap
from scanwarden.imaging.interpolation import resample_volume
from scanwarden.imaging.nifti import encode_nifti
from scanwarden.imaging.resampling import upsample_voxels

_INT8_MAX = 127
_COARSE_SPACING_MM = 2


def encode_deviation(deviation: DeviationMap) -> bytes:
    """Return `deviation` as an int8 NIfTI file on the scan's grid."""
    scan, source = deviation.brain.found.volume, deviation.scan_volume
    # Only the box around the brain is interpolated, and in two steps: the map is smooth.
    nonzero = np.argwhere(source.voxels) if source.voxels.any() else np.zeros((1, 3))
    indices = apply_affine(np.linalg.solve(scan.affine, source.affine), nonzero)
    margin, shape = source.spacing.max() / scan.spacing, np.array(scan.voxels.shape)
    start = np.clip(indices.min(axis=0) - margin, 0, shape - 1).astype(int)
    stop = np.clip(indices.max(axis=0) + margin + 1, start + 1, shape).astype(int)
    steps = np.maximum(np.round(_COARSE_SPACING_MM / scan.spacing), 1).astype(int)
    coarse_affine = scan.affine @ from_matvec(np.diag(steps), start)
    coarse = resample_volume(source, coarse_affine, (stop - start) // steps + 1)
    box = upsample_voxels(np.nan_to_num(coarse), steps, stop - start)

    slope = max(float(box.max()), -float(box.min()), 1e-3) / _INT8_MAX
    box /= slope
    stored = np.zeros(shape, dtype=np.int8, order="F")
    stored[tuple(map(slice, start, stop, strict=False))] = np.rint(box, out=box)
    image = nibabel.Nifti1Image(stored, scan.affine)
    image.header.set_slope_inter(slope, 0)
    image.header.set_xyzt_units("mm")
    image.header.set_intent("z score")
    image.set_qform(scan.affine, "scanner")
    image.set_sform(scan.affine, "scanner")
    return encode_nifti(image)
