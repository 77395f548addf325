"""Trains a network by its recipe, from a manifest of scans to weights and a model card."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

from scanwarden.analysis.recipe import Recipe
from scanwarden.errors import InputError
from scanwarden.inputs.manifest import read_manifest
from scanwarden.inputs.sources import ScanSource
from scanwarden.ml.store import write_card
from scanwarden.ml.training_loop import train_network
from scanwarden.pipeline.registry import TRAINABLE_ANALYZERS
from scanwarden.settings import Settings
from scanwarden.version import __version__


def find_recipe(name: str) -> Recipe:
    """Return the recipe of the network `name`. Raises `InputError` if there is none."""
    recipes = {r.name: r for a in TRAINABLE_ANALYZERS.values() for r in a.get_training_recipes()}
    if name in recipes:
        return recipes[name]
    names = ", ".join(sorted(recipes))
    raise InputError(f"The networks are {names}, not {name}. `scanwarden fit` makes references.")


def find_training_sources(
    recipe: Recipe, manifest_path: Path, executor: Executor
) -> list[ScanSource]:
    """Return the scans in `manifest_path`. Raises `InputError` if a row names none."""
    sources_by_row = [
        recipe.find_sources(entry, executor) for entry in read_manifest(manifest_path)
    ]
    if not sources_by_row or not all(sources_by_row):
        raise InputError(f"Training {recipe.name} needs {recipe.data_description}.")
    return [source for sources in sources_by_row for source in sources]


def read_training_scans(
    recipe: Recipe, sources: Sequence[ScanSource], settings: Settings, executor: Executor
) -> Iterator[Any]:
    """Yield the result of `recipe.read` for each of `sources`, in order."""
    jobs = [executor.submit(recipe.read, source, settings) for source in sources]
    for source, job in zip(sources, jobs, strict=True):
        try:
            yield job.result()
        except InputError as error:
            raise InputError(f"Cannot train on {source.path}: {error}.") from None


def run_recipe(
    recipe: Recipe, scans: Sequence[Any], sites: Sequence[str | None], output_directory: Path
) -> Iterator[float]:
    """Yield each step's loss, and write the network to `output_directory`/`recipe.name`."""
    examples, directory = recipe.examples(scans), output_directory / recipe.name
    recipe.save_extra_files(scans, directory)
    write_card(
        directory,
        f"{recipe.name} network",
        f"Made by `scanwarden train` {__version__}, in {recipe.steps} steps on {len(scans)} scans.",
        sites,
    )
    return train_network(
        recipe.network,
        examples,
        directory,
        steps=recipe.steps,
        batch_size=recipe.batch_size,
        loss=recipe.loss,
        optimizer=recipe.optimizer,
    )
