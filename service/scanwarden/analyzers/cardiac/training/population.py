"""Fits the cardiac reference and the pattern classifier to the measures of a cohort."""

from collections.abc import Sequence

import numpy as np
from sklearn.linear_model import LogisticRegression

from scanwarden.analysis.measurements import Values
from scanwarden.analyzers.cardiac.pattern import ClassifierStep, PatternClassifier
from scanwarden.analyzers.cardiac.reference import (
    FEATURE_SETS,
    MOTION_AT_ES,
    SHAPE_FEATURES,
    build_heart_axes,
    compute_heart_features,
)
from scanwarden.ml.fitting import find_inlier_rows, fit_marginals
from scanwarden.ml.marginals import Marginal, extract_numbers
from scanwarden.utils.arrays import Bools, Floats, Ints

# Zheng et al. 2019. The first step with a positive prediction determines the group.
_STEPS = {
    "rv": ("rv_edv_index", "rv_ef", "rv_lv_ratio"),
    "hcm": ("lv_ef", "myo_lv_ratio", "max_wall_thickness"),
    "dcm": ("lv_esv_index", *MOTION_AT_ES),
    "minf": ("lv_ef",),
}
_L2_PENALTY = 0.02
_MIN_SPREAD = 0.1


def fit_heart_marginals(cohort: Sequence[Values], folds: Ints) -> tuple[Marginal, ...]:
    """Return a marginal for each feature set that enough of `cohort` has."""
    names = list({name for names in FEATURE_SETS for name in names})
    rows = [extract_numbers(values, names) for values in cohort]
    columns = dict(zip(names, np.transpose(rows), strict=True))
    return fit_marginals(columns, map(build_heart_axes, FEATURE_SETS), folds)


def find_inlier_hearts(cohort: Sequence[Values]) -> Bools:
    """Return a mask of the hearts in `cohort` that have no extreme shape feature."""
    features = _build_feature_matrix(cohort, SHAPE_FEATURES)
    return find_inlier_rows(np.hstack([features, -features]), _MIN_SPREAD)


def fit_pattern_classifier(cohort: Sequence[Values], groups: Sequence[str]) -> PatternClassifier:
    """Fit the classifier to `cohort` and its `groups`. Every heart must have a BSA."""
    return PatternClassifier(
        with_bsa=_fit_chain(cohort, groups, "_index"), without_bsa=_fit_chain(cohort, groups, "")
    )


def _fit_chain(
    cohort: Sequence[Values], groups: Sequence[str], suffix: str
) -> tuple[ClassifierStep, ...]:
    steps, remaining = [], np.ones(len(cohort), dtype=bool)
    for group, indexed_names in _STEPS.items():
        names = tuple(name.replace("_index", suffix) for name in indexed_names)
        features = _build_feature_matrix(cohort, names)[remaining]
        is_group = np.equal(groups, group)
        mean, spread = features.mean(axis=0), features.std(axis=0) + 1e-9
        model = LogisticRegression(alpha=_L2_PENALTY, class_weight="balanced")
        model.fit((features - mean) / spread, is_group[remaining])
        weights = model.coef_[0] / spread
        intercept = model.intercept_[0] - weights @ mean
        steps.append(
            ClassifierStep(
                group=group, features=names, weights=weights.tolist(), intercept=intercept
            )
        )
        remaining &= ~is_group
    return tuple(steps)


def _build_feature_matrix(cohort: Sequence[Values], names: tuple[str, ...]) -> Floats:
    return np.array([compute_heart_features(values, names) for values in cohort])
