"""The scans that a reference may be fitted on, each with its reference sample on disk."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from scanwarden.analysis.reference_samples import ReferenceSample, load_sample
from scanwarden.errors import InputError
from scanwarden.ml.fitting import Folds, assign_folds
from scanwarden.ml.population import MIN_SUBJECTS
from scanwarden.schemas.report import Route
from scanwarden.utils.sequences import LazySequence
from scanwarden.version import __version__


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """A scan, and the `directory` of its reference sample."""

    name: str  # its path, or its report's id
    subject: str
    site: str | None
    directory: Path


def load_samples[T](
    candidates: Sequence[Candidate], parse: Callable[[ReferenceSample], T]
) -> Sequence[T]:
    """Return the parsed sample of each candidate, read from disk on each access."""
    return LazySequence(lambda candidate: parse(load_sample(candidate.directory)), candidates)


def assign_candidate_folds(route: Route, candidates: Sequence[Candidate]) -> Folds:
    """Return cross-validation folds. Raises `InputError` if there are too few subjects."""
    subjects = [candidate.subject for candidate in candidates]
    if len(set(subjects)) < MIN_SUBJECTS:
        raise InputError(
            f"A reference needs usable {route} scans of at least {MIN_SUBJECTS} subjects, "
            f"and this cohort has {len(set(subjects))}."
        )
    return assign_folds(subjects, list_candidate_sites(candidates))


def list_candidate_sites(candidates: Sequence[Candidate]) -> list[str | None]:
    """Return the site of each candidate."""
    return [candidate.site for candidate in candidates]


def format_card_summary(
    content: str, kept: Sequence[Candidate], excluded_count: int, folds: Folds
) -> str:
    """Return the model card's summary of a reference fitted on the `kept` candidates."""
    method = (
        "each site left out in turn"
        if folds.are_sites
        else "subjects left out in turn, so it holds only for the scanners of this cohort"
    )
    subject_count = len({candidate.subject for candidate in kept})
    return (
        f"{content}, made by scanwarden {__version__}. It flags scans for review and does "
        f"not diagnose.\n\nFitted on {len(kept)} scans of {subject_count} subjects, after setting "
        f"aside {excluded_count} as far from the rest. `outlier_p` is calibrated with {method}."
    )
