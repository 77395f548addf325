"""The description of how one network is trained."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scanwarden.inputs.manifest import ManifestEntry
from scanwarden.inputs.sources import ScanSource
from scanwarden.settings import Settings

if TYPE_CHECKING:  # torch takes seconds to import
    from torch import nn

    from scanwarden.ml.optimizers import OptimizerFactory
    from scanwarden.ml.training_loop import BatchGenerator, ExampleGenerator, LossFunction


def find_file_source(entry: ManifestEntry, _: Executor) -> list[ScanSource]:
    """Return `entry` as a source if it names a file."""
    return [ScanSource(entry=entry)] if entry.path.is_file() else []


def read_entry(read: Callable[[ManifestEntry], object], source: ScanSource, _: Settings) -> object:
    """Adapt `read` to `Recipe.read`, by `functools.partial`."""
    return read(source.entry)


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """A network, with its data reader, example generator and training schedule."""

    name: str
    network: type[nn.Module]
    # Runs in a worker process. Returns None for a scan of another kind.
    read: Callable[[ScanSource, Settings], Any]
    examples: Callable[[Sequence[Any]], ExampleGenerator | BatchGenerator]
    steps: int
    batch_size: int
    loss: LossFunction
    optimizer: OptimizerFactory
    # A row of the manifest may name several scans.
    find_sources: Callable[[ManifestEntry, Executor], list[ScanSource]] = find_file_source
    data_description: str = "a CSV table with one file in each row"
    save_extra_files: Callable[[Sequence[Any], Path], None] = lambda scans, directory: None
