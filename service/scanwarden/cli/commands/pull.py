"""The `scanwarden pull` command."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from scanwarden.cli.options import (
    EXIT_NEEDS_ATTENTION,
    Config,
    HttpPort,
    Json,
    print_error,
    use_settings,
)
from scanwarden.cli.progress import track_progress

app = typer.Typer()

_SUMMARY = (
    "{series} MR series, {new} of them new. {objects} objects pulled; {failed} series failed."
)


class Method(StrEnum):
    """The DICOM retrieval service: C-GET or C-MOVE."""

    GET = "get"
    MOVE = "move"


@app.command(name="pull")
def pull_series(
    source: Annotated[
        str | None, typer.Option("--from", metavar="NAME", help="Default: the first source.")
    ] = None,
    date: Annotated[
        str | None,
        typer.Option(metavar="DAY[..DAY]", help="Such as 2025-07-01 or yesterday..today."),
    ] = None,
    station: Annotated[str | None, typer.Option(metavar="NAME", help="* is a wildcard.")] = None,
    accession: Annotated[str | None, typer.Option(metavar="NUMBER")] = None,
    method: Annotated[Method | None, typer.Option(help="Default: the source's method.")] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="D", help="Save here, and not in the running service.")
    ] = None,
    every: Annotated[
        float | None, typer.Option(metavar="MINUTES", min=0.01, max=1e5, help="Polling interval.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count the series.")] = False,
    http_port: HttpPort = None,
    as_json: Json = False,
    config: Config = None,
) -> None:
    """Retrieve MR series from a PACS: today's, unless a date, station or accession is given."""
    from scanwarden.cli.client import ServiceClient
    from scanwarden.runtime.pull import Puller, select_source

    with use_settings(config, http_port=http_port) as settings, ServiceClient(settings) as client:
        puller = Puller(
            source=select_source(settings, source, method, out),
            settings=settings,
            output_directory=out,
            is_dry_run=dry_run,
            request_json=client.request_json,
            track_progress=lambda new: track_progress("Pulling", lambda _: new, len(new) or 1),
            on_warning=print_error,
        )
        for counts in puller.poll_source(date, accession, station, every):
            print(json.dumps(counts) if as_json else _SUMMARY.format(**counts), flush=True)
    if counts["failed"] or counts["truncated"]:
        raise typer.Exit(EXIT_NEEDS_ATTENTION)
