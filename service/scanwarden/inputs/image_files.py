"""Reads single slices from raster image files, such as PNG and JPEG."""

from pathlib import Path

import numpy as np
from PIL import Image

from scanwarden.errors import InputError
from scanwarden.utils.arrays import Floats


def read_raster_image(path: Path) -> Floats:
    """Return the gray levels (row, column) of the image at `path`. Raises `InputError`."""
    try:
        return np.asarray(Image.open(path).convert("F"))
    except OSError, Image.DecompressionBombError:
        raise InputError("it is neither NIfTI nor a picture") from None
