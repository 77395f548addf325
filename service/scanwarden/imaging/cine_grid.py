"""A cine's pixels, on its grid of phases and slices."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from scanwarden.errors import InputError
from scanwarden.imaging.volume import Volume
from scanwarden.utils.arrays import Floats

MIN_SLICES = 3
# Ten and thirty times the size of a typical cine.
MAX_SLICES, MAX_IMAGES = 128, 8000
_HOT_PIXEL_FACTOR = 4  # times the brightest tissue


@dataclass(frozen=True, kw_only=True, eq=False)
class Cine:
    """The pixels and geometry of a short-axis cine."""

    pixels: Floats  # (frame, slice, x, y)
    spacing: Floats  # (2,), mm in plane
    depths: Floats  # (slice,), mm along the normal, ascending
    affine: Floats  # (4, 4), from the stored axes to RAS; only outputs use it
    trigger_times: Floats | None = None  # (frame, slice), ms
    stored_slice_axis: int = 2  # of the input file, and so of the segmentation

    def __post_init__(self) -> None:
        self.build_volume(self.pixels[0])  # checks the voxel sizes

    def build_volume(self, frame: Floats) -> Volume:
        """Return the pixels of one `frame` (slice, x, y) as a volume (x, y, slice)."""
        sizes = [*self.spacing, np.diff(self.depths).mean(), 1]
        return Volume(voxels=frame.transpose(1, 2, 0), affine=np.diag(sizes))

    def compute_signal(self, index: int) -> Floats:
        """Return frame `index` (slice, x, y) with the air level at 0 and hot pixels clipped."""
        # A rescaled file has a nonzero air level.
        air, bright = self._air_and_tissue_levels
        signal: Floats = np.clip(self.pixels[index] - air, 0, _HOT_PIXEL_FACTOR * (bright - air))
        return signal

    @cached_property
    def _air_and_tissue_levels(self) -> list[float]:
        levels: list[float] = np.quantile(self.pixels[0, :, ::2, ::2], (0.005, 0.995)).tolist()
        return levels

    @property
    def slice_widths(self) -> Floats:
        """The mm that each slice represents, including the gaps between slices, (slice,)."""
        widths: Floats = np.gradient(self.depths)
        return widths


def check_cine_size(n_slices: int, n_frames: int, min_frames: int = 2) -> None:
    """Raise `InputError` if the cine is too small or too large. Call before allocating."""
    if n_slices < MIN_SLICES or n_frames < min_frames:
        raise InputError(
            f"a short-axis cine needs at least {MIN_SLICES} slices of {min_frames} frames, and "
            f"this has {n_slices} of {n_frames}"
        )
    if n_slices > MAX_SLICES or n_slices * n_frames > MAX_IMAGES:
        raise InputError(f"it is past the limit of {MAX_IMAGES:,} images or {MAX_SLICES} slices")
