"""Selects the rows and columns of a table to cluster, with a reason for each exclusion."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from scanwarden.analysis.cohort_profile import CohortProfile
from scanwarden.cohort.table import FeatureTable
from scanwarden.errors import InputError
from scanwarden.ml.fitting import MIN_FRACTION_KNOWN, estimate_robust_spread
from scanwarden.ml.model_store import ModelStore
from scanwarden.pipeline.registry import TRAINABLE_ANALYZERS
from scanwarden.schemas.report import Route
from scanwarden.utils.arrays import Floats
from scanwarden.utils.tables import normalize_heading

MIN_ROWS, MAX_FEATURES = 20, 60
_MIN_LEVELS = 6
_REFERENCE_SUFFIX = re.compile(r"(.+)_(ref|reference)")


@dataclass(frozen=True, kw_only=True)
class CohortOptions:
    """The user's choice of route, ignored columns and reference columns."""

    route: Route | None = None
    ignored: Sequence[str] = ()
    # A measure's column, and the column of its reference values.
    references: Sequence[tuple[str, str]] = ()


@dataclass(frozen=True, kw_only=True)
class Cohort:
    """The rows and feature columns to cluster."""

    table: FeatureTable  # only the rows to cluster
    route: Route | None
    profile: CohortProfile
    features: list[str]
    references: list[tuple[str, str]]
    # The reason for each exclusion, by column name and by row id.
    unused_columns: dict[str, str]
    unused_rows: dict[str, str]

    @property
    def usable_numbers(self) -> dict[str, Floats]:
        """The features, and the other columns of a summary that would qualify as features."""
        columns = self.table.numbers.items()
        return {n: x for n, x in columns if n not in self.unused_columns and not _find_defect(x)}

    def stack_columns(self, names: Iterable[str]) -> Floats:
        """Return the columns `names` as an array (n_rows, n_names)."""
        return np.column_stack([self.table.numbers[name] for name in names])


def select_cohort(full_table: FeatureTable, options: CohortOptions, store: ModelStore) -> Cohort:
    """Return the usable rows and features of `full_table`, or raise `InputError`."""
    profiles = {r: analyzer.describe_cohort(store) for r, analyzer in TRAINABLE_ANALYZERS.items()}
    route = options.route or _infer_route(full_table, profiles)
    profile = profiles[route] if route and route in profiles else CohortProfile()
    unused_rows = dict.fromkeys(full_table.summary_rows, "it is a statistic of the rows above it")
    routes = full_table.texts["route"] if full_table.is_summary else [route] * len(full_table.ids)
    for row, row_route in enumerate(routes):
        if row_route != route:
            unused_rows[full_table.ids[row]] = f"its route is {row_route}, not {route}"
        elif not any(np.isfinite(values[row]) for values in full_table.numbers.values()):
            unused_rows[full_table.ids[row]] = "it has no number"
    table = _drop_rows(full_table, unused_rows)
    references = _find_reference_pairs(full_table, options.references)
    features, unused_columns = _select_columns(table, profile, references, options.ignored)
    known_fractions = np.isfinite(np.array([table.numbers[name] for name in features])).mean(axis=0)
    for row in np.flatnonzero(known_fractions < MIN_FRACTION_KNOWN).tolist():
        unused_rows[table.ids[row]] = "it lacks over half of the features"
    table = _drop_rows(table, unused_rows)
    features, unused_columns = _select_columns(table, profile, references, options.ignored)
    return Cohort(
        table=table,
        route=route,
        profile=profile,
        features=features,
        references=references,
        unused_columns=unused_columns,
        unused_rows=unused_rows,
    )


def _infer_route(table: FeatureTable, profiles: Mapping[Route, CohortProfile]) -> Route | None:
    if table.is_summary:
        routes = Counter(r for r in table.texts["route"] if r in set(Route) - {Route.NONE})
        return Route(routes.most_common(1)[0][0]) if routes else None
    return next(
        (r for r, profile in profiles.items() if profile.recognizes_columns(table.numbers)), None
    )


def _drop_rows(table: FeatureTable, unused: dict[str, str]) -> FeatureTable:
    rows = [row for row, name in enumerate(table.ids) if name not in unused]
    if len(rows) < MIN_ROWS:
        first = "".join(
            f" The first left out is '{i}': {reason}." for i, reason in [*unused.items()][:1]
        )
        raise InputError(
            f"The table has too few rows for a mixture: {len(rows)} can be used, and at least "
            f"{MIN_ROWS} are needed.{first}"
        )
    return table.select_rows(rows)


def _find_reference_pairs(
    table: FeatureTable, pairs: Iterable[tuple[str, str]]
) -> list[tuple[str, str]]:
    by_key = {normalize_heading(name): name for name in table.numbers}
    by_suffix = [
        (by_key[match[1]], name)
        for key, name in by_key.items()
        if (match := _REFERENCE_SUFFIX.fullmatch(key)) and match[1] in by_key
    ]
    named = [(_find_column(table.numbers, a), _find_column(table.numbers, b)) for a, b in pairs]
    return list(dict.fromkeys([*by_suffix, *named]))


def _find_column(columns: Iterable[str], expected: str) -> str:
    for name in columns:
        if normalize_heading(name) == normalize_heading(expected):
            return name
    raise InputError(f"The table has no such column as '{expected}'. It has {', '.join(columns)}.")


def _select_columns(
    table: FeatureTable,
    profile: CohortProfile,
    references: Sequence[tuple[str, str]],
    ignored: Sequence[str],
) -> tuple[list[str], dict[str, str]]:
    """Return the features, and the reason why each other candidate column is excluded."""
    unused = {} if table.is_summary else dict.fromkeys(table.texts, "it is text, or empty")
    unused |= {name: f"it is the reference for {measure}" for measure, name in references}
    unused |= {
        _find_column([*table.numbers, *table.texts], n): "you chose to ignore it" for n in ignored
    }
    for name in (candidates := _list_candidate_columns(table, profile)):
        if name not in unused and (defect := _find_defect(table.numbers[name])):
            unused[name] = defect
    features = [name for name in candidates if name not in unused]
    if not features:
        causes = "; ".join(f"{name}: {reason}" for name, reason in unused.items())
        raise InputError(f"No column of the table can be a feature. {causes}")
    if len(features) > MAX_FEATURES:
        raise InputError(f"The table has {len(features)} features; the limit is {MAX_FEATURES}.")
    profile.validate_features({name: table.numbers[name] for name in features})
    return features, unused


def _list_candidate_columns(table: FeatureTable, profile: CohortProfile) -> list[str]:
    if not table.is_summary:
        return list(table.numbers)
    usable = {name for name, values in table.numbers.items() if not _find_defect(values)}
    return [
        name for name in profile.list_summary_features(usable.__contains__) if name in table.numbers
    ]


def _find_defect(values: Floats) -> str | None:
    known = values[np.isfinite(values)]
    if len(known) < MIN_FRACTION_KNOWN * len(values):
        return "over half of its cells are empty"
    counts = np.unique(known, return_counts=True)[1]
    if len(counts) == 1:
        return "it is constant"
    if (
        len(counts) < _MIN_LEVELS
        or 2 * counts.max() > len(known)
        or not estimate_robust_spread(known)
    ):
        return "it takes too few different values for a Gaussian"
    return None
