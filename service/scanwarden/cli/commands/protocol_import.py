"""The `scanwarden protocol import` command."""

import json
from pathlib import Path
from typing import Annotated

import typer

from scanwarden.cli.options import Config, Json, use_settings


def import_protocol_file(
    file: Annotated[Path, typer.Argument(help="A JSON schema of dicompare.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The TOML file to write.")],
    as_json: Json = False,
    config: Config = None,
) -> None:
    """Convert a dicompare schema to a trial protocol, and list what could not be imported."""
    from scanwarden.checks.dicompare.conversion import import_schema
    from scanwarden.checks.protocol_files import format_trial_toml
    from scanwarden.errors import InputError
    from scanwarden.utils.filesystem import write_file

    with use_settings(config):
        if out.suffix.lower() != ".toml":
            raise InputError(f"--out must end in .toml, got {out}.")
        protocol, notes = import_schema(file)
        comments = [f"Imported from {file.name}. See docs/how-to/write-protocols.md.", *notes]
        write_file(out, format_trial_toml(protocol, comments).encode())
    if as_json:
        print(json.dumps({"file": str(out), "notes": notes}))
    else:
        print(*notes, f"Wrote {out}. Review each applies_to before you use it.", sep="\n")
