"""How `scanwarden cohort` treats a table of hearts."""

from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np

from scanwarden.analysis.cohort_profile import CohortProfile, MarginalFitter, Resemblance
from scanwarden.analysis.measurements import Values
from scanwarden.analyzers.cardiac.pattern import (
    GROUPS,
    THICK_WALL_MM,
    PatternClassifier,
    match_definitions,
)
from scanwarden.analyzers.cardiac.reference import (
    EJECTION_FRACTIONS,
    FEATURE_SETS,
    SHAPE_FEATURES,
    CardiacReference,
)
from scanwarden.analyzers.cardiac.shape import GRAMS_PER_ML
from scanwarden.errors import InputError
from scanwarden.ml.marginals import Marginal, MeasureReference, extract_numbers
from scanwarden.schemas.report import Route
from scanwarden.utils.arrays import Floats

_MIN_SHAPE_FEATURES = 3


class CardiacCohortProfile(CohortProfile):
    """Clusters the shape and motion features, and relates each row to ACDC's groups."""

    group_scheme = "ACDC"
    group_labels = GROUPS
    group_note = (
        "A table has no wall segments, so in ACDC's definitions HCM goes by the maximal wall "
        "thickness, and MINF by an LV ejection fraction under 40% alone."
    )

    def __init__(self, classifier: PatternClassifier) -> None:
        self._classifier = classifier

    def recognizes_columns(self, names: Collection[str]) -> bool:
        """Return whether `names` has at least three shape features."""
        return sum(name in names for name in SHAPE_FEATURES) >= _MIN_SHAPE_FEATURES

    def list_summary_features(self, is_usable: Callable[[str], bool]) -> Sequence[str]:
        """Return the paper's nine features, with motion at ES if the cines have too few frames."""
        return FEATURE_SETS[0 if is_usable("rmd") else 1]

    def validate_features(self, columns: Mapping[str, Floats]) -> None:
        """Raise `InputError` if an ejection fraction is not in percent."""
        for name in columns.keys() & EJECTION_FRACTIONS:
            if np.nanmax(columns[name], initial=0) <= 1:
                raise InputError(f"{name} is never above 1. Give ejection fractions in percent.")

    def classify_row(self, values: Values) -> Resemblance:
        """Apply ACDC's definitions and the pattern classifier."""
        names = ("lv_esv_index", "lv_ef", "myo_lv_ratio", "max_wall_thickness")
        esv, ef, ratio, wall = extract_numbers(values, names)
        # These two follow from the paper's nine features.
        edv = float(values.get("lv_edv_index", esv / (1 - ef / 100) if ef < 100 else np.nan))
        values = {"lv_edv_index": edv, "lv_mass_index": edv * ratio * GRAMS_PER_ML} | values
        definitions = match_definitions(values, is_thick=wall > THICK_WALL_MM, is_hypokinetic=True)
        return Resemblance(definitions, self._classifier.predict_group(values))

    def build_reference(
        self, route: Route, marginal: Marginal, fit_marginals: MarginalFitter
    ) -> tuple[str, MeasureReference] | None:
        """Add marginals for scans that lack features. The last must apply to every heart."""
        if not (fallback := fit_marginals([SHAPE_FEATURES])):
            return None
        marginals = (marginal, *fit_marginals(FEATURE_SETS), *fallback)
        return route, CardiacReference(marginals=marginals, has_children=False, network_digest=None)
