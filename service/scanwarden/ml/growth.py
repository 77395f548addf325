"""Grows a mixture one component at a time.

k-means initialization almost never gives a few outliers their own component. So each count is
initialized from the previous fit, by splitting a component or adding one at the least likely rows.
"""

from collections.abc import Iterator

import numpy as np

from scanwarden.ml.em import CovarianceType, MixtureFit, MixtureFitter, normalize_log_joint
from scanwarden.utils.arrays import Floats

_TRIAL_STEPS, _MAX_STEPS = 4, 100
_SPLIT_COUNT, _OUTLIER_SEED_COUNT, _SEED_STEPS = 2, 2, 4


def grow_mixture(
    fitter: MixtureFitter, kind: CovarianceType, max_components: int
) -> Iterator[MixtureFit]:
    """Yield the best fit found with 1, 2, ... `max_components` components."""
    fit = fitter.refine(kind, np.ones((1, len(fitter.rows))), 1)
    yield fit
    rng = np.random.default_rng(0)
    for count in range(2, max_components + 1):
        memberships, log_densities = fitter.compute_posterior(fit)
        initializations = (
            *_split_components(fitter.rows, memberships),
            *_seed_outlier_components(fitter, fit, memberships, log_densities),
            _seed_kmeans_components(fitter.rows, count, rng),
        )
        trials = (fitter.refine(kind, initial, _TRIAL_STEPS) for initial in initializations)
        best = min(trials, key=lambda trial: trial.bic)
        fit = fitter.refine(kind, fitter.compute_posterior(best)[0], _MAX_STEPS)
        yield fit


def _split_components(rows: Floats, memberships: Floats) -> Iterator[Floats]:
    """Yield memberships with each of the widest components split across its principal axis."""
    sizes = memberships.sum(axis=1) + 1e-12
    means = memberships @ rows / sizes[:, None]
    scatters = memberships @ (rows**2).sum(axis=1) - sizes * (means**2).sum(axis=1)
    for component in np.argsort(-scatters)[:_SPLIT_COUNT]:
        offsets, fractions = rows - means[component], memberships[component]
        axis = np.linalg.eigh((offsets.T * fractions) @ offsets)[1][:, -1]
        moved = fractions * (offsets @ axis > 0)
        initial = np.vstack([memberships, moved])
        initial[component] -= moved
        yield initial


def _seed_outlier_components(
    fitter: MixtureFitter, fit: MixtureFit, memberships: Floats, log_densities: Floats
) -> Iterator[Floats]:
    """Yield memberships with a new component at each least likely row and its neighbors."""
    n = len(fitter.rows)
    # Use the largest component's covariance: a fitted one would collapse onto the seed row.
    covariance = fit.covariances[[fit.weights.argmax()]]
    seed_scores = log_densities.copy()
    for _ in range(_OUTLIER_SEED_COUNT):
        fractions = np.zeros(n)
        fractions[seed_scores.argmin()] = 1
        seed_scores[seed_scores.argmin()] = np.inf
        for _ in range(_SEED_STEPS):
            size = fractions.sum(keepdims=True)
            mean = fractions @ fitter.rows / size
            log_joint = fitter.compute_log_joint(size / n, mean[None], covariance)
            fractions = normalize_log_joint(np.vstack([log_joint, log_densities]))[0][0]
        seed_scores[fractions > 0.5] = np.inf
        yield np.vstack([memberships * (1 - fractions), fractions])


def _seed_kmeans_components(rows: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Return memberships that assign each row to the nearest of `count` k-means++ seeds."""
    squared_norms = (rows**2).sum(axis=1)
    distances, nearest = [], np.ones(len(rows))
    for _ in range(count):
        seed = rng.choice(len(rows), p=nearest / nearest.sum())
        distances.append(
            np.maximum(squared_norms + squared_norms[seed] - 2 * rows @ rows[seed], 1e-12)
        )
        nearest = np.min(distances, axis=0)
    memberships: Floats = np.eye(count)[:, np.argmin(distances, axis=0)]
    return memberships
