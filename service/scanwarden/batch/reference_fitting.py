"""Fits a population reference to the scans in a directory or manifest."""

import shutil
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from scanwarden.batch.progress import ProgressTracker
from scanwarden.errors import InputError
from scanwarden.inputs.manifest import read_manifest
from scanwarden.pipeline.registry import TRAINABLE_ANALYZERS
from scanwarden.schemas.report import Route
from scanwarden.settings import Settings
from scanwarden.training.preparation import prepare_cohort
from scanwarden.utils.filesystem import create_directory
from scanwarden.workers.factory import create_worker_pool


def fit_from_files(
    route: Route,
    cohort: Path,
    settings: Settings,
    output_directory: Path,
    track_progress: ProgressTracker,
    on_excluded: Callable[[Mapping[str, str]], None],
) -> tuple[int, dict[str, str]]:
    """Fit the reference of `route`. Return the count of scans used, and exclusion reasons by path.

    `on_excluded` receives the unusable scans before the fit, and the outliers after it.
    """
    if route not in TRAINABLE_ANALYZERS:
        routes = ", ".join(sorted(TRAINABLE_ANALYZERS))
        raise InputError(f"A reference can be fitted for {routes}, not {route}.")
    entries = read_manifest(cohort)
    cache = create_directory(output_directory / f".{route}-in-progress")
    with create_worker_pool(settings) as pool:
        prepare = partial(prepare_cohort, route, entries, settings, pool, cache)
        results = list(track_progress("Analysing", prepare))
    unusable = {path: reason for path, reason in results if isinstance(reason, str)}
    on_excluded(unusable)
    candidates = [candidate for _, candidate in results if not isinstance(candidate, str)]
    # `cache` holds patient images, which must not be distributed with the model. It is kept only
    # after an interruption, so that the next run can resume.
    try:
        outliers = TRAINABLE_ANALYZERS[route].fit_reference(route, candidates, output_directory)
    except InputError:
        shutil.rmtree(cache)
        raise
    shutil.rmtree(cache)
    on_excluded(outliers)
    return len(candidates) - len(outliers), unusable | outliers
