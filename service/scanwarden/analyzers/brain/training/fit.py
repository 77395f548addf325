"""Fits a brain reference to a cohort, and writes it with its model card."""

from collections.abc import Sequence
from itertools import compress
from pathlib import Path

from scanwarden.analysis.candidates import (
    Candidate,
    assign_candidate_folds,
    format_card_summary,
    list_candidate_sites,
    load_samples,
)
from scanwarden.analyzers.brain.head import Head
from scanwarden.analyzers.brain.training.reference import fit_brain_reference
from scanwarden.ml.store import write_card
from scanwarden.schemas.report import Route

_CARD_CONTENT = "ReNA parcels, their population statistics and a Gaussian mixture"
_EXCLUSION_REASON = "A region of its brain is far from the rest of the cohort. Look at it."


def write_brain_reference(
    route: Route, candidates: Sequence[Candidate], output_directory: Path
) -> dict[str, str]:
    """Write the reference for `route`, and return the reason for each excluded candidate."""
    folds = assign_candidate_folds(route, candidates)
    heads = load_samples(candidates, Head.from_sample)
    reference, is_inlier = fit_brain_reference(route, heads, folds)
    inliers = list(compress(candidates, is_inlier))
    reference.save(output_directory / route)
    summary = format_card_summary(_CARD_CONTENT, inliers, len(candidates) - len(inliers), folds)
    write_card(
        output_directory / route, f"{route} reference", summary, list_candidate_sites(inliers)
    )
    return {candidate.name: _EXCLUSION_REASON for candidate in compress(candidates, ~is_inlier)}
