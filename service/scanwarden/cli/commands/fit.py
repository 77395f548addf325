"""The `scanwarden fit` command."""

import json
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import typer

from scanwarden.cli.options import FIT_ROUTE_HELP, Config, Json, ModelsOutput, use_settings
from scanwarden.cli.progress import track_progress
from scanwarden.schemas.report import Route

app = typer.Typer()

_COHORT_HELP = "A directory, or a CSV with path and optionally subject, site, height_cm, weight_kg."


@app.command(name="fit")
def fit_reference(
    route: Annotated[Route, typer.Argument(metavar="ROUTE", help=FIT_ROUTE_HELP)],
    cohort: Annotated[Path, typer.Argument(help=_COHORT_HELP)],
    out: ModelsOutput,
    as_json: Json = False,
    config: Config = None,
) -> None:
    """Fit a population reference to normal scans."""
    from scanwarden.batch.reference_fitting import fit_from_files

    with use_settings(config, fork_workers=True) as settings:
        count, excluded = fit_from_files(
            route, cohort, settings, out, track_progress, _print_exclusions
        )
        result = {"route": route, "folder": str(out / route), "scans": count, "left_out": excluded}
        line = f"Fitted {out / route} on {count} scans. Use it with --models {out}"
        print(json.dumps(result) if as_json else line)


def _print_exclusions(reasons: Mapping[str, str]) -> None:
    for path, reason in reasons.items():
        print(f"Left out {path}: {reason}", file=sys.stderr)
