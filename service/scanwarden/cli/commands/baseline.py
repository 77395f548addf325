"""The `scanwarden baseline` commands."""

from collections.abc import Mapping
from pathlib import Path
from textwrap import indent
from typing import Annotated
from urllib.parse import quote, urlencode

import typer

from scanwarden.cli.options import Config, HttpPort, Json, use_settings
from scanwarden.schemas.baseline import Baseline, BaselineKind, BaselineVersion
from scanwarden.utils.times import format_time

app = typer.Typer(no_args_is_help=True, help="Manage the running service's site baselines.")

Id = Annotated[str, typer.Argument(metavar="BASELINE", help="The id from `baseline list`.")]


@app.command(name="list")
def list_baselines(
    kind: Annotated[BaselineKind | None, typer.Option(help="Filter by kind.")] = None,
    scanner: Annotated[str | None, typer.Option(metavar="ID", help="Filter by scanner.")] = None,
    http_port: HttpPort = None,
    as_json: Json = False,
    config: Config = None,
) -> None:
    """List the baselines of each scanner and protocol, with their state."""
    from scanwarden.cli.client import send_request

    filters = {"kind": kind, "scanner": scanner}
    query = urlencode({name: value for name, value in filters.items() if value})
    with use_settings(config, http_port=http_port) as settings:
        items = send_request(settings, f"/baselines?{query}")["items"]
        baselines = [Baseline.model_validate(item) for item in items]
        if as_json:
            for baseline in baselines:
                print(baseline.model_dump_json())
        elif baselines:
            _print_table(baselines)
        else:
            print("There is no such baseline. They grow from the scans of identified scanners.")


@app.command(name="show")
def show_baseline(
    id: Id, http_port: HttpPort = None, as_json: Json = False, config: Config = None
) -> None:
    """Show each version of a baseline, with its excluded scans and its summary."""
    _request_baseline(id, None, None, http_port, as_json, config)


@app.command(name="approve")
def approve_baseline(
    id: Id,
    version: Annotated[int | None, typer.Option(metavar="N", help="Default: the latest.")] = None,
    http_port: HttpPort = None,
    as_json: Json = False,
    config: Config = None,
) -> None:
    """Activate a proposed version for new scans."""
    _request_baseline(id, "approve", {"version": version}, http_port, as_json, config)


@app.command(name="refit")
def refit_baseline(
    id: Id,
    exclude: Annotated[
        list[str] | None, typer.Option(metavar="REPORT", help="A report to exclude. Repeatable.")
    ] = None,
    last: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Use only the last N scans, as after a repair."),
    ] = None,
    http_port: HttpPort = None,
    as_json: Json = False,
    config: Config = None,
) -> None:
    """Fit a new proposed version to the latest scans."""
    body = {"exclude": exclude or [], "last": last}
    _request_baseline(id, "refit", body, http_port, as_json, config)


@app.command(name="rollback")
def roll_back_baseline(
    id: Id,
    version: Annotated[
        int | None, typer.Option(metavar="N", help="Withdraw only this version, and only once.")
    ] = None,
    http_port: HttpPort = None,
    as_json: Json = False,
    config: Config = None,
) -> None:
    """Revert to the previously active version, or to none."""
    _request_baseline(id, "rollback", {"version": version}, http_port, as_json, config)


@app.command(name="restore")
def restore_baseline(
    id: Id, http_port: HttpPort = None, as_json: Json = False, config: Config = None
) -> None:
    """Undo the latest rollback."""
    _request_baseline(id, "restore", {}, http_port, as_json, config)


def _request_baseline(
    id: str,
    action: str | None,
    body: Mapping[str, object] | None,
    http_port: int | None,
    as_json: bool,
    config: Path | None,
) -> None:
    """Post `body` to `action` and print the baseline. Without an action, print it in detail."""
    from scanwarden.cli.client import send_request

    path = f"/baselines/{quote(id, safe='')}" + (f"/{action}" if action else "")
    with use_settings(config, http_port=http_port) as settings:
        baseline = Baseline.model_validate(send_request(settings, path, body))
        if as_json:
            print(baseline.model_dump_json())
            return
        _print_table([baseline])
        for version in baseline.versions:
            print(f"\n{_format_version(version)}")
            if version.scans and not action:
                for report_id, reason in version.scans.left_out.items():
                    print(f"  Left out report {report_id}: {reason}")
            if version.summary and not action:
                print(indent(version.summary, "  "))
            for entry in (a for a in baseline.actions if a.version == version.number):
                print(f"  {format_time(entry.at, with_zone=True)}: {entry.action} by {entry.user}")


def _print_table(baselines: list[Baseline]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    table = Table(
        Column("Baseline", no_wrap=True),
        Column("Kind", no_wrap=True),
        Column("Scanner, route and protocol", overflow="fold"),
        *(Column(heading, no_wrap=True) for heading in ("Studies", "Approved", "Latest")),
        box=box.SIMPLE_HEAD,
        pad_edge=False,
        show_edge=False,
    )
    for b in baselines:
        table.add_row(
            b.id,
            b.kind,
            "".join(filter(str.isprintable, f"{b.scanner}, {b.route}, {b.protocol}")),
            str(b.usable_studies),
            f"v{b.active_version}" if b.active_version else "none",
            f"v{b.versions[-1].number} {b.versions[-1].state}" if b.versions else "collecting",
        )
    Console(markup=False, emoji=False, highlight=False).print(table)


def _format_version(version: BaselineVersion) -> str:
    text = f"Version {version.number}, of {version.created_at:%Y-%m-%d %H:%M} UTC: {version.state}."
    if version.failure or not version.scans:
        return f"{text} {version.failure or ''}"
    return f"{text} {len(version.scans.used)} scans used, {len(version.scans.left_out)} left out."
