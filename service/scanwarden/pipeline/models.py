"""Loads the models of all analyzers."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from scanwarden.errors import ModelError
from scanwarden.ml.model_store import ModelStore
from scanwarden.ml.store import MANIFEST_FILENAME
from scanwarden.pipeline.registry import ANALYZERS, TRAINABLE_ANALYZERS
from scanwarden.schemas.records import compute_digest
from scanwarden.schemas.report import Route


@dataclass(frozen=True)
class Models:
    """Each analyzer's models by its name, and a digest that changes when any model does."""

    by_analyzer: dict[str, Any]
    stamp: str

    def compute_network_digest(self, route: Route) -> str:
        """Return a digest of the networks that the reference samples of `route` depend on."""
        analyzer = TRAINABLE_ANALYZERS[route]
        return analyzer.compute_network_digest(self.by_analyzer[analyzer.name])


def load_models(site_directory: Path | None) -> Models:
    """Return the shipped models, with those in `site_directory` replacing them."""
    store = ModelStore(site_directory)
    by_analyzer = {analyzer.name: analyzer.load_models(store) for analyzer in ANALYZERS}
    if site_directory and all(path.parent != site_directory for path in store.used_directories):
        raise ModelError(
            f"{site_directory} holds no model. Expected the --out directory of `scanwarden fit`, "
            "`cohort` or `train`, with a subdirectory for each model."
        )
    manifests = [(path / MANIFEST_FILENAME).read_bytes() for path in sorted(store.used_directories)]
    return Models(by_analyzer, compute_digest(manifests))


@cache
def get_worker_models(site_directory: Path | None) -> Models:
    """Return the models, loading them once in each process."""
    return load_models(site_directory)
