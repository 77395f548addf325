"""Creates the reference sample of each scan in a cohort, reusing those of an interrupted run."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future
from contextlib import suppress
from pathlib import Path

from scanwarden.analysis.candidates import Candidate
from scanwarden.analysis.reference_samples import load_sample, save_sample
from scanwarden.errors import InputError, ModelError
from scanwarden.inputs.manifest import ManifestEntry
from scanwarden.inputs.sources import ScanSource, deduplicate_sources
from scanwarden.pipeline.models import get_worker_models, load_models
from scanwarden.pipeline.registry import TRAINABLE_ANALYZERS
from scanwarden.pipeline.reporting import describe_failure
from scanwarden.schemas.records import compute_digest
from scanwarden.schemas.report import Route
from scanwarden.settings import Settings
from scanwarden.utils.sequences import DiskBackedList, prefetch_jobs
from scanwarden.version import __version__


def prepare_cohort(
    route: Route,
    entries: Sequence[ManifestEntry],
    settings: Settings,
    executor: Executor,
    samples_directory: Path,
    on_found: Callable[[int], object] = lambda count: None,
) -> Iterator[tuple[str, Candidate | str]]:
    """Yield each scan's path with its candidate, or with the reason why it is unusable."""
    models = load_models(settings.analysis.models_dir)  # one error, not one for each scan
    conditions = (
        __version__,
        route,
        models.compute_network_digest(route),
        settings.analysis_digest,
    )
    find_sources = TRAINABLE_ANALYZERS[route].find_sources
    found = deduplicate_sources(s for e in entries for s in find_sources(e, route, executor))
    sources = DiskBackedList(source for source in found if not source.is_relisted)
    on_found(len(sources))

    def submit_job(source: ScanSource) -> tuple[Path, Future[None] | None]:
        directory = samples_directory / compute_digest(conditions, source.cache_key)
        with suppress(ModelError):
            load_sample(directory)
            return directory, None
        return directory, executor.submit(_write_sample, route, settings, source, directory)

    for source, (directory, job) in prefetch_jobs(submit_job, sources):
        path, subject, site = source.path, source.person_key, source.entry.site
        if (error := job.exception() if job else None) is None:
            yield path, Candidate(name=path, subject=subject, site=site, directory=directory)
        elif isinstance(error, ModelError):
            raise error  # for example a full disk, which is not caused by this scan
        elif isinstance(error, InputError):
            yield path, str(error)
        else:
            yield path, f"The analysis failed: {describe_failure(error)}."


def _write_sample(route: Route, settings: Settings, source: ScanSource, directory: Path) -> None:
    analyzer = TRAINABLE_ANALYZERS[route]
    models = get_worker_models(settings.analysis.models_dir).by_analyzer[analyzer.name]
    save_sample(directory, analyzer.create_sample(source, route, models, settings))
