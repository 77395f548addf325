"""The synthetic faults of the pixel checks' benchmark, on a volume whose tissue level is 1."""

import numpy as np
from scipy.special import expit

from tests.support import artefacts


def list_injections(volume, noise, pixel_mm, rng):
    """Yield a label, the expected finding code and a faulty copy of `volume` (slice, row, column).

    `noise` is the standard deviation of its pixel-to-pixel variation in tissue.
    """
    middle, (_, row_count, column_count) = len(volume) // 2, volume.shape

    def alter_slices(indices, alter, *arguments, **options):
        result = volume.copy()
        for index in indices:
            result[index] = alter(volume[index], *arguments, **options)
        return result

    one, every = [middle], range(len(volume))
    faint_wave, faint_line = max(0.05, 1.5 * noise), max(0.15, 4 * noise)
    for inject in artefacts.SPIKE_INJECTORS:
        yield "Faint spike, one slice", "spike", alter_slices(one, inject, faint_wave, rng)
    inject = rng.choice(artefacts.SPIKE_INJECTORS)
    yield "Faint spike, every slice", "spike", alter_slices(every, inject, faint_wave, rng)
    yield "Strong spike", "spike", alter_slices(one, inject, rng.uniform(0.2, 1.5), rng)
    column = int(rng.uniform(0.15, 0.85) * column_count)
    for inject in artefacts.ZIPPER_INJECTORS:
        for label, indices in (("every slice", every), ("one slice", one)):
            faulty = alter_slices(indices, inject, faint_line, rng, column)
            yield f"Faint zipper, {label}", "zipper", faulty
    inject = rng.choice(artefacts.ZIPPER_INJECTORS)
    yield "Strong zipper", "zipper", alter_slices(every, inject, rng.uniform(0.5, 3), rng, column)
    if len(volume) >= 3:
        yield "Blank slice", "blank", alter_slices(one, np.zeros_like)
        yield "Blank slice", "blank", alter_slices(one, artefacts.replace_with_noise, noise, rng)
        yield "Slice at 45% signal", "signal_loss", alter_slices(one, np.multiply, 0.45)
    columns = np.arange(column_count) / column_count - 0.5
    yield "Half the image at 40%, sharp edge", "signal_loss", volume * np.where(columns < 0, 0.4, 1)
    yield "One side at 25%, smooth", "signal_loss", volume * (0.25 + 0.75 * expit(15 * columns))
    distances = np.hypot(np.arange(row_count)[:, None] / row_count - 0.3, columns - 0.25)
    gain = 1 - 0.85 * np.exp(-((distances / 0.28) ** 2))
    yield "One corner down to 15%, smooth", "signal_loss", volume * gain
    shift = int(rng.choice([0.25, 0.33, 0.5]) * row_count)
    yield "Ghost of 15%", "ghosting", artefacts.add_ghost(volume, 0.15, shift)
    yield "Motion of 3 mm", "motion", alter_slices(every, artefacts.add_motion, 3 / pixel_mm, rng)
    rows = np.flatnonzero((volume[middle] > 0.4).mean(axis=1) > 0.1)
    if len(rows) >= 50:
        margin = (rows[-1] - rows[0]) // 8
        yield (
            "A quarter wraps",
            "wrap",
            artefacts.fold_rows(volume, rows[0] + margin, rows[-1] - margin),
        )
    yield "Only noise", "no_signal", alter_slices(every, artefacts.replace_with_noise, 0.05, rng)
