"""The `scanwarden protocol` commands."""

import json
from pathlib import Path
from typing import Annotated

import typer

from scanwarden.cli.commands.protocol_check import check_protocol_files
from scanwarden.cli.commands.protocol_import import import_protocol_file
from scanwarden.cli.options import Config, Json, use_settings

app = typer.Typer(no_args_is_help=True, help="Write protocols, and check series against them.")
app.command(name="check")(check_protocol_files)
app.command(name="import")(import_protocol_file)


@app.command(name="learn")
def learn_protocol_file(
    paths: Annotated[list[Path], typer.Argument(help="Known-good DICOM files or directories.")],
    name: Annotated[str, typer.Option("--name", metavar="NAME", help="Its name in findings.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The TOML file to write.")],
    as_json: Json = False,
    config: Config = None,
) -> None:
    """Write an editable protocol from one series, a whole exam, or a directory of exams."""
    from scanwarden.batch.protocol_learning import learn_from_files
    from scanwarden.checks.exam_protocols import ExamFile

    with use_settings(config, fork_workers=True) as settings:
        protocol = learn_from_files(paths, name, settings, out)
    if as_json:
        print(json.dumps({"file": str(out)} | protocol.model_dump(exclude_defaults=True)))
        return
    for exam in protocol.exams if isinstance(protocol, ExamFile) else ():
        required_count = sum(series.required for series in exam.series)
        print(f"{exam.name}: {len(exam.series)} series, of which {required_count} are required.")
    print(f"Wrote {out}. Check series against it with --protocols {out.parent}")
