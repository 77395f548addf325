"""Fits a Gaussian mixture to a population's features, and calibrates it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import scipy

from scanwarden.ml.em import CovarianceType, MixtureFit, MixtureFitter
from scanwarden.ml.growth import grow_mixture
from scanwarden.ml.marginals import FeatureAxis, Marginal, transform_features
from scanwarden.ml.population import MIN_SUBJECTS, Component, Mixture, Population, TailPrior
from scanwarden.utils.arrays import Bools, Floats, Ints

# A reference does not describe a subgroup that is a smaller fraction of its scans than this.
MIN_SUBGROUP_FRACTION = 0.2
# A marginal needs this fraction of the scans to have its inputs, such as a height or ten frames.
MIN_FRACTION_KNOWN = 0.5
MAX_FOLDS = 10
_MAX_COMPONENTS = 6
_ROWS_PER_PARAMETER = 8
_SMALL_CLUSTER_WEIGHT = 0.05
_VARIANCE_FLOOR = 1e-4
_FOLD_STEPS = 20
_MIN_SUBJECTS_OUTSIDE_A_SITE = 10
_MAX_INLIER_Z = 3.5
_MAX_OUTLIER_FRACTION = 0.2
# The probability of any false outlier in a cohort that is drawn from its mixture.
_FALSE_OUTLIER_PROBABILITY = 0.05
_FEATURE_SPREAD = 0.2


class Folds(NamedTuple):
    """Each scan's cross-validation fold, and whether the folds are sites or subjects."""

    scan_folds: Ints
    are_sites: bool
    is_one_site: bool = False


class PopulationPrior(NamedTuple):
    """A covariance and tail from other cohorts. `rows` is the equivalent sample size."""

    covariance: Floats
    rows: int
    tail: TailPrior


def assign_folds(subjects: Sequence[str], sites: Sequence[str | None]) -> Folds:
    """Split by site if there are enough sites, else by subject. A subject stays in one fold."""
    subject_sites = dict(zip(subjects, (site or "" for site in sites), strict=True))
    names, sizes = np.unique(list(subject_sites.values()), return_counts=True)
    if len(subject_sites) - sizes.max() >= _MIN_SUBJECTS_OUTSIDE_A_SITE:
        return Folds(np.searchsorted(names, [subject_sites[s] for s in subjects]) % MAX_FOLDS, True)
    # Use input order, not sorted order: a subject may be named by a path, which can change.
    indices = {subject: i for i, subject in enumerate(subject_sites)}
    return Folds(np.array([indices[s] % MAX_FOLDS for s in subjects]), False, len(names) == 1)


def find_inlier_rows(features: Floats, min_spread: float) -> Bools:
    """Return a mask of the rows of `features` (n, d) with no value far above the median."""
    spread = scipy.stats.median_abs_deviation(features, scale="normal")
    # The floor is needed because a few rows can have a very small spread by chance.
    z_scores = (features - np.median(features, axis=0)) / np.maximum(spread, min_spread)
    excess = z_scores.max(axis=1)
    limit = max(_MAX_INLIER_Z, np.quantile(excess, 1 - _MAX_OUTLIER_FRACTION))
    is_inlier: Bools = excess <= limit
    return is_inlier


def find_outlier_rows(features: Floats) -> Bools:
    """Return a mask of the rows of `features` (n, d) significantly far from all large clusters."""
    limit = scipy.stats.chi2.isf(_FALSE_OUTLIER_PROBABILITY / len(features), features.shape[1])
    # Outliers inflate the covariance and mask themselves, so the first fit omits likely ones.
    kept = find_inlier_rows(np.hstack([features, -features]), _FEATURE_SPREAD / 2)
    for _ in range(2):
        components = fit_mixture(features[kept]).components
        distances = np.min([c.compute_squared_distance(features) for c in components], axis=0)
        kept = distances <= max(limit, np.quantile(distances, 1 - _MAX_OUTLIER_FRACTION))
    return ~kept


def choose_axis(name: str, values: Floats) -> FeatureAxis:
    """Return a linear or log axis, whichever makes `values` (NaN allowed) less skewed."""

    def compute_skewness(axis: FeatureAxis) -> float:
        low, middle, high = np.nanquantile(axis.transform(values), (0.05, 0.5, 0.95))
        return float(abs(high + low - 2 * middle) / (high - low))

    candidates = [FeatureAxis(name=name)]
    if (minimum := np.nanmin(values)) > 0:
        candidates.append(FeatureAxis(name=name, log_floor=minimum / 10))
    axis = min(candidates, key=compute_skewness)
    return axis.model_copy(
        update={"unit": estimate_robust_spread(axis.transform(values)) / _FEATURE_SPREAD}
    )


def estimate_robust_spread(values: Floats) -> float:
    """Estimate the standard deviation of `values` from their 10th and 90th percentiles."""
    low, high = np.nanquantile(values, (0.1, 0.9))
    return float((high - low) / (2 * scipy.stats.norm.ppf(0.9)))


def fit_marginals(
    columns: Mapping[str, Floats], axis_sets: Iterable[tuple[FeatureAxis, ...]], folds: Ints
) -> tuple[Marginal, ...]:
    """Return a calibrated mixture for each of `axis_sets` that enough rows have values for."""
    marginals = []
    for axes in dict.fromkeys(axis_sets):
        features = transform_features(np.column_stack([columns[axis.name] for axis in axes]), axes)
        is_complete = np.isfinite(features).all(axis=1)
        is_enough = is_complete.sum() >= max(MIN_SUBJECTS, MIN_FRACTION_KNOWN * len(folds))
        if is_complete.all() or (is_enough and _has_enough_training_rows(folds[is_complete])):
            population = fit_population(features[is_complete], folds[is_complete], two_sided=True)
            marginals.append(Marginal(axes=axes, population=population))
    return tuple(marginals)


def fit_population(
    features: Floats, folds: Ints, *, two_sided: bool = False, prior: PopulationPrior | None = None
) -> Population:
    """Fit a mixture to `features` (n, d), and calibrate it by cross-validation over `folds` (n,).

    Unless `two_sided`, only high values of a feature count as abnormal.
    """
    mixture, fold_mixtures = fit_mixtures(features, folds, prior)
    population = calibrate_mixture(mixture, fold_mixtures, features, folds, two_sided=two_sided)
    return population.model_copy(update={"prior_tail": prior.tail}) if prior else population


def calibrate_mixture(
    mixture: Mixture,
    fold_mixtures: dict[int, Mixture],
    features: Floats,
    folds: Ints,
    *,
    two_sided: bool,
) -> Population:
    """Return `mixture` with the scores of each fold under its mixture in `fold_mixtures`."""
    score = Mixture.score if two_sided else Mixture.score_excess
    scores = np.concatenate(
        [score(fold_mixtures[fold], features[folds == fold]) for fold in fold_mixtures]
    )
    return Population(components=mixture.components, held_out_scores=np.sort(scores).tolist())


def fit_mixture(features: Floats) -> Mixture:
    """Return the mixture for `features` (n, d), without its small clusters."""
    return _build_mixture(_select_best_fit(features)[0], features, None)


def fit_mixtures(
    features: Floats, folds: Ints, prior: PopulationPrior | None = None
) -> tuple[Mixture, dict[int, Mixture]]:
    """Return the mixture of all rows, and by fold one of equal size fitted without that fold."""
    best, memberships = _select_best_fit(features)
    fold_mixtures = {}
    for fold in np.unique(folds):
        training_rows = features[folds != fold]
        fitter = _create_centered_fitter(training_rows)
        fit = fitter.refine(best.kind, memberships[:, folds != fold], _FOLD_STEPS)
        fold_mixtures[int(fold)] = _build_mixture(fit, training_rows, prior)
    return _build_mixture(best, features, prior), fold_mixtures


def _select_best_fit(features: Floats) -> tuple[MixtureFit, Floats]:
    """Return the fit with the lowest BIC that the row count supports, and its memberships."""
    n_rows, n_features = features.shape
    parameter_count = 1 + n_features + n_features * (n_features + 1) // 2
    max_count = np.clip(n_rows // (_ROWS_PER_PARAMETER * parameter_count), 1, _MAX_COMPONENTS)
    fitter = _create_centered_fitter(features)
    best = min(grow_mixture(fitter, CovarianceType.FULL, max_count), key=lambda fit: fit.bic)
    return best, fitter.compute_posterior(best)[0]


def _create_centered_fitter(features: Floats) -> MixtureFitter:
    return MixtureFitter(features - np.median(features, axis=0), _VARIANCE_FLOOR)


def _build_mixture(fit: MixtureFit, features: Floats, prior: PopulationPrior | None) -> Mixture:
    # Small clusters hold the abnormal scans, so a scan that fits one well is still an outlier.
    kept = np.flatnonzero(fit.weights > _SMALL_CLUSTER_WEIGHT)
    components = []
    for i in kept:
        weight = fit.weights[i] / fit.weights[kept].sum()
        mean = (fit.means[i] + np.median(features, axis=0)).tolist()
        covariance = _shrink_covariance(fit.covariances[i], len(features) * fit.weights[i], prior)
        components.append(Component(weight=weight, mean=mean, covariance=covariance.tolist()))
    return Mixture(components=tuple(components))


def _shrink_covariance(covariance: Floats, n_rows: float, prior: PopulationPrior | None) -> Floats:
    """Suppress chance correlations in a small sample, which would make all new rows outliers."""
    if prior:
        target, prior_weight = prior.covariance, prior.rows
    else:
        target, prior_weight = np.diag(np.diag(covariance)), max(len(covariance) - 2, 0)
    return (n_rows * covariance + prior_weight * target) / (n_rows + prior_weight)


def _has_enough_training_rows(folds: Ints) -> bool:
    return bool(len(folds) - np.bincount(folds).max() >= MIN_SUBJECTS / 2)
