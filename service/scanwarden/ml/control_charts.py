"""A control chart that detects a persistent shift from a fixed baseline, and its onset."""

from typing import NamedTuple, Self

import numpy as np
import scipy

from scanwarden.schemas.records import Record
from scanwarden.utils.arrays import Floats

# z-scores are clipped to this, so that one extreme patient cannot signal drift.
_MAX_Z = 3.5
MIN_RUN_LENGTH = 3
# A change point needs this many values before it.
MIN_REFERENCE_COUNT = 5
RECENT_COUNT = 5
_MIN_STANDARD_ERRORS = 3
# Overlapping runs are strongly correlated. These are the effective numbers of independent tests,
# from simulation at an alpha of 0.0005.
_INDEPENDENT_RUNS, _INDEPENDENT_SPLITS = 15, 25


class Shift(NamedTuple):
    """A detected shift. `direction` is 1 or -1."""

    direction: int
    run: int  # the number of latest values that are shifted


class ControlChart(Record):
    """The mean, standard deviation and size of a baseline."""

    centre: float
    spread: float
    count: int

    @classmethod
    def fit(cls, values: Floats, min_spread: float) -> Self:
        """Fit to the winsorized `values` (n,), with a spread of at least `min_spread`."""
        median = np.median(values)
        # scale="normal" has more digits than 1.4826, and would change the fitted baselines.
        robust_spread = 1.4826 * float(scipy.stats.median_abs_deviation(values))
        clip_radius = _MAX_Z * max(robust_spread, min_spread)
        winsorized = np.clip(values, median - clip_radius, median + clip_radius)
        spread = max(float(winsorized.std(ddof=1)), min_spread)
        return cls(centre=float(winsorized.mean()), spread=spread, count=len(values))

    @property
    def limits(self) -> tuple[float, float]:
        """The lower and upper control limit, three standard deviations from the center."""
        return self.centre - 3 * self.spread, self.centre + 3 * self.spread

    def detect_shift(self, values: Floats, alpha: float) -> Shift | None:
        """Return any shift in `values` (n,), oldest first, with false alarm probability `alpha`.

        A t-test compares each run that ends at the last value with the baseline and all values
        before the run. Stable values thus add power, but cannot mask a slow drift: the longest run
        is compared with the baseline alone.
        """
        z = np.clip((values[::-1] - self.centre) / self.spread, -_MAX_Z, _MAX_Z)
        lengths, total_count = np.arange(1, len(z) + 1), self.count + len(z)
        means = np.cumsum(z) / lengths
        contrasts = means - (z.sum() - lengths * means) / (total_count - lengths)
        explained = contrasts**2 * lengths * (total_count - lengths) / total_count
        total_squares = self.count - 1 + z @ z - z.sum() ** 2 / total_count
        t = np.sqrt(explained * (total_count - 2) / (total_squares - explained))
        limit = -scipy.special.stdtrit(total_count - 2, alpha / (2 * _INDEPENDENT_RUNS))
        # A repair is also a change, but towards the baseline, so it ends the alarm.
        direction = np.sign(contrasts)
        is_off_baseline = direction * means > _MIN_STANDARD_ERRORS * np.sqrt(
            1 / lengths + 1 / self.count
        )
        persists = direction * z[:RECENT_COUNT].mean() > np.abs(means) / 2
        is_shifted = (t > limit) & (lengths >= MIN_RUN_LENGTH) & is_off_baseline & persists
        if not is_shifted.any():
            return None
        run = int(np.argmax(t * is_shifted)) + 1
        return Shift(int(direction[run - 1]), run)


def find_change_point(values: Floats, min_spread: float, alpha: float) -> Shift | None:
    """Return any persistent shift within `values` (n,), oldest first, without a baseline.

    It is the split with the largest two-sample t statistic (Hawkins, Qiu and Kang 2003).
    """
    count = len(values)
    lengths = np.arange(MIN_RUN_LENGTH, count - MIN_REFERENCE_COUNT + 1)
    if not lengths.size:
        return None
    # Successive differences and a running median are both unaffected by a step.
    step_spread = np.median(np.abs(np.diff(values))) / (np.sqrt(2) * scipy.special.ndtri(0.75))
    radius = _MAX_Z * max(step_spread, min_spread)
    level = scipy.ndimage.median_filter(values, RECENT_COUNT, mode="mirror")
    clipped = np.clip(values, level - radius, level + radius)
    centered = clipped - clipped.mean()
    sums = np.cumsum(centered[::-1])[lengths - 1]
    explained = sums**2 * count / (lengths * (count - lengths))
    index = int(np.argmax(explained))
    variance = max((centered @ centered - explained[index]) / (count - 2), min_spread**2)
    limit = -scipy.special.stdtrit(count - 2, alpha / (2 * _INDEPENDENT_SPLITS))
    run = int(lengths[index])
    shift = np.median(values[-run:]) - np.median(values[:-run])
    # A repair is also a change point, but it returns to the first values.
    net_shift = np.median(values[-RECENT_COUNT:]) - np.median(values[:MIN_REFERENCE_COUNT])
    if explained[index] <= variance * limit**2 or net_shift * shift <= shift**2 / 2:
        return None
    return Shift(int(np.sign(shift)), run)
