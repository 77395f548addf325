"""Assigns the images of a diffusion series to volumes, by their encoding."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from scanwarden.imaging.diffusion_scheme import Scheme, build_scheme
from scanwarden.imaging.series import ImageSeries
from scanwarden.utils.arrays import Floats, Ints

ABSENT = -1


@dataclass(frozen=True, kw_only=True)
class Volumes:
    """The volumes of a series, in acquisition order."""

    series: ImageSeries
    # For each image, the first index of `series.pixels`, or ABSENT, (volume, slice).
    sources: Ints
    numbers: Ints  # the position of each volume among those received, from 1, (volume,)
    scheme: Scheme | None  # None if the b-values are unknown

    def read_volume(self, index: int) -> Floats:
        """Return the pixels (slice, row, column) of the complete volume `index`."""
        pixels: Floats = self.series.pixels[self.sources[index], np.arange(self.sources.shape[1])]
        return pixels

    def select_measurable(self) -> Volumes:
        """Return the volumes that are complete, and were acquired rather than derived."""
        is_decoded = np.take_along_axis(self.series.is_present, self.sources, axis=0)
        is_kept = (is_decoded & (self.sources != ABSENT)).all(axis=1)
        if self.scheme:
            is_kept &= ~self.scheme.is_isotropic
        return Volumes(
            series=self.series,
            sources=self.sources[is_kept],
            numbers=self.numbers[is_kept],
            scheme=self.scheme and self.scheme.select(is_kept),
        )


def keep_stored_order(series: ImageSeries, scheme: Scheme | None) -> Volumes:
    """Return the volumes of a file as they are stored."""
    sources = np.repeat(np.arange(len(series.pixels))[:, None], series.pixels.shape[1], axis=1)
    return Volumes(series=series, sources=sources, numbers=sources[:, 0] + 1, scheme=scheme)


def assign_volumes(series: ImageSeries) -> Volumes:
    """Return the volumes of a DICOM series. A missing image does not shift the later ones."""
    slice_sizes = Counter(slice_index for _, slice_index in series.images)
    # The fullest slice comes first, and so sets the order of the volumes.
    positions = sorted(series.images, key=lambda key: (-slice_sizes[key[1]], key[1], key[0]))
    encodings = [series.images[position].diffusion for position in positions]
    scheme = build_scheme(encodings)
    repeats, first_images = Counter[tuple[int, int]](), []
    rows: dict[tuple[int, int], Ints] = {}  # by label and repeat
    for index, label in enumerate(scheme.labels.tolist()):
        source, slice_index = positions[index]
        repeats[label, slice_index] += 1
        if (key := (label, repeats[label, slice_index])) not in rows:
            # Encodings that differ between all slices define no volumes.
            if len(rows) == 2 * len(series.pixels):
                return keep_stored_order(series, None)
            rows[key] = np.full(series.pixels.shape[1], ABSENT)
            first_images.append(index)
        rows[key][slice_index] = source
    return Volumes(
        series=series,
        sources=np.array(list(rows.values())),
        numbers=np.arange(len(rows)) + 1,
        scheme=scheme.select(np.array(first_images)) if any(encodings) else None,
    )
