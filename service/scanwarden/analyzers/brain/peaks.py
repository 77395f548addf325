"""The peaks of a deviation map, and their anatomical locations."""

from dataclasses import dataclass

import numpy as np
from nibabel.affines import apply_affine

from scanwarden.analysis.mni_template import load_mni_template
from scanwarden.analyzers.brain.head import StrippedBrain
from scanwarden.imaging.volume import Volume
from scanwarden.utils.arrays import Floats

_MAX_PEAKS = 3
_MIN_SEPARATION_MM = 35
_MIN_FRACTION_OF_FIRST = 0.7
# Healthy brains have several peaks of up to about this height.
MAX_NORMAL_HEIGHT = 5


@dataclass(frozen=True, kw_only=True)
class Peak:
    """A local extreme of a deviation map."""

    mni: Floats  # (3,)
    height: float  # negative where the scan is darker

    def describe_deviation(self) -> str:
        """Return the location and sign of the peak as a clause for a finding."""
        x, y, z = self.mni
        direction = "darker" if self.height < 0 else "brighter"
        return f"{get_region_name(x, y, z)} (MNI {x:.0f}, {y:.0f}, {z:.0f}) is {direction}"


@dataclass(frozen=True, kw_only=True)
class DeviationMap:
    """The deviation of `brain` from its reference, with the peaks."""

    mni_volume: Volume
    peaks: list[Peak]
    brain: StrippedBrain

    @property
    def scan_volume(self) -> Volume:
        """The voxels of `mni_volume`, with an affine into the scan's coordinates."""
        to_scan = self.brain.mask.affine @ np.linalg.inv(load_mni_template().affine)
        return Volume(voxels=self.mni_volume.voxels, affine=to_scan @ self.mni_volume.affine)


def find_peaks(deviation: Volume) -> list[Peak]:
    """Return the strongest peak of `deviation` (MNI space), then those of comparable height."""
    indices = np.argwhere(deviation.voxels)
    points, heights = apply_affine(deviation.affine, indices), deviation.voxels[tuple(indices.T)]
    peaks: list[Peak] = []
    magnitudes, threshold = np.abs(heights), 0.0
    while len(peaks) < _MAX_PEAKS and magnitudes.max(initial=0) > threshold:
        index = magnitudes.argmax()
        peaks.append(Peak(mni=points[index], height=float(heights[index])))
        magnitudes[np.linalg.norm(points - points[index], axis=1) < _MIN_SEPARATION_MM] = 0
        threshold = max(_MIN_FRACTION_OF_FIRST * abs(peaks[0].height), MAX_NORMAL_HEIGHT)
    return peaks


def get_region_name(x: float, y: float, z: float) -> str:
    """Return the approximate region of an MNI point, using planes that follow the main sulci."""
    if abs(x) < 16 and -44 < y < -10 and z < -8:
        return "brainstem"
    side = "midline" if abs(x) < 5 else "left" if x < 0 else "right"
    if y < -36 and z < -8 - 0.3 * abs(x) + 0.3 * min(y + 65, 0):
        part = "cerebellar"
    elif abs(x) < 36 and -42 < y < 22 and -12 < z < 22:
        part = "deep"
    elif y < -68 - 0.4 * max(z - 10, 0):
        part = "occipital"
    elif abs(x) > 16 and y < 22 and z < min(-2 - 0.5 * y, 20) and (y < 6 or z < -22 or abs(x) > 44):
        part = "temporal"
    else:
        part = "frontal" if y > 2 - 0.5 * max(z, 12) else "parietal"
    return f"{side} {part} region"
