"""Scores head motion on a few slices of the scan's own grid."""

from collections.abc import Iterator, Sequence

import numpy as np
import scipy

from scanwarden.imaging.noise import estimate_tissue_level
from scanwarden.imaging.resampling import downsample_volume
from scanwarden.imaging.volume import Volume
from scanwarden.ml.inference import Network, run_network
from scanwarden.ml.store import StoredModel
from scanwarden.utils.arrays import Floats

MOTION_NETWORK = Network(f"{__package__}.motion_network:MotionNetwork", (("n", 3, "x", "y"),))
_FINE_MM, _COARSE_MM = 1.0, 2.0
_SIZE_TOLERANCE = 1.3
# The distance from the brain's center. It excludes the tongue and throat, which always move.
_RADIUS_MM = 115
_MIDLINE_OFFSETS_MM = (-2, 0, 2)
_OFFSETS_MM = (-30, -20, -10, 0, 10, 20, 30)

# Parallel slices at one scale, (n_slices, x, y).
View = Floats


def extract_views(coarse: Volume, fine_t1: Volume | None, pose: Floats) -> Iterator[View]:
    """Yield the views that the network was trained on: 3 planes at 2 mm, a T1 midline at 1 mm."""
    for axis in range(3):
        yield from _extract_view(coarse, pose, axis, _OFFSETS_MM, _COARSE_MM)
    if fine_t1:
        sagittal = int(np.abs(pose[:, 0] @ fine_t1.affine[:3, :3] / fine_t1.spacing).argmax())
        yield from _extract_view(fine_t1, pose, sagittal, _MIDLINE_OFFSETS_MM, _FINE_MM)


def downsample_slice(image: Floats) -> Floats:
    """Resample `image` (x, y) from 1 mm to 2 mm pixels."""
    volume = Volume(voxels=image[:, :, None], affine=np.eye(4))
    return downsample_volume(volume, _COARSE_MM).voxels[:, :, 0]


def score_motion(views: Sequence[View], weights: StoredModel) -> float:
    """Return the highest score (0 to 1) of `views`, since a view misses through-plane ringing."""
    inputs = (np.stack([build_motion_inputs(image) for image in view]) for view in views)
    return float(
        scipy.special.expit(max(run_network(MOTION_NETWORK, weights, i)[0].mean() for i in inputs))
    )


def build_motion_inputs(image: Floats) -> Floats:
    """Convert a slice `image` (x, y) to the network's inputs (3, x, y)."""
    relative = np.maximum(image, 0) / estimate_tissue_level(image)
    head = scipy.ndimage.uniform_filter((relative > 0.3).astype(np.float32), 9) > 0.1
    # The square root enhances faint ringing in the air.
    root = np.sqrt(np.minimum(relative, 4) + 0.01)
    detail = np.tanh(12 * (root - scipy.ndimage.uniform_filter(root, 5)))
    return np.stack([root - 0.6, detail, head]).astype(np.float32)


def _extract_view(
    volume: Volume, pose: Floats, axis: int, offsets_mm: Sequence[int], pixel_mm: float
) -> Iterator[View]:
    """Yield the slices across `axis` as one view, or nothing if their pixels are too coarse."""
    if np.delete(volume.spacing, axis).max() <= _SIZE_TOLERANCE * pixel_mm:
        center = np.linalg.solve(volume.affine, [*pose[:, 3], 1])[:3]
        indices = np.round(center[axis] + np.array(offsets_mm) / volume.spacing[axis]).astype(int)
        inside = np.unique(np.clip(indices, 0, volume.voxels.shape[axis] - 1))
        radius = _RADIUS_MM / volume.spacing
        starts, stops = np.maximum(center - radius, 0).astype(int), (center + radius).astype(int)
        window = list(map(slice, starts, stops, strict=True))
        window[axis] = slice(None)
        yield np.moveaxis(volume.voxels[tuple(window)], axis, 0)[inside]
