"""Analyzes a feature table and writes the output files."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from threadpoolctl import threadpool_limits

from scanwarden.cohort.comparisons import Agreement, Difference, compare_clusters, fit_agreement
from scanwarden.cohort.features import CohortOptions, select_cohort
from scanwarden.cohort.page import render_page
from scanwarden.cohort.population import CohortModel, fit_cohort_model
from scanwarden.cohort.references import save_reference
from scanwarden.cohort.review import Case, describe_case, rank_cases
from scanwarden.cohort.table import read_features
from scanwarden.errors import InputError
from scanwarden.ml.model_store import ModelStore
from scanwarden.settings import Settings
from scanwarden.utils.filesystem import create_directory, translate_write_errors
from scanwarden.utils.tables import write_table

REPORT_FILENAME = "report.html"
_COLUMNS = (
    *("id", "cluster", "small_cluster", "outlier_score", "outlier_p", "rank", "review"),
    *("reason", "missing"),
)


@dataclass(frozen=True, kw_only=True)
class CohortResult:
    """A cohort's model, ranked cases and regressions, and the directory of its reference."""

    model: CohortModel
    cases: list[Case]
    agreements: list[Agreement]
    reference: Path | None


def analyze_table(
    table: Path, options: CohortOptions, settings: Settings, output_directory: Path
) -> CohortResult:
    """Analyze the file `table`, and write the report, tables and reference.

    `table` may also be an output directory of `screen`, which stands for its summary.csv.
    """
    if table.is_dir() and not (table := table / "summary.csv").is_file():
        raise InputError(f"{table.parent} has no summary.csv. Give the --out of `screen`.")
    store, alpha = ModelStore(settings.analysis.models_dir), settings.analysis.outlier_p
    cohort = select_cohort(read_features(table), options, store)
    agreements = [fit_agreement(*pair, *cohort.stack_columns(pair).T) for pair in cohort.references]
    with translate_write_errors(create_directory(output_directory)):
        # The matrices are so small that a second thread only costs time.
        with threadpool_limits(1, "blas"):
            model = fit_cohort_model(cohort)
            reference = save_reference(model, output_directory)
        cases, tests = rank_cases(model, alpha), compare_clusters(model)
        _write_assignments(model, cases, output_directory / "assignments.csv")
        write_table(
            output_directory / "tests.csv", Difference._fields, (test._asdict() for test in tests)
        )
        page = render_page(
            model,
            table=table,
            cases=cases,
            differences=tests,
            agreements=agreements,
            reference=reference,
            alpha=alpha,
        )
        (output_directory / REPORT_FILENAME).write_text(
            page, encoding="utf-8", errors="backslashreplace"
        )
    return CohortResult(model=model, cases=cases, agreements=agreements, reference=reference)


def _write_assignments(model: CohortModel, cases: list[Case], path: Path) -> None:
    cohort, columns = model.cohort, list(_COLUMNS)
    if scheme := cohort.profile.group_scheme.lower():
        columns += [f"{scheme}_definitions", f"{scheme}_pattern"]
    if "path" in cohort.table.texts:
        columns.append("path")
    columns += cohort.table.label_columns
    write_table(path, columns, _build_assignment_rows(model, cases))


def _build_assignment_rows(model: CohortModel, cases: list[Case]) -> Iterator[dict[str, object]]:
    scheme = model.cohort.profile.group_scheme.lower()
    for case in cases:
        yield {
            "id": case.id,
            "cluster": case.cluster,
            "small_cluster": int(case.in_small_cluster),
            "outlier_score": round(case.score, 3),
            "outlier_p": float(f"{case.p:.4g}"),
            "rank": case.rank,
            "review": int(case.needs_review),
            "reason": describe_case(case, model) if case.needs_review else None,
            "missing": " ".join(case.missing),
            f"{scheme}_definitions": " ".join(case.resemblance.definitions).upper(),
            f"{scheme}_pattern": (case.resemblance.pattern or "").upper(),
            "path": case.path,
            **case.labels,
        }
    for name, reason in model.cohort.unused_rows.items():
        yield {"id": name, "reason": f"Left out: {reason}."}
