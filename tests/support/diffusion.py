"""Simulate small diffusion series, and write them as DICOM or as NIfTI with tables."""

import nibabel
import numpy as np
from scipy import ndimage

from tests.support.dicom import build_image

PIXEL_MM = 4


def create_scheme(direction_count=6, b_value=1000):
    """Return the b-values and unit vectors of an unweighted volume and `direction_count` more."""
    vectors = np.random.default_rng(1).normal(size=(direction_count, 3))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.r_[0, [b_value] * direction_count], np.r_[np.zeros((1, 3)), vectors]


def simulate_volumes(b_values, shape=(10, 40, 40), adc=0.8, noise=5):
    """Return a textured ellipsoid with isotropic diffusion, (volume, slice, row, column)."""
    rng = np.random.default_rng(0)
    z, y, x = np.meshgrid(*(np.linspace(-1, 1, size) for size in shape), indexing="ij")
    is_inside = (z / 1.6) ** 2 + (y / 0.8) ** 2 + (x / 0.65) ** 2 < 1
    texture = ndimage.gaussian_filter(rng.normal(size=shape), 0.8)
    baseline = ndimage.gaussian_filter(is_inside * (1000 + 200 * texture / texture.std()), 0.5)
    signal = baseline * np.exp(-adc * np.reshape(b_values, (-1, 1, 1, 1)) / 1000)
    real, imaginary = rng.normal(0, noise, (2, *signal.shape))
    return np.hypot(signal + real, imaginary).astype(np.float32)


def build_diffusion_images(volumes, b_values, vectors, **attributes):
    """Return classic images with the standard's attributes, numbered volume by volume."""
    defaults = {"ScanningSequence": ["EP", "SE"], "SliceThickness": PIXEL_MM, "ProtocolName": "dti"}
    return [
        build_image(
            volumes[volume_index, slice_index],
            InstanceNumber=volume_index * volumes.shape[1] + slice_index + 1,
            ImagePositionPatient=[0, 0, PIXEL_MM * slice_index],
            PixelSpacing=[PIXEL_MM, PIXEL_MM],
            DiffusionBValue=float(b_values[volume_index]),
            DiffusionGradientOrientation=list(map(float, vectors[volume_index])),
            **defaults | attributes,
        )
        for volume_index, slice_index in np.ndindex(volumes.shape[:2])
    ]


def save_diffusion_file(directory, volumes, b_values=None, vectors=None):
    """Write `volumes` as sub-01_dwi.nii with the given tables, and return its path."""
    path = directory / "sub-01_dwi.nii"
    nibabel.Nifti1Image(volumes.T, np.diag([PIXEL_MM] * 3 + [1])).to_filename(path)
    if b_values is not None:
        np.savetxt(path.with_suffix(".bval"), [b_values], fmt="%g")
    if vectors is not None:
        np.savetxt(path.with_suffix(".bvec"), np.transpose(vectors), fmt="%.6f")
    return path
