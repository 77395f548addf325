"""A heart's labels as NIfTI, on the grid of the cine."""

import nibabel
import numpy as np

from scanwarden.analyzers.cardiac.heart import Heart
from scanwarden.imaging.nifti import encode_nifti


def encode_segmentation(heart: Heart) -> bytes:
    """Return the labels of `heart` as NIfTI, with the axes of the input."""
    cine = heart.cine
    n_frames, n_slices, *in_plane = cine.pixels.shape
    stored = np.zeros((*in_plane, n_slices, n_frames), dtype=np.uint8, order="F")
    stored[(*heart.box, heart.order)] = heart.labels.transpose(2, 3, 1, 0)
    image = nibabel.Nifti1Image(np.moveaxis(stored, 2, cine.stored_slice_axis), cine.affine)
    sizes = np.insert(cine.spacing, cine.stored_slice_axis, np.diff(cine.depths).mean())
    image.header.set_zooms((*sizes, 1))
    image.header.set_xyzt_units("mm")
    image.header.set_intent("label")
    return encode_nifti(image)
