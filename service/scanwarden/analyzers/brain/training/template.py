"""Builds models/mni152 from the ICBM 2009a maps that come with nilearn.

Run as `python -m scanwarden.analyzers.brain.training.template DIRECTORY`.
"""

import sys
from pathlib import Path

import numpy as np
from nilearn import datasets, image

from scanwarden.analysis.mni_template import VOXEL_MM
from scanwarden.imaging.resampling import compute_signed_distance
from scanwarden.ml.store import save_model

# Symmetric about the midline, so that a flip mirrors it. Sizes divide by 8, for the mask network.
SHAPE = (88, 104, 88)
AFFINE = np.array([[2, 0, 0, -87], [0, 2, 0, -120], [0, 0, 2, -82], [0, 0, 0, 1]], dtype=float)


def build_template(directory: Path) -> None:
    """Write the symmetric 2 mm grey matter, white matter and brain maps to `directory`."""
    maps = {
        "grey": datasets.load_mni152_gm_template(),
        "white": datasets.load_mni152_wm_template(),
        "brain": datasets.load_mni152_brain_mask(),
    }
    arrays = {}
    for name, fine in maps.items():
        blurred = image.smooth_img(image.new_img_like(fine, fine.get_fdata()), fwhm=2)
        coarse = image.resample_img(blurred, AFFINE, SHAPE, interpolation="linear")
        symmetric = (coarse.get_fdata() + coarse.get_fdata()[::-1]) / 2
        arrays[name] = np.round(np.clip(symmetric, 0, 1) * 255).astype(np.uint8)
    save_model(directory, {"affine": AFFINE.tolist()}, arrays)
    depth = compute_signed_distance(arrays["brain"] > 255 / 2, VOXEL_MM)
    save_model(directory / "depth", {}, {"depth": depth})


if __name__ == "__main__":
    build_template(Path(sys.argv[1]))
