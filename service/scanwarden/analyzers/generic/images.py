"""The images of a scan in units of its tissue level, and samples of them with a bounded size."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from scanwarden.analysis.phantom import is_phantom
from scanwarden.imaging.noise import estimate_tissue_level
from scanwarden.imaging.series import ImageSeries
from scanwarden.imaging.volume import MAX_EXTENT_MM, Volume
from scanwarden.utils.arrays import Floats, Ints

_THUMBNAIL_SIZE = 16
_TISSUE_IMAGE_COUNT = 7
# A thumbnail reads every n-th pixel, and at least this many along each axis.
_MIN_READ_SIZE = 64
_LEVEL_SAMPLE_PIXELS = 2_000_000


@dataclass(frozen=True, kw_only=True)
class ScanImages:
    """A series, with what is known of its acquisition.

    An image index is `volume_index * slice_count + slice_index`.
    """

    series: ImageSeries
    phase_axis: int | None = None  # 0 if the phase is encoded from row to row, 1 if along a row
    is_echo_planar: bool = False
    # False for a volume file, which may have been padded, masked or resampled.
    is_from_scanner: bool = False
    is_head: bool = False

    @property
    def slice_count(self) -> int:
        """The number of slices in each volume."""
        return int(self.series.pixels.shape[1])

    @property
    def image_pixels(self) -> int:
        """The number of pixels in each image."""
        return int(self.series.pixels[0, 0].size)

    @property
    def phase_axes(self) -> tuple[int, ...]:
        """The image axes along which the phase may be encoded."""
        return (0, 1) if self.phase_axis is None else (self.phase_axis,)

    @cached_property
    def _intensity_range(self) -> tuple[float, float]:
        pixels = self._read_pixels(self.sample_indices(_LEVEL_SAMPLE_PIXELS), np.s_[::3, ::3])
        lowest, low, high = np.quantile(pixels, [0.01, 0.05, 0.99]).tolist()
        # Rescaling may have moved the background away from zero.
        is_flat = low - lowest < 0.02 * (high - lowest)
        is_raised = lowest > 0.1 * high and not self.is_from_scanner
        offset = lowest if lowest < 0 or is_flat or is_raised else 0
        if not (pixels > offset).any():  # the sample has missed whatever signal there is
            return offset, float(np.ptp(self.series.pixels)) or 1
        return offset, estimate_tissue_level(pixels - offset)

    def sample_indices(self, max_pixels: int, image_pixels: int | None = None) -> Ints:
        """Return evenly spread image indices within `max_pixels`. Volumes are dropped first."""
        is_present = self.series.is_present
        count = max(max_pixels // (image_pixels or self.image_pixels), 3)
        volume_count = max(count // self.slice_count, 1)
        volumes = select_evenly(np.flatnonzero(is_present.any(axis=1)), volume_count)
        indices = np.arange(is_present.size).reshape(is_present.shape)[volumes]
        return select_evenly(indices[is_present[volumes]], count)

    def read_images(self, indices: Ints, region: tuple[slice, slice] = np.s_[:, :]) -> Floats:
        """Return `region` of the images at `indices`, (n, row, column). Tissue is near 1."""
        offset, level = self._intensity_range
        pixels = self._read_pixels(indices, region)
        if offset:
            pixels -= offset
        pixels /= level
        return pixels

    def select_tissue_indices(self, count: int) -> Ints:
        """Return the indices of up to `count` images with much signal, all of one volume."""
        means = (self.thumbnails.mean(axis=(2, 3)).clip(0) + 1e-9) * self.series.is_present
        volume_index = int(means.sum(axis=1).argmax())
        is_bright = means[volume_index] >= 0.7 * np.quantile(means[volume_index], 0.75)
        slices = np.flatnonzero(is_bright & self.series.is_present[volume_index])
        return volume_index * self.slice_count + select_evenly(slices, count)

    @cached_property
    def tissue_sample(self) -> tuple[Ints, Floats]:
        """The indices and pixels of a few images with much signal."""
        indices = self.select_tissue_indices(_TISSUE_IMAGE_COUNT)
        return indices, self.read_images(indices)

    def list_all_indices(self, clearest: Iterable[int] = ()) -> list[int]:
        """Return the index of every image, with `clearest` first."""
        present = np.flatnonzero(self.series.is_present).tolist()
        return list(dict.fromkeys([*map(int, clearest), *present]))

    @cached_property
    def is_phantom(self) -> bool:
        """Whether most of the object has no texture."""
        images = self.tissue_sample[1]
        # The test needs only the pixel size, which a header without geometry lacks.
        pixel_mm = np.clip(self.series.spacing[:2], 0.1, MAX_EXTENT_MM / max(images.shape) / 1.01)
        return is_phantom(Volume(voxels=images.T, affine=np.diag([*pixel_mm, 10, 1])))

    @property
    def thumbnails(self) -> Floats:
        """The block means of every image, (volume, slice, 16, 16)."""
        return self._summary[0]

    @property
    def variances(self) -> Floats:
        """The variance of the pixels of every image, (volume, slice)."""
        return self._summary[1]

    @cached_property
    def _summary(self) -> tuple[Floats, Floats]:
        counts, shape = self.series.pixels.shape[:2], self.series.pixels.shape[2:]
        row_step, column_step = (max(size // _MIN_READ_SIZE, 1) for size in shape)
        thumbnails, variances = [], []
        for indices in split_batches(np.arange(counts[0] * counts[1]), _MIN_READ_SIZE**2):
            images = self.read_images(indices, np.s_[::row_step, ::column_step])
            thumbnails.append(reduce_images(images, _THUMBNAIL_SIZE))
            variances.append((images - images[:, :1, :1]).var(axis=(1, 2)))
        return (
            np.concatenate(thumbnails).reshape(*counts, _THUMBNAIL_SIZE, _THUMBNAIL_SIZE),
            np.concatenate(variances).reshape(counts),
        )

    def _read_pixels(self, indices: Ints, region: tuple[slice, slice]) -> Floats:
        volumes, slices = np.divmod(indices, self.slice_count)
        return self.series.pixels[:, :, *region][volumes, slices].astype(np.float32, copy=False)


def select_evenly(indices: Ints, count: int) -> Ints:
    """Return at most `count` of `indices`: the centres of equal parts."""
    if len(indices) <= count:
        return indices
    return indices[((np.arange(count) + 0.5) * len(indices) / count).astype(int)]


def split_batches(indices: Ints, image_pixels: int) -> list[Ints]:
    """Split `indices` into batches whose images fit into the processor's cache."""
    size = max(250_000 // image_pixels, 1)
    return [indices[start : start + size] for start in range(0, len(indices), size)]


@lru_cache(maxsize=32)
def build_block_weights(size: int, block_count: int) -> Floats:
    """Return the matrix (block_count, size) that averages nearly equal runs of `size` values."""
    is_member = np.arange(size) * block_count // size == np.arange(block_count)[:, None]
    weights: Floats = (is_member / is_member.sum(axis=1, keepdims=True)).astype(np.float32)
    return weights


def reduce_images(images: Floats, size: int) -> Floats:
    """Return the block means of `images` (n, row, column), at most `size` along each axis."""
    rows, columns = (build_block_weights(count, min(size, count)) for count in images.shape[1:])
    means: Floats = rows @ images @ columns.T
    return means
