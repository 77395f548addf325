"""The options, exit codes and settings loading that the commands share."""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from scanwarden.errors import ScanwardenError

if TYPE_CHECKING:
    from scanwarden.settings import Settings

EXIT_NEEDS_ATTENTION = 1
EXIT_ERROR = 2

# Literal text, because the analyzer registry is too slow to import for --help.
FIT_ROUTE_HELP = "brain-t1, -t2, -flair or cardiac-sax."
TRAIN_MODEL_HELP = (
    "brain-mask, -motion, cardiac-locator, -segmentation, -flow or scanner-signature."
)
TRAIN_DATA_HELP = "A CSV of head scans, or a directory of DICOM files or in ACDC's layout."

Config = Annotated[Path | None, typer.Option(metavar="FILE", help="A TOML settings file.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object per line on stdout.")]
DataDir = Annotated[Path | None, typer.Option(metavar="D", help="Stores images and reports.")]
DicomPort = Annotated[int | None, typer.Option(metavar="N", help="Default 11112.")]
HttpPort = Annotated[int | None, typer.Option(metavar="N", help="Default 8080.")]
Protocols = Annotated[Path | None, typer.Option(metavar="D", help="A directory of protocols.")]
ModelsOutput = Annotated[Path, typer.Option(metavar="D", help="The directory to pass to --models.")]


@contextmanager
def use_settings(
    config: Path | None,
    *,
    data_dir: Path | None = None,
    dicom_port: int | None = None,
    http_port: int | None = None,
    models: Path | None = None,
    protocols: Path | None = None,
    fork_workers: bool = False,
) -> Iterator[Settings]:
    """Yield the settings in `config`, overridden by the flags, and exit on an expected error.

    With `fork_workers`, the analysis workers inherit the modules that are already imported.
    """
    from scanwarden.pipeline.settings import load_settings
    from scanwarden.utils.logs import configure_logging

    overrides: dict[str, dict[str, object]] = {
        "storage": {"data_dir": data_dir},
        "dicom": {"port": dicom_port},
        "http": {"port": http_port},
        "analysis": {"models_dir": models, "protocols_dir": protocols},
    }
    try:
        settings = load_settings(config, overrides)
        configure_logging(settings.logging.level)
        with _fork_workers(settings) if fork_workers else nullcontext():
            yield settings
    except BrokenPipeError:
        raise  # the reader of stdout has exited, which needs no message
    except (ScanwardenError, OSError) as error:  # for example, a full disk
        print_error(str(error))
        raise typer.Exit(EXIT_ERROR) from None


def _fork_workers(settings: Settings) -> AbstractContextManager[None]:
    from scanwarden.workers.factory import count_local_workers
    from scanwarden.workers.pool import fork_spare_workers

    return fork_spare_workers(count_local_workers(settings))


def print_error(message: str) -> None:
    """Print `message` on stderr, after the program name."""
    print(f"scanwarden: {message}", file=sys.stderr)
