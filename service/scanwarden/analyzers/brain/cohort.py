"""The profile that `scanwarden cohort` applies to a table of brain measurements."""

from collections.abc import Callable, Sequence

from scanwarden.analysis.cohort_profile import CohortProfile, MarginalFitter
from scanwarden.analyzers.brain.definitions import QUALITY_MEASUREMENTS, RENA_MSE
from scanwarden.analyzers.brain.models import get_quality_model_name
from scanwarden.ml.marginals import Marginal, MeasureReference
from scanwarden.schemas.report import Route

_FEATURES = tuple(definition.name for definition in (RENA_MSE, *QUALITY_MEASUREMENTS))
# Defaced and skull-stripped heads have no background.
_BACKGROUND_FEATURES = ("snr", "efc", "fber", "ghosting", "smear", "cnr")


class BrainCohortProfile(CohortProfile):
    """Clusters the quality measurements, and builds the reference of `quality_p`."""

    def list_summary_features(self, is_usable: Callable[[str], bool]) -> Sequence[str]:
        """Return `rena_mse` and the quality measurements."""
        return _FEATURES

    def build_reference(
        self, route: Route, marginal: Marginal, fit_marginals: MarginalFitter
    ) -> tuple[str, MeasureReference] | None:
        """Fit one marginal with the background measurements, and one without."""
        names = [axis.name for axis in marginal.axes if axis.name in _FEATURES]
        marginals = fit_marginals([names, [n for n in names if n not in _BACKGROUND_FEATURES]])
        if not marginals:
            return None
        return get_quality_model_name(route), MeasureReference(marginals=marginals)
