"""The `scanwarden train` command."""

import json
from pathlib import Path
from typing import Annotated

import typer

from scanwarden.cli.options import (
    TRAIN_DATA_HELP,
    TRAIN_MODEL_HELP,
    Config,
    Json,
    ModelsOutput,
    use_settings,
)
from scanwarden.cli.progress import track_progress

app = typer.Typer()


@app.command(name="train")
def train_model(
    model: Annotated[str, typer.Argument(metavar="MODEL", help=TRAIN_MODEL_HELP)],
    data: Annotated[Path, typer.Argument(help=TRAIN_DATA_HELP)],
    out: ModelsOutput,
    steps: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Default: the recipe's own.")
    ] = None,
    as_json: Json = False,
    config: Config = None,
) -> None:
    """Train a network from scratch."""
    from scanwarden.batch.network_training import train_from_files

    with use_settings(config) as settings:
        count, loss = train_from_files(model, data, settings, out, steps, track_progress)
        result = {"model": model, "folder": str(out / model), "scans": count, "loss": loss}
        line = f"Trained {out / model} on {count} scans, to loss {loss}. Use it with --models {out}"
        print(json.dumps(result) if as_json else line)
