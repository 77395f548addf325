"""Trains a network on the scans in a directory or manifest."""

from dataclasses import replace
from pathlib import Path
from statistics import fmean

from scanwarden.batch.progress import ProgressTracker
from scanwarden.settings import Settings
from scanwarden.training.networks import (
    find_recipe,
    find_training_sources,
    read_training_scans,
    run_recipe,
)
from scanwarden.workers.pool import WorkerPool, get_worker_count


def train_from_files(
    name: str,
    data: Path,
    settings: Settings,
    output_directory: Path,
    step_count: int | None,
    track_progress: ProgressTracker,
) -> tuple[int, float]:
    """Train the network `name`. Return the scan count and the mean loss of the last 100 steps."""
    recipe = find_recipe(name)
    recipe = replace(recipe, steps=step_count or recipe.steps)
    with WorkerPool(get_worker_count(settings), settings.workers.timeout_seconds) as pool:
        sources = find_training_sources(recipe, data, pool)
        reader = read_training_scans(recipe, sources, settings, pool)
        results = list(track_progress("Reading", lambda _: reader, len(sources)))
    scans = [scan for scan in results if scan is not None]
    sites = [s.entry.site for s, scan in zip(sources, results, strict=True) if scan is not None]
    trainer = run_recipe(recipe, scans, sites, output_directory)
    losses = list(track_progress("Training", lambda _: trainer, recipe.steps))
    return len(scans), round(fmean(losses[-100:]), 4)
