"""The `scanwarden doctor` command."""

import json

import typer

from scanwarden.cli.options import (
    EXIT_NEEDS_ATTENTION,
    Config,
    DataDir,
    DicomPort,
    HttpPort,
    Json,
    use_settings,
)

app = typer.Typer()


@app.command(name="doctor")
def check_installation(
    data_dir: DataDir = None,
    dicom_port: DicomPort = None,
    http_port: HttpPort = None,
    as_json: Json = False,
    config: Config = None,
) -> None:
    """Check the settings, models, storage, ports and peers. Exits with 1 if one has a problem."""
    from scanwarden.cli.client import fetch_readiness_problems
    from scanwarden.runtime.diagnostics import run_diagnostics

    has_problem = False
    with use_settings(
        config, data_dir=data_dir, dicom_port=dicom_port, http_port=http_port
    ) as settings:
        for name, problem in run_diagnostics(settings, fetch_readiness_problems):
            has_problem |= problem is not None
            line = f"PROBLEM  {name}: {problem}" if problem else f"ok       {name}"
            result = {"check": name, "ok": problem is None, "problem": problem}
            print(json.dumps(result) if as_json else line, flush=True)
    if has_problem:
        raise typer.Exit(EXIT_NEEDS_ATTENTION)
