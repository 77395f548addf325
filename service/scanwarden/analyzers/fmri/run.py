"""Selects the volumes of a BOLD run that are measured: one echo, complete, in the steady state."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from scanwarden.imaging.series import ImageSeries
from scanwarden.utils.arrays import Bools, Floats, Ints

_MAX_ECHOES, _MIN_ECHO_DECAY = 8, 0.05
_MAX_DUMMY_VOLUMES, _MIN_DUMMY_EXCESS = 10, 0.015
_MAX_SAMPLED_VOXELS, _MAX_SAMPLES, _MAX_MEDIAN_VOLUMES = 20_000, 20_000_000, 15
_MAX_PLATEAU_VOLUMES = 5
# Of a late echo: the object over the air, and the signal left in one half over that in another.
_MIN_ECHO_CONTRAST, _MIN_SIDE_RATIO = 1.5, 0.7


@dataclass(frozen=True, kw_only=True)
class Run:
    """The measured volumes of a BOLD series."""

    pixels: Floats  # (volume, slice, row, column)
    indices: Ints  # of each volume among those of its echo, (volume,)
    is_consecutive: Bools  # False where a volume is missing between two, (volume - 1,)
    has_every_slice: bool
    spacing: Floats  # millimetres between columns, rows and slices
    dummy_count: int
    omitted_count: int  # the last volumes, which exceed the pixel limit
    echo_index: int
    echo_count: int

    @cached_property
    def median(self) -> Floats:
        """The temporal median (slice, row, column), from volumes throughout the run."""
        step = math.ceil(len(self.pixels) / _MAX_MEDIAN_VOLUMES)
        return compute_temporal_median(self.pixels[::step])

    @cached_property
    def mask(self) -> Bools:
        """The voxels (slice, row, column) of the head or phantom."""
        bright = self.median[self.median >= min(self.median.mean(), self.median.max())]
        return self.median >= min(0.5 * bright.mean(), bright.max())

    @cached_property
    def samples(self) -> Floats:
        """The time courses (volume, voxel) of voxels spread over `mask`, in slice order."""
        voxels = np.argwhere(self.mask)
        count = min(len(voxels), _MAX_SAMPLED_VOXELS, _MAX_SAMPLES // len(self.pixels) + 1)
        return self.pixels[:, *voxels[np.linspace(0, len(voxels) - 1, count).astype(int)].T]


def compute_temporal_median(images: Floats) -> Floats:
    """Return the median along the first axis of a few `images`."""
    # Sorting is vectorized, and several times faster than the selection in np.median.
    ordered = np.sort(images, axis=0)
    median: Floats = (ordered[len(images) // 2] + ordered[(len(images) - 1) // 2]) / 2
    return median


def select_run(
    series: ImageSeries, time_shape: tuple[int, ...], gaps: Ints | None = None
) -> Run | None:
    """Return the volumes to measure, or None if no volume is complete.

    `time_shape` is the non-spatial shape of a volume file, and empty for DICOM, whose echoes are
    separate stacks. `gaps` (volume - 1,) counts the volumes that are missing after each one.
    """
    # The median over slices ignores a spike or a dropout.
    means = series.pixels.mean(axis=(2, 3), dtype=float)
    levels = np.abs(means).mean(axis=0)
    is_bright = levels >= levels.max() / 2
    signal = np.median(means[:, is_bright] / np.maximum(levels[is_bright], 1e-30), axis=1)
    echoes = find_echoes(signal, time_shape) if time_shape else [slice(None)]
    if len(time_shape) == 1 and not _is_decay(*(series.pixels[echoes[i]][0] for i in (0, -1))):
        echoes = [slice(None)]
    echo = echoes[echo_index := (len(echoes) - 1) // 2]
    pixels, is_present, signal = series.pixels[echo], series.is_present[echo], signal[echo]
    has_slice = is_present.any(axis=0)
    complete = np.flatnonzero(is_present[:, has_slice].all(axis=1))
    if not complete.size:
        return None
    indices = complete[(dummy_count := count_dummy_volumes(signal[complete])) :]
    is_consecutive = np.diff(indices) == 1
    # A slice is a view, and a list of indices a copy.
    pixels = pixels[indices[0] : indices[-1] + 1] if is_consecutive.all() else pixels[indices]
    return Run(
        pixels=pixels,
        indices=indices,
        is_consecutive=is_consecutive & (True if gaps is None else gaps[indices[:-1]] == 0),
        has_every_slice=bool(has_slice.all()),
        spacing=series.spacing,
        dummy_count=dummy_count,
        omitted_count=series.omitted_volume_count,
        echo_index=echo_index,
        echo_count=len(echoes),
    )


def find_echoes(signal: Floats, time_shape: tuple[int, ...]) -> list[slice]:
    """Return the volumes of each echo in a file whose volumes have the mean `signal` (volume,).

    Of two non-spatial axes, the shorter is the echo. With one, the decay of `signal` shows whether
    echoes are interleaved or concatenated.
    """
    total = len(signal)
    if len(time_shape) > 1:
        is_interleaved = time_shape[0] < (others := total // time_shape[0])
        return _list_echoes(total, min(time_shape[0], others), is_interleaved=is_interleaved)
    for count in range(min(_MAX_ECHOES, total // 3), 1, -1):
        for is_interleaved in (True, False) if total % count == 0 else ():
            echoes = _list_echoes(total, count, is_interleaved=is_interleaved)
            by_echo = np.array([signal[echo] for echo in echoes])
            if np.mean((by_echo[1:] < (1 - _MIN_ECHO_DECAY) * by_echo[:-1]).all(axis=0)) >= 0.9:
                return echoes
    return [slice(None)]


def _is_decay(early: Floats, late: Floats) -> bool:
    """Return whether volume `late` may be an echo of `early`, rather than show a failed coil."""
    mask = early > early.mean()
    if not mask.any() or late[mask].mean() <= _MIN_ECHO_CONTRAST * late[~mask].mean():
        return False
    sides = [
        is_side
        for positions in np.nonzero(mask)[1:]
        for is_side in (positions <= positions.mean(), positions >= positions.mean())
    ]
    ratios = [late[mask][is_side].sum() / early[mask][is_side].sum() for is_side in sides]
    return bool(min(ratios) > _MIN_SIDE_RATIO * max(ratios))


def _list_echoes(total: int, count: int, *, is_interleaved: bool) -> list[slice]:
    length = total // count
    return [
        slice(index, None, count) if is_interleaved else slice(index * length, (index + 1) * length)
        for index in range(count)
    ]


def count_dummy_volumes(signal: Floats) -> int:
    """Return how many leading values of `signal` (volume,) are above its steady state."""
    early = signal[: 4 * _MAX_DUMMY_VOLUMES]
    steady = early[len(early) // 2 :]
    level = np.median(steady)
    tolerance = max(_MIN_DUMMY_EXCESS * abs(level), 6 * np.median(np.abs(steady - level)))
    count = int((early > level + tolerance).argmin())
    # Saturation decays. A long plateau that ends in a step is a loss of signal.
    is_step = count > _MAX_PLATEAU_VOLUMES and early[count - 1] > (early[0] + level) / 2
    return count if count <= _MAX_DUMMY_VOLUMES and not is_step else 0
