"""The part of a cohort analysis that depends on the analyzer."""

from collections.abc import Callable, Collection, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from scanwarden.analysis.measurements import Values
from scanwarden.ml.marginals import Marginal, MeasureReference
from scanwarden.schemas.report import Route
from scanwarden.utils.arrays import Floats

# Fits a marginal to the table's columns in each set of names, if it has enough of them.
type MarginalFitter = Callable[[Sequence[Sequence[str]]], tuple[Marginal, ...]]


class Resemblance(NamedTuple):
    """The groups whose definition a row meets, and the group that a classifier assigns."""

    definitions: Sequence[str] = ()
    pattern: str | None = None


class CohortProfile:
    """The behaviour for a table without a route. An analyzer overrides what differs."""

    # The scheme that `classify_row` follows, its groups' labels, and its limits on a table.
    group_scheme = ""
    group_labels: Mapping[str, str] = MappingProxyType({})
    group_note = ""

    def recognizes_columns(self, names: Collection[str]) -> bool:
        """Return whether a table without a route column holds this analyzer's measurements."""
        return False

    def list_summary_features(self, is_usable: Callable[[str], bool]) -> Sequence[str]:
        """Return the columns of a summary.csv to cluster."""
        return ()

    def validate_features(self, columns: Mapping[str, Floats]) -> None:
        """Raise `InputError` if a column is in the wrong unit."""

    def classify_row(self, values: Values) -> Resemblance:
        """Return the groups that a row resembles."""
        return Resemblance()

    def build_reference(
        self, route: Route, marginal: Marginal, fit_marginals: MarginalFitter
    ) -> tuple[str, MeasureReference] | None:
        """Return a model name and a reference. `marginal` covers the selected features."""
        return None
