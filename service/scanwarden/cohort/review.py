"""Ranks a cohort's rows, and describes how each row or cluster deviates."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from scanwarden.analysis.cohort_profile import Resemblance
from scanwarden.analysis.formatting import describe_deviations
from scanwarden.cohort.features import Cohort
from scanwarden.cohort.population import CohortModel
from scanwarden.ml.marginals import FeatureDeviation
from scanwarden.pipeline.registry import CATALOG
from scanwarden.schemas.report import Verdict

_DEFINITIONS = CATALOG.measurements.values()
_FLAGGED_VERDICTS = [str(verdict) for verdict in Verdict if verdict.needs_attention]


@dataclass(frozen=True, kw_only=True)
class Case:
    """One row of the table, with its rank, cluster and outlier score."""

    row: int
    id: str
    path: str | None
    labels: dict[str, str]  # the subject, visit and site that the table gives
    rank: int
    cluster: int  # numbered from 1
    in_small_cluster: bool
    score: float
    p: float
    is_outlier: bool
    needs_review: bool
    screen_reason: str | None  # why `screen` flagged it, if it did
    missing: list[str]
    resemblance: Resemblance

    @property
    def name(self) -> str:
        """The labels, if a row of a summary names its subject; otherwise its path or id."""
        if self.path and "subject" in self.labels:
            return ", ".join(self.labels.values())
        return self.path or self.id


@dataclass(frozen=True, kw_only=True)
class Cluster:
    """A cluster's cases, its median deviations, and its case count in each group."""

    number: int
    is_small: bool
    cases: list[Case]
    median: tuple[FeatureDeviation, ...]
    definitions: Counter[str]
    patterns: Counter[str]
    sites: Counter[str]

    @property
    def description(self) -> str:
        """The largest deviations of the median, as text."""
        return describe_deviations(self.median, _DEFINITIONS, "No single measure is unusual.")


def rank_cases(model: CohortModel, alpha: float) -> list[Case]:
    """Return every row by descending score, with those that need review first.

    A row needs review if it is in a small cluster, is an outlier at the rate `alpha`, or was
    flagged by `screen`. A lesion barely affects the measurements in a table.
    """
    table, labels = model.cohort.table, model.clustering.labels
    in_small, paths = model.clustering.is_small[labels], table.texts.get("path")
    is_missing = np.isnan(model.cohort.stack_columns(model.selection.kept))
    is_flagged = np.isin(
        table.texts["verdict"] if table.is_summary else [""] * len(labels), _FLAGGED_VERDICTS
    )
    label_columns = table.label_columns
    is_outlier = model.select_outliers(alpha)
    needs_review = in_small | is_outlier | is_flagged
    ranking = np.lexsort((-model.scores, ~needs_review))
    return [
        Case(
            row=row,
            id=table.ids[row],
            path=paths[row] if paths else None,
            labels={name: cells[row] for name, cells in label_columns.items() if cells[row]},
            rank=rank,
            cluster=int(labels[row]) + 1,
            in_small_cluster=bool(in_small[row]),
            score=float(model.scores[row]),
            p=float(model.p_values[row]),
            is_outlier=bool(is_outlier[row]),
            needs_review=bool(needs_review[row]),
            screen_reason=table.texts["reason"][row] if is_flagged[row] else None,
            missing=[model.selection.kept[i] for i in np.flatnonzero(is_missing[row])],
            resemblance=_classify_row(model.cohort, row),
        )
        for rank, row in enumerate(ranking.tolist(), start=1)
    ]


def describe_case(case: Case, model: CohortModel) -> str:
    """Return why `case` needs review. Only an outlier is described as unusual."""
    deviations, sentences = model.compute_row_deviations(case.row), []
    if case.is_outlier:
        sentences = [describe_deviations(deviations, _DEFINITIONS)]
    elif case.in_small_cluster or not case.screen_reason:
        status = "In a small cluster, but not" if case.in_small_cluster else "Not"
        sentences = [f"{status} an outlier.", describe_deviations(deviations, _DEFINITIONS, "")]
    if case.screen_reason:
        sentences.append(f"From screen: {case.screen_reason}")
    return " ".join(filter(None, sentences))


def describe_clusters(model: CohortModel, cases: list[Case]) -> list[Cluster]:
    """Return the summary of each cluster that has `cases`."""
    clusters = []
    for label in np.unique(model.clustering.labels).tolist():
        members = [case for case in cases if case.cluster == label + 1]
        clusters.append(
            Cluster(
                number=label + 1,
                cases=members,
                is_small=members[0].in_small_cluster,
                median=_compare_medians(model, members),
                definitions=Counter(g for case in members for g in case.resemblance.definitions),
                patterns=Counter(filter(None, (case.resemblance.pattern for case in members))),
                sites=Counter(filter(None, (case.labels.get("site") for case in members))),
            )
        )
    return clusters


def _classify_row(cohort: Cohort, row: int) -> Resemblance:
    if not cohort.profile.group_scheme:
        return Resemblance()
    columns = cohort.table.numbers.items()
    return cohort.profile.classify_row(
        {n: float(x[row]) for n, x in columns if np.isfinite(x[row])}
    )


def _compare_medians(model: CohortModel, members: list[Case]) -> tuple[FeatureDeviation, ...]:
    numbers = model.cohort.stack_columns(model.selection.kept)[[case.row for case in members]]
    medians = [np.nan if np.isnan(column).all() else np.nanmedian(column) for column in numbers.T]
    return model.marginal.compute_deviations(np.array(medians))
