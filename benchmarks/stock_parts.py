"""Times the usual libraries on one DICOM head, step by step. Prints the seconds as JSON.

It runs in an environment of its own: pip install antspyx deepbet dicom2nifti nilearn
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import dicom2nifti
import nibabel
import numpy as np
from nilearn import datasets, masking
from nilearn.regions import ReNA


def main(series, directory):
    # These two are not in the project's environment, where CI imports this module.
    import ants
    from deepbet.bet import BrainExtraction

    head, brain, template, aligned = (str(directory / f"{name}.nii") for name in "abcd")
    # Models are loaded and the parcels fitted before the clock starts.
    stripper, mask = BrainExtraction(no_gpu=True), datasets.load_mni152_brain_mask(2)
    datasets.load_mni152_template(2).to_filename(template)
    fixed, n_voxels = ants.image_read(template), int(mask.get_fdata().sum())
    noise = np.random.default_rng(0).normal(size=(2, n_voxels))
    rena = ReNA(mask, n_clusters=n_voxels // 5).fit(noise)

    def register_brain():
        result = ants.registration(
            fixed, ants.image_read(brain), "Affine", outprefix=f"{directory}/"
        )
        result["warpedmovout"].to_filename(aligned)

    def compute_reconstruction_error():
        image = nibabel.Nifti1Image(nibabel.load(aligned).get_fdata(), mask.affine)
        voxels = masking.apply_mask(image, mask)[None]
        return np.mean((rena.inverse_transform(rena.transform(voxels)) - voxels) ** 2)

    steps = {
        "dicom2nifti": lambda: dicom2nifti.dicom_series_to_nifti(series, head),
        "deepbet": lambda: stripper.run(head, brain),
        "ANTs affine": register_brain,
        "nilearn ReNA": compute_reconstruction_error,
    }
    for _ in range(2):  # the first round warms up
        seconds = {}
        for name, step in steps.items():
            start = time.perf_counter()
            step()
            seconds[name] = round(time.perf_counter() - start, 2)
    print(json.dumps(seconds))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(sys.argv[1], Path(temporary_directory))
