"""Finds slices and regions that have lost much of their signal.

Coil falloff is smooth, and the same on the left and the right. So a loss is a step between
slices, a straight step within them, or a difference between mirrored anatomy.
"""

import numpy as np

from scanwarden.analyzers.generic.faults import Fault
from scanwarden.analyzers.generic.images import ScanImages, build_block_weights, reduce_images
from scanwarden.analyzers.generic.symmetry import MIRROR_SIZE, measure_mirror_ratio
from scanwarden.utils.arrays import Floats

_MAX_SLICE_RATIO = 0.6
_MAX_STEP_RATIO = 0.7
_MIN_STEP_SHARPNESS = 0.75  # the part of a step that lies within two pixels
_MAX_FRONT_RATIO, _MAX_BACK_RATIO = 0.36, 0.5  # the face is dark, and far from the coil
_MIN_TISSUE = 0.3
_FLOOR = 0.01  # added before a logarithm


def find_dark_slices(scan: ScanImages, is_per_volume: bool) -> Fault | None:
    """Find runs of slices between a fall and a rise of the signal, in each volume or their mean."""
    thumbnails = scan.thumbnails if is_per_volume else scan.thumbnails.mean(axis=0, keepdims=True)
    ratios: dict[int, float] = {}
    for volume_index, volume in enumerate(thumbnails):
        steps = _measure_slice_steps(volume)
        falls = np.flatnonzero(steps < np.log(_MAX_SLICE_RATIO))
        rises = np.flatnonzero(steps > -np.log(_MAX_SLICE_RATIO))
        for fall in falls[falls < rises.max(initial=0)]:
            for slice_index in range(fall + 1, rises[rises > fall][0] + 1):
                ratios[volume_index * scan.slice_count + slice_index] = float(np.exp(steps[fall]))
    if not ratios:
        return None
    return Fault(
        indices=sorted(ratios, key=lambda index: ratios[index]),
        summary=f"The signal in {{images}} is down to {min(ratios.values()):.0%} of that in the "
        "adjacent slices.",
    )


def find_dark_region(scan: ScanImages) -> Fault | None:
    """Find a side of the images that is darker than coil falloff explains."""
    indices, images = scan.tissue_sample
    step = min(measure_step(images), measure_step(images.mT))
    if step < _MAX_STEP_RATIO:
        summary = f"The signal falls abruptly to {step:.0%} on one side of {{images}}."
    elif (ratio := _measure_lateral_ratio(scan, images)) < 1:
        summary = f"One side has {ratio:.0%} of the signal of its mirror image in {{images}}."
    elif scan.is_head and (side := _find_dark_end(scan, images)):
        summary = f"The {side} of the head has lost most of its signal in {{images}}."
    else:
        return None
    return Fault(indices=scan.list_all_indices(indices), summary=summary)


def measure_step(images: Floats) -> float:
    """Return the signal ratio across a straight edge between the central columns, or 1.

    A saturation band lies off the centre, or has a second edge or a soft one.
    """
    segments = build_block_weights(images.shape[1], 16) @ images
    segments = segments.reshape(-1, images.shape[2])
    logs = np.log(segments.clip(0) + _FLOOR)
    is_tissue = np.maximum(segments[:, 3:-5], segments[:, 5:-3]) > _MIN_TISSUE / 2
    # A thin line has two steps, which cancel over a longer distance.
    near, far = logs[:, 5:-3] - logs[:, 3:-5], logs[:, 8:] - logs[:, :-8]
    steps = near * (near * far > 0.3 * near**2)
    counts = is_tissue.sum(axis=0)
    columns = np.flatnonzero(counts >= max(0.3 * counts.max(), 0.2 * len(segments)))
    if len(columns) < 16:
        return 1
    sizes = np.zeros(len(counts))
    for sign in (1, -1):
        shares = ((sign * steps > -np.log(_MAX_STEP_RATIO) * 0.7) & is_tissue).sum(axis=0)
        for column in columns[shares[columns] >= 0.75 * counts[columns]]:
            size, total = (np.median(x[is_tissue[:, column], column]) for x in (steps, far))
            sizes[column] = size * (abs(size) >= _MIN_STEP_SHARPNESS * abs(total))
    central = columns[int(0.3 * len(columns)) : int(0.7 * len(columns))]
    column = central[np.abs(sizes[central]).argmax()]
    has_second_edge = (sizes[columns[3:-3]] * sizes[column] < 0).any()
    # The edge of a limb is a step too, but the tissue beyond it is as bright as before it.
    before, after = (np.quantile(side, 0.9) for side in np.split(logs, [column + 4], axis=1))
    is_one_sided = (after - before) * sizes[column] > 0.2 * sizes[column] ** 2
    return 1 if has_second_edge or not is_one_sided else float(np.exp(-abs(sizes[column])))


def _measure_lateral_ratio(scan: ScanImages, images: Floats) -> float:
    """Mirror along the patient's left-right axis, which an oblique plane lacks."""
    cosines = np.abs(scan.series.affine[0, :3]) / (scan.series.spacing + 1e-9)
    if cosines.max() < 0.9:
        return 1
    if (axis := cosines.argmax()) < 2:
        return measure_mirror_ratio(images.mT if axis else images)
    if scan.slice_count < MIRROR_SIZE // 2 or not scan.is_head:
        return 1
    row_count = images.shape[1]
    rows = np.s_[row_count // 4 : 3 * row_count // 4 : row_count // 16, :]
    return measure_mirror_ratio(
        scan.read_images(np.arange(scan.slice_count), rows).transpose(1, 2, 0)
    )


def _find_dark_end(scan: ScanImages, images: Floats) -> str | None:
    """Compare the front and the back of a head, since a head coil surrounds both."""
    cosines = scan.series.affine[1, :2] / (scan.series.spacing[:2] + 1e-9)
    if abs(cosines[axis := np.abs(cosines).argmax()]) < 0.8:
        return None
    small = reduce_images(images.mT if axis else images, MIRROR_SIZE)
    is_tissue = small > 0.6 * _MIN_TISSUE  # above noise and ghosts
    values, positions = small[is_tissue], np.sign(cosines[axis]) * np.nonzero(is_tissue)[2]
    if not values.size:
        return None
    back, front = np.quantile(positions, [0.25, 0.75])
    ratio = np.quantile(values[positions >= front], 0.75) / np.quantile(
        values[positions <= back], 0.75
    )
    return "front" if ratio < _MAX_FRONT_RATIO else "back" if 1 / ratio < _MAX_BACK_RATIO else None


def _measure_slice_steps(thumbnails: Floats) -> Floats:
    """Return the log ratio of each slice to the one before, or 0 unless all of it changes."""
    blocks = thumbnails.reshape(len(thumbnails), -1).clip(0)
    means = blocks.mean(axis=1)
    steps = np.zeros(len(blocks) - 1)
    changes = np.abs(np.diff(np.log(means + _FLOOR)))
    for index in np.flatnonzero(changes > -0.6 * np.log(_MAX_SLICE_RATIO)):
        before, after = pair = blocks[index : index + 2]
        is_tissue = pair.max(axis=0) > _MIN_TISSUE
        if (
            is_tissue.sum() >= 12
            and pair.std(axis=1).min() > 1e-6
            and np.corrcoef(pair)[0, 1] > 0.6
        ):
            logs = np.log((after + _FLOOR) / (before + _FLOOR))[is_tissue]
            low, median, high = np.quantile(logs, [0.15, 0.5, 0.85])
            steps[index] = median * (max(low, -high) > 0.5 * abs(median))
    return steps
