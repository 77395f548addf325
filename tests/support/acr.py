"""Build DICOM series of the synthetic ACR phantom."""

import numpy as np

from scanwarden.demo.acr_phantom import PIXEL_MM, SLICE_SPACING_MM, AcrPhantom, generate_acr_slices
from tests.support.dicom import build_image

SPIN_ECHO = {
    "ScanningSequence": "SE",
    "RepetitionTime": 500,
    "EchoTime": 20,
    "SliceThickness": 5,
    "MagneticFieldStrength": 1.5,
    "PixelSpacing": [PIXEL_MM] * 2,
}


def generate_slices(seed=0, **options):
    """Return the 11 slices of an `AcrPhantom` with `options`."""
    return generate_acr_slices(AcrPhantom(**options), np.random.default_rng(seed))


def build_acr_images(slices, **attributes):
    """Return `slices` as the classic images of a T1 series, with `attributes`."""
    return [
        build_image(
            pixels.round(),
            ImagePositionPatient=[0, 0, SLICE_SPACING_MM * index],
            **SPIN_ECHO | attributes,
        )
        for index, pixels in enumerate(slices)
    ]
