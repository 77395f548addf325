"""Fits a site's population baseline to stored reference samples."""

from collections.abc import Sequence
from pathlib import Path

from scanwarden.analysis.candidates import Candidate
from scanwarden.analysis.reference_samples import load_sample
from scanwarden.errors import ModelError
from scanwarden.ml.store import load_model
from scanwarden.pipeline.registry import TRAINABLE_ANALYZERS
from scanwarden.schemas.report import Route


def fit_population_baseline(
    route: Route, candidates: Sequence[Candidate], network_digest: str, output_directory: Path
) -> tuple[str, dict[str, str]]:
    """Fit the samples with `network_digest`. Return the version and each exclusion's reason."""
    reasons = {}
    for candidate in candidates:
        try:
            if load_sample(candidate.directory).network_digest != network_digest:
                reasons[candidate.name] = "It was measured by networks that are no longer in use."
        except ModelError:
            reasons[candidate.name] = "What was kept of it is missing or damaged."
    usable = [candidate for candidate in candidates if candidate.name not in reasons]
    reasons |= TRAINABLE_ANALYZERS[route].fit_reference(route, usable, output_directory)
    return load_model(output_directory / route).version, reasons
