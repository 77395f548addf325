"""The `scanwarden demo` command."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from scanwarden.cli.options import Config, DicomPort, HttpPort, use_settings

app = typer.Typer()


@app.command(name="demo")
def start_demo(
    dicom_port: DicomPort = None,
    http_port: HttpPort = None,
    trial: Annotated[
        Path | None, typer.Option(metavar="D", help="Write a generated trial there, and exit.")
    ] = None,
    config: Config = None,
) -> None:
    """Serve generated exams from a temporary directory, or write a generated trial."""
    with use_settings(config, dicom_port=dicom_port, http_port=http_port) as settings:
        if trial:
            _write_trial(trial)
        else:
            from scanwarden.demo.run import run_demo

            run_demo(settings)


def _write_trial(directory: Path) -> None:
    from scanwarden.demo.trial import MANIFEST_FILENAME, PROTOCOL_FILENAME, write_trial

    write_trial(directory)
    manifest, protocol = str(directory / MANIFEST_FILENAME), str(directory / PROTOCOL_FILENAME)
    command = ["scanwarden", "screen", manifest, "--protocols", protocol, "--out", "qc"]
    print(f"Wrote a generated trial. {directory / 'README.txt'} lists its problems. Next:")
    print(shlex.join(command))
