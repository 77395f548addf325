"""The `scanwarden` entry point."""

from typing import Annotated

import typer

from scanwarden.cli.commands import (
    alerts,
    baseline,
    cohort,
    credentials,
    demo,
    doctor,
    erase,
    fit,
    protocol,
    pull,
    screen,
    serve,
    train,
)
from scanwarden.version import __version__

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
# --help lists the commands in this order.
for command in (screen, fit, cohort, train, serve, demo, doctor, pull, erase, credentials):
    app.add_typer(command.app)
app.add_typer(baseline.app, name="baseline")
app.add_typer(protocol.app, name="protocol")
app.add_typer(alerts.app, name="alerts")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"scanwarden {__version__}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """MRI quality control. It flags scans for a person to review; it does not diagnose."""
