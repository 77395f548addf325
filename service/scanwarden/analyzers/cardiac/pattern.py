"""Assigns a heart to ACDC's groups, by a classifier and by ACDC's numerical definitions."""

from collections.abc import Iterator

import numpy as np

from scanwarden.analysis.measurements import Values
from scanwarden.analyzers.cardiac.definitions import DEFINITION, PATTERN
from scanwarden.analyzers.cardiac.measures import MeasuredHeart
from scanwarden.analyzers.cardiac.reference import INDEXED_FEATURES, compute_heart_features
from scanwarden.ml.marginals import extract_numbers
from scanwarden.schemas.records import Record
from scanwarden.schemas.report import Finding

NORMAL_GROUP = "nor"
GROUPS = {
    "rv": "abnormal right ventricle (RV)",
    "hcm": "hypertrophic cardiomyopathy (HCM)",
    "dcm": "dilated cardiomyopathy (DCM)",
    "minf": "previous myocardial infarction (MINF)",
    NORMAL_GROUP: "normal (NOR)",
}
_DISCLAIMER = "This is not a diagnosis."
THICK_WALL_MM = 15
# ACDC's definitions do not quantify "several" segments, "normal" EF or "abnormal" motion.
_MIN_SEGMENTS, _NORMAL_EF, _HYPOKINETIC_MM = 3, 55, 2


class ClassifierStep(Record):
    """A logistic regression of one group against the later groups in the chain."""

    group: str
    features: tuple[str, ...]
    weights: tuple[float, ...]
    intercept: float


class PatternClassifier(Record):
    """Two chains of binary classifiers, for hearts with and without a body surface area."""

    with_bsa: tuple[ClassifierStep, ...]
    without_bsa: tuple[ClassifierStep, ...]

    def predict_group(self, values: Values) -> str | None:
        """Return the group for `values`, or None if an evaluated step lacks a feature."""
        has_bsa = np.isfinite(extract_numbers(values, INDEXED_FEATURES)).all()
        for step in self.with_bsa if has_bsa else self.without_bsa:
            logit = compute_heart_features(values, step.features) @ step.weights + step.intercept
            if not logit <= 0:
                return step.group if logit > 0 else None
        return NORMAL_GROUP


def match_definitions(values: Values, *, is_thick: bool, is_hypokinetic: bool) -> list[str]:
    """Return the groups whose definitions hold. A condition on a missing value is false."""
    names = ("rv_edv_index", "lv_edv_index", "lv_mass_index", "rv_ef", "lv_ef")
    rv_edv, lv_edv, lv_mass, rv_ef, lv_ef = extract_numbers(values, names)
    rules = {
        "rv": rv_edv > 110 or rv_ef < 40,
        "hcm": lv_mass > 110 and is_thick and lv_ef >= _NORMAL_EF,
        "dcm": lv_edv > 100 and lv_ef < 40,
        "minf": lv_ef < 40 and is_hypokinetic,
    }
    return [group for group, is_met in rules.items() if is_met]


def match_heart_definitions(heart: MeasuredHeart) -> list[str]:
    """Return the ACDC groups whose numerical definitions `heart` meets."""
    is_thick = bool(np.sum(heart.thickness > THICK_WALL_MM) >= _MIN_SEGMENTS)
    is_hypokinetic = bool(np.sum(heart.inward_motion < _HYPOKINETIC_MM) >= _MIN_SEGMENTS)
    return match_definitions(heart.values, is_thick=is_thick, is_hypokinetic=is_hypokinetic)


def create_pattern_findings(
    heart: MeasuredHeart, classifier: PatternClassifier
) -> Iterator[Finding]:
    """Yield the findings of `classifier` and of ACDC's definitions for `heart`."""
    if group := classifier.predict_group(heart.values):
        text = f"Of the five ACDC groups, this heart most resembles: {GROUPS[group]}."
        yield PATTERN.create(f"{text} {_DISCLAIMER}")
    if matches := match_heart_definitions(heart):
        groups = "; ".join(GROUPS[group] for group in matches)
        text = f"By ACDC's numerical definitions, this heart resembles: {groups}."
        yield DEFINITION.create(f"{text} {_DISCLAIMER}")
