"""The real false alarm rate of a single-site brain reference, on simulated features.

python -m benchmarks.baseline_simulation
"""

import numpy as np
from scipy import stats

from benchmarks.intervals import format_mean
from scanwarden.analyzers.brain.reference import SINGLE_SITE_TAIL_SHAPE
from scanwarden.analyzers.brain.training.reference import MIN_FEATURE_STD, SINGLE_SITE_PRIOR
from scanwarden.ml.fitting import MAX_FOLDS, find_inlier_rows, fit_population

ALPHA = 0.005
SIZES = (15, 30, 60, 120)
DRAW_COUNT, NEW_SCAN_COUNT = 60, 10_000
# Skewness 0, 0.67 and 1.14. The last is that of a maximum's limiting distribution.
DISTRIBUTIONS = {"Gaussian": stats.norm(), "Skewed": stats.skewnorm(3), "Gumbel": stats.gumbel_r()}


def draw_features(distribution, count, rng):
    """Return (count, 2) features with the shape of `distribution` and the prior's covariance."""
    values = distribution.rvs((count, 2), random_state=rng) / distribution.std()
    return values @ np.linalg.cholesky(SINGLE_SITE_PRIOR.covariance).T


def measure_false_alarms(distribution, size, rng):
    """Return one baseline's false alarm rates in percent, with an exponential and a Pareto tail."""
    features = draw_features(distribution, size, rng)
    inliers = features[find_inlier_rows(features, MIN_FEATURE_STD)]
    fitted = fit_population(inliers, np.arange(len(inliers)) % MAX_FOLDS, prior=SINGLE_SITE_PRIOR)
    scores = fitted.score_excess(draw_features(distribution, NEW_SCAN_COUNT, rng))
    populations = fitted, fitted.replace_tail_shape(SINGLE_SITE_TAIL_SHAPE)
    return [100 * np.mean(scores > p.compute_score_limit(ALPHA)) for p in populations]


def main():
    rng = np.random.default_rng(1)
    print("| Features | Scans | Exponential tail, % | Pareto tail, % |")
    for name, distribution in DISTRIBUTIONS.items():
        for size in SIZES:
            rates = [measure_false_alarms(distribution, size, rng) for _ in range(DRAW_COUNT)]
            cells = " | ".join(format_mean(column, 2) for column in np.transpose(rates))
            print(f"| {name} | {size} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
