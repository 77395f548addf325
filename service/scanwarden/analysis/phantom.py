"""Distinguishes a phantom from tissue, and reports when the expected anatomy is absent."""

import numpy as np

from scanwarden.analysis.common_definitions import ANATOMY_MISMATCH
from scanwarden.imaging.resampling import downsample_volume
from scanwarden.imaging.volume import Volume
from scanwarden.schemas.report import Finding, Severity

_SCALE_MM = 4
_MAX_RELATIVE_RESIDUAL = 0.02
_MIN_FLAT_FRACTION = 0.5


def is_phantom(volume: Volume) -> bool:
    """Return whether most of the object in `volume` has no texture."""
    return compute_flat_fraction(volume) >= _MIN_FLAT_FRACTION


def create_phantom_finding(body_part: str | None) -> Finding:
    """Return the finding that the pixels show a phantom, in place of `body_part` if given."""
    message = f"Its pixels show a phantom{f', not a {body_part}' if body_part else ''}."
    return ANATOMY_MISMATCH.create(message, Severity.INFO)


def create_missing_organ_finding(body_part: str, organ: str) -> Finding:
    """Return the finding that a scan of `body_part` shows no `organ`."""
    message = f"A {body_part} was expected, and no {organ} was found. Look at the images."
    return ANATOMY_MISMATCH.create(message)


def compute_flat_fraction(volume: Volume) -> float:
    """Return the fraction of the object without texture. A smooth bias field is not texture."""
    voxels = downsample_volume(volume, _SCALE_MM).voxels
    center = voxels[1:-1, 1:-1]
    neighbors = (voxels[:-2, 1:-1] + voxels[2:, 1:-1] + voxels[1:-1, :-2] + voxels[1:-1, 2:]) / 4
    is_foreground = center > max(float(voxels.mean()), 0)
    is_flat = np.abs(center - neighbors) < _MAX_RELATIVE_RESIDUAL * center
    return float(is_flat[is_foreground].sum() / max(int(is_foreground.sum()), 1))
