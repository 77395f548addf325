"""What a pixel check finds, and in which images."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from scanwarden.analysis.formatting import describe_numbers
from scanwarden.analyzers.generic.images import ScanImages


@dataclass(frozen=True, kw_only=True)
class Fault:
    """An artefact. `summary` is a sentence with the placeholder {images}."""

    indices: Sequence[int]  # of the affected images, the clearest first
    summary: str
    # The image axis along which a line runs, and its index along the other axis.
    line: tuple[int, int] | None = None


# A fault, None if the check passed, or the reason why it could not run.
type Outcome = Fault | str | None


def describe_images(scan: ScanImages, indices: Sequence[int]) -> str:
    """Name the images at `indices`, counting from 1: "slices 2, 5-7 of volume 3"."""
    volume_count = len(scan.series.pixels)
    if len(indices) == scan.series.is_present.sum():
        return "all images" if len(indices) > 1 else "the image"
    volumes, slices = map(np.unique, np.divmod(indices, scan.slice_count))
    text = describe_numbers("slice", slices + 1)
    if volume_count == 1:
        return text
    if len(volumes) == volume_count:
        return f"{text} of all volumes"
    return f"{text} of {describe_numbers('volume', volumes + 1)}"
