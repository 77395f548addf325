"""Finds zippers: interference at one frequency, which draws a line across the whole image.

Each column is cut into segments. A zipper raises the mean or the roughness of every segment, in
air too, by a similar amount. Anatomy ends at the skin, and flow ghosts fade with distance.
"""

from typing import NamedTuple

import numpy as np
import scipy

from scanwarden.analyzers.generic.faults import Fault
from scanwarden.analyzers.generic.images import ScanImages, build_block_weights, split_batches
from scanwarden.utils.arrays import Floats, Ints

_IMAGE_COUNT, _PIXEL_LIMITS = 40, (2_500_000, 10_500_000)
_SEGMENT_COUNTS, _MIN_SEGMENT_ROWS = (7, 12), 12
# The width of the line's centre and the distance to its flanks, in pixels, and the score that one
# image needs. A layer of fat and the spinal cord resemble a wide line.
_SCALES = ((1, 1, 3.8), (1, 2, 4.4), (3, 5, 5.3))
# The mean of all images is a single test, and needs this fraction of that score.
_POOLED_FRACTION = 0.8
# Among many images, the ghosts of a pulsing artery form a line in one of them by chance.
_MANY_IMAGES, _MANY_IMAGES_FACTOR = 64, 1.08
_MARGIN_FRACTION = 0.03  # at each edge, where distortion correction leaves lines
_END_SEGMENT_DIVISOR = 24
_NEIGHBOR_COUNT = 8  # on each side
_MIN_AMPLITUDE = 0.02  # of the tissue level
_MIN_Z, _MAX_Z = 3, 6
_MAX_OUTLIER_SEGMENTS = 1
_MIN_3D_SLICES, _MAX_ANISOTROPY, _PLANE_COUNT = 64, 1.6, 12


class Lines(NamedTuple):
    """The strongest line of each image, with arrays of shape (n_images,)."""

    scores: Floats  # 1 or more for a zipper
    positions: Ints


def find_zippers(scan: ScanImages) -> Fault | None:
    """Search both axes in each image, and in the mean of all, which shows a fainter line."""
    indices = scan.sample_indices(int(np.clip(_IMAGE_COUNT * scan.image_pixels, *_PIXEL_LIMITS)))
    region = _find_unpadded_region(scan)
    batches = [
        [measure_segments(images), measure_segments(images.mT)]
        for batch in split_batches(indices, scan.image_pixels)
        for images in [scan.read_images(batch, region)]
    ]
    searches = []
    for axis in (0, 1):
        profiles = np.concatenate([batch[axis] for batch in batches])
        profiles = np.concatenate([profiles, profiles.mean(axis=0, keepdims=True)])
        searches += [(axis, score_lines(profiles, *scale)) for scale in _SCALES]
    axis, lines = max(searches, key=lambda search: search[1].scores.max())
    if lines.scores[best := lines.scores.argmax()] < 1:
        return None
    scores = np.max([other.scores[:-1] for _, other in searches], axis=0)
    is_at_line = np.abs(lines.positions[:-1] - lines.positions[best]) <= 1
    is_affected = (scores >= 1) | (is_at_line & (lines.scores[:-1] >= 0.4))
    order = np.argsort(-lines.scores[:-1], kind="stable")
    affected = indices[order[is_affected[order]]].tolist()
    if not affected or is_affected.mean() >= 0.8:
        affected = scan.list_all_indices(affected)
    position = int(lines.positions[best] + region[1 - axis].start)
    return Fault(
        indices=affected,
        summary=f"A line of interference at {('column', 'row')[axis]} {position + 1} crosses "
        "{images}.",
        line=(axis, position),
    )


def find_zipper_plane(scan: ScanImages) -> Fault | None:
    """Find a zipper that fills a slice, as in a 3D volume file with its readout across slices."""
    slice_count, spacing = scan.slice_count, scan.series.spacing
    is_isotropic = spacing.max() <= _MAX_ANISOTROPY * spacing.min()
    if scan.is_from_scanner or slice_count < _MIN_3D_SLICES or not is_isotropic:
        return None
    step = scan.series.pixels.shape[2] // _PLANE_COUNT
    planes = scan.read_images(np.arange(slice_count), np.s_[step // 2 :: step, :])
    profiles = measure_segments(planes.transpose(1, 2, 0))
    for scale in _SCALES:
        scores, positions = score_lines(profiles, *scale)
        position = int(np.median(positions))
        if np.mean((scores >= 1) & (np.abs(positions - position) <= 1)) > 0.5:
            return Fault(
                indices=[position], summary="Interference fills {images}, and the air in it too."
            )
    return None


def measure_segments(images: Floats) -> Floats:
    """Return the mean and the roughness of the column segments, (n, 2, segment, column)."""
    row_count = images.shape[1]
    count = int(np.clip(row_count // _MIN_SEGMENT_ROWS, *_SEGMENT_COUNTS))
    bends = np.diff(images, 2, axis=1)
    means = _build_segment_weights(row_count, count) @ images
    roughness = _build_segment_weights(row_count - 2, count) @ np.abs(bends, out=bends) / 3**0.5
    return np.stack([means, roughness], axis=1)


def _build_segment_weights(row_count: int, count: int) -> Floats:
    """Add a short segment at each end, which is in air even if the object fills the image."""
    ends = build_block_weights(row_count, min(_END_SEGMENT_DIVISOR, row_count // 4))[[0, -1]]
    return np.concatenate([build_block_weights(row_count, count), ends])


def score_lines(profiles: Floats, width: int, distance: int, min_score: float) -> Lines:
    """Score the likeliest column of each result of `measure_segments`. The last is pooled."""
    column_count = profiles.shape[-1]
    centres = _correlate_columns(profiles, np.full(width, 1 / width))
    padded = np.pad(profiles, [(0, 0)] * 3 + [(distance, distance)], mode="edge")
    left, right = padded[..., :column_count], padded[..., 2 * distance :]
    ridges = centres - np.maximum(left, right)
    excess = centres - (left + right) / 2
    candidates = (ridges / (np.abs(ridges) + _MIN_AMPLITUDE)).max(axis=1).sum(axis=1)
    margin = distance + int(_MARGIN_FRACTION * column_count)
    positions = candidates[:, margin:-margin].argmax(axis=1) + margin

    def select_columns(values: Floats, offsets: Ints) -> Floats:
        columns = (positions[:, None] + offsets) % column_count
        return np.take_along_axis(values, columns[:, None, None], axis=-1)

    offsets = distance + width + 1 + np.arange(_NEIGHBOR_COUNT) * (1 + width // 2)
    neighbors = select_columns(excess, np.concatenate([-offsets, offsets]))
    spread = 1.5 * np.median(np.abs(neighbors), axis=-1) + _MIN_AMPLITUDE / _MAX_Z
    line, ridge = (select_columns(x, np.zeros(1, int))[..., 0] for x in (excess, ridges))
    # The overshoot beside an edge exceeds only one of its flanks.
    z_scores = (np.minimum(line, 2 * ridge) / spread).max(axis=1).clip(0, _MAX_Z)
    heights = line.max(axis=1)
    amplitudes = np.ma.median(np.ma.array(heights, mask=z_scores < _MIN_Z), axis=1).filled(0)
    is_absent = (line + 2 * spread).max(axis=1) < 0.4 * amplitudes[:, None]
    # A vessel or a phantom's pin is much brighter than the ghosts that it casts.
    is_source = (line - 3 * spread).max(axis=1) > 3 * amplitudes[:, None]
    outlier_counts = (is_absent | is_source)[:, :-2].sum(axis=1)
    is_plausible = (outlier_counts <= _MAX_OUTLIER_SEGMENTS) & (amplitudes >= _MIN_AMPLITUDE)
    is_plausible &= ~is_absent[:, -2:].all(axis=1)
    # A line must be higher than the step between its flanks.
    steps = select_columns(left - right, np.zeros(1, int))[:, 0, :, 0]
    is_plausible &= np.abs(np.median(steps, axis=1)) < amplitudes
    scores = z_scores[:, :-2].mean(axis=1) * is_plausible / min_score
    scores[-1] /= _POOLED_FRACTION if len(scores) > 3 else 1
    scores[:-1] /= _MANY_IMAGES_FACTOR if len(scores) > _MANY_IMAGES else 1
    return Lines(scores, positions)


def _correlate_columns(values: Floats, kernel: Floats) -> Floats:
    if len(kernel) == 1:
        return values
    result: Floats = scipy.ndimage.correlate1d(values, kernel)
    return result


def _find_unpadded_region(scan: ScanImages) -> tuple[slice, slice]:
    """Return the acquired rectangle inside zero padding. A masked object is not cropped."""
    is_filled = scan.tissue_sample[1].any(axis=0)
    rows, columns = (np.flatnonzero(is_filled.any(axis=axis)) for axis in (1, 0))
    if min(len(rows), len(columns)) >= 2 * _MIN_SEGMENT_ROWS:
        region = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        if is_filled[region].mean() > 0.92:
            return region
    return np.s_[0:, 0:]
