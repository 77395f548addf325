"""Selects a cohort's features, clusters its rows, and computes their outlier scores."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from scanwarden.cohort.features import Cohort
from scanwarden.errors import InputError
from scanwarden.ml.clustering import Clustering, RobustScaler, cluster_rows
from scanwarden.ml.fitting import (
    MAX_FOLDS,
    calibrate_mixture,
    choose_axis,
    find_outlier_rows,
    fit_mixtures,
)
from scanwarden.ml.imputation import impute_missing_values
from scanwarden.ml.marginals import FeatureDeviation, Marginal, transform_features
from scanwarden.ml.selection import FeatureSelection, select_features
from scanwarden.utils.arrays import Bools, Floats, Ints


@dataclass(frozen=True, kw_only=True, eq=False)
class CohortModel:
    """A cohort's selected features, clusters, reference distribution and outlier scores."""

    cohort: Cohort
    selection: FeatureSelection
    standardized: Floats  # (n_rows, n_selected), as clustered
    clustering: Clustering
    is_inlier: Bools  # the rows that the reference is fitted on
    folds: Ints
    marginal: Marginal
    scores: Floats  # each from a mixture fitted without that row
    p_values: Floats  # as stated, so bounded by the number of inliers

    @property
    def ranking(self) -> Ints:
        """The row indices, by descending outlier score."""
        return np.argsort(-self.scores, kind="stable")

    @property
    def small_clusters(self) -> dict[int, Ints]:
        """The row indices of each small cluster, by descending outlier score."""
        ranking, clustering = self.ranking, self.clustering
        small = np.flatnonzero(clustering.is_small & (clustering.sizes > 0))
        return {int(label): ranking[clustering.labels[ranking] == label] for label in small}

    def select_outliers(self, alpha: float) -> Bools:
        """Return the mask of rows that are outliers at the false alarm rate `alpha`."""
        return self.scores > self.marginal.population.compute_score_limit(alpha)

    def compute_row_deviations(self, row: int) -> tuple[FeatureDeviation, ...]:
        """Return the deviation of each known, selected feature of `row`."""
        numbers = self.cohort.table.numbers
        return self.marginal.compute_deviations(
            np.array([numbers[name][row] for name in self.selection.kept])
        )


def fit_cohort_model(cohort: Cohort) -> CohortModel:
    """Fit the model of `cohort`. Raises `InputError` unless it has more rows than features."""
    numbers = cohort.stack_columns(cohort.features)
    selection = select_features(
        impute_missing_values(RobustScaler.fit(numbers).transform(numbers)).drawn, cohort.features
    )
    if len(numbers) <= len(selection.kept):
        raise InputError(
            f"The table has too few rows for its {len(selection.kept)} independent features: it "
            f"has {len(numbers)}, and needs more rows than features. Use --ignore for some."
        )
    axes = tuple(choose_axis(name, cohort.table.numbers[name]) for name in selection.kept)
    features = transform_features(cohort.stack_columns(selection.kept), axes)
    scale = RobustScaler.fit(features)
    expected, sampled = impute_missing_values(scale.transform(features))
    scored, fitted = scale.inverse_transform(expected), scale.inverse_transform(sampled)

    is_outlier, folds = find_outlier_rows(fitted), _assign_folds(cohort)
    mixture, fold_mixtures = fit_mixtures(fitted[~is_outlier], folds[~is_outlier])
    population = calibrate_mixture(
        mixture, fold_mixtures, fitted[~is_outlier], folds[~is_outlier], two_sided=True
    )
    scores = np.empty(len(scored))
    for fold in np.unique(folds):
        scores[folds == fold] = fold_mixtures.get(int(fold), mixture).score(scored[folds == fold])
    return CohortModel(
        cohort=cohort,
        selection=selection,
        standardized=sampled,
        clustering=cluster_rows(sampled, is_outlier),
        is_inlier=~is_outlier,
        folds=folds,
        marginal=Marginal(axes=axes, population=population),
        scores=scores,
        p_values=np.array([population.assess_rarity(score).p for score in scores]),
    )


def _assign_folds(cohort: Cohort) -> Ints:
    """Keep a subject's visits in one fold, or they would make each other look ordinary."""
    ids = cohort.table.ids
    subjects = cohort.table.label_columns.get("subject", ids)
    groups = [subject or row_id for subject, row_id in zip(subjects, ids, strict=True)]
    counts = Counter(groups)
    if max(counts.values()) * MAX_FOLDS > len(ids):  # the folds would be too uneven
        return np.arange(len(ids)) % MAX_FOLDS
    folds = {group: index % MAX_FOLDS for index, group in enumerate(counts)}
    return np.array([folds[group] for group in groups])
