"""The `scanwarden cohort` command."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from scanwarden.cli.options import Config, Json, use_settings
from scanwarden.errors import InputError
from scanwarden.schemas.report import Route

if TYPE_CHECKING:
    from scanwarden.cohort.run import CohortResult

app = typer.Typer()


@app.command(name="cohort")
def cluster_cohort(
    table: Annotated[
        Path,
        typer.Argument(help="A CSV with one row per subject, ID first; or the --out of `screen`."),
    ],
    out: Annotated[Path, typer.Option(metavar="D", help="For the report, tables and reference.")],
    route: Annotated[
        Route | None, typer.Option(help="The rows' route. Default: a summary's most common route.")
    ] = None,
    ignore: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="A column to ignore. Repeatable.")
    ] = None,
    reference: Annotated[
        list[str] | None,
        typer.Option(metavar="MEASURE=COLUMN", help="Values to compare with. Repeatable."),
    ] = None,
    as_json: Json = False,
    config: Config = None,
) -> None:
    """Cluster a table of features, and rank its subjects for review."""
    from scanwarden.cohort.features import CohortOptions
    from scanwarden.cohort.run import REPORT_FILENAME, analyze_table

    with use_settings(config) as settings:
        references = [_parse_reference(text) for text in reference or ()]
        choices = CohortOptions(route=route, ignored=ignore or (), references=references)
        result = analyze_table(table, choices, settings, out)
        model = result.model
        for name, reason in model.cohort.unused_columns.items():
            print(f"Left out the column {name!r}: {reason}.", file=sys.stderr)
        if unused := model.cohort.unused_rows:
            print(f"Rows left out: {len(unused)}. assignments.csv says why.", file=sys.stderr)
        if as_json:
            print(json.dumps(_summarize_result(result, out / REPORT_FILENAME)))
            return
        sizes = ", ".join(str(len(rows)) for rows in model.small_clusters.values()) or "none"
        print(f"Features: {', '.join(model.selection.kept)}")
        print(f"Components: {model.clustering.n_components}, {model.clustering.kind} covariance")
        print(f"Sizes of the small clusters: {sizes}")
        review_count = sum(case.needs_review for case in result.cases)
        print(f"Review {review_count} of {len(result.cases)}, ranked in {out / REPORT_FILENAME}")
        if result.reference:
            print(f"Judge new scans by this cohort with --models {out}")


def _parse_reference(text: str) -> tuple[str, str]:
    measure, separator, column = text.partition("=")
    if not separator:
        raise InputError(f"--reference takes MEASURE=COLUMN, not '{text}'.")
    return measure, column


def _summarize_result(result: CohortResult, report_path: Path) -> dict[str, object]:
    model, ids = result.model, result.model.cohort.table.ids
    return {
        "selected_features": model.selection.kept,
        "covariance_type": model.clustering.kind,
        "n_components": model.clustering.n_components,
        "small_clusters": [[ids[row] for row in rows] for rows in model.small_clusters.values()],
        "review": [case.id for case in result.cases if case.needs_review],
        "dropped_features": {pair.second: pair.first for pair in model.selection.dropped},
        "agreement": [
            {"measure": a.measure, "reference": a.reference}
            | {"slope": round(a.slope, 4), "intercept": float(f"{a.intercept:.4g}")}
            for a in result.agreements
        ],
        "rows": len(ids),
        "left_out": model.cohort.unused_rows,
        "report": str(report_path),
        "reference": result.reference and str(result.reference),
    }
