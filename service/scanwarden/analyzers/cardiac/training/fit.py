"""Fits and saves the cardiac reference and the pattern classifier, with their model cards."""

from collections.abc import Sequence
from itertools import compress
from pathlib import Path

import numpy as np

from scanwarden.analysis.candidates import (
    Candidate,
    assign_candidate_folds,
    format_card_summary,
    list_candidate_sites,
    load_samples,
)
from scanwarden.analysis.reference_samples import load_sample
from scanwarden.analyzers.cardiac.models import CARDIAC_PATTERN
from scanwarden.analyzers.cardiac.pattern import GROUPS, NORMAL_GROUP
from scanwarden.analyzers.cardiac.reference import CardiacReference, HeartSample
from scanwarden.analyzers.cardiac.training.population import (
    find_inlier_hearts,
    fit_heart_marginals,
    fit_pattern_classifier,
)
from scanwarden.ml.fitting import MIN_SUBGROUP_FRACTION
from scanwarden.ml.store import save_record, write_card
from scanwarden.schemas.report import Route
from scanwarden.version import __version__

_CARD_DESCRIPTION = "Gaussian mixtures over the shape and motion features"
_MIN_PER_GROUP = 5
_OUTLIER_REASON = "Its shape is far from the rest of the cohort. Look at it."
_NOT_NORMAL_REASON = "Its group is not NOR, so it is no part of the reference."


def fit_hearts(
    route: Route, candidates: Sequence[Candidate], output_directory: Path
) -> dict[str, str]:
    """Fit to the NOR group if labelled, else to the inliers. Return exclusion reasons by name."""
    samples = load_samples(candidates, lambda sample: HeartSample(**sample.fields))
    hearts: dict[Candidate, HeartSample] = dict(zip(candidates, samples, strict=True))
    is_labelled = any(heart.group == NORMAL_GROUP for heart in hearts.values())
    eligible = [c for c in candidates if not is_labelled or hearts[c].group == NORMAL_GROUP]
    folds, cohort = assign_candidate_folds(route, eligible), [hearts[c].values for c in eligible]
    is_inlier = np.ones(len(cohort), dtype=bool) if is_labelled else find_inlier_hearts(cohort)
    kept = list(compress(eligible, is_inlier))
    reference = CardiacReference(
        marginals=fit_heart_marginals(
            list(compress(cohort, is_inlier)), folds.scan_folds[is_inlier]
        ),
        has_children=sum(hearts[c].is_child for c in kept) >= MIN_SUBGROUP_FRACTION * len(kept),
        network_digest=load_sample(kept[0].directory).network_digest,
    )
    save_record(output_directory / route, reference)
    summary = format_card_summary(_CARD_DESCRIPTION, kept, len(eligible) - len(kept), folds)
    write_card(output_directory / route, f"{route} reference", summary, list_candidate_sites(kept))
    _fit_classifier(hearts, output_directory / CARDIAC_PATTERN)
    kept_names = {candidate.name for candidate in kept}
    reason = _NOT_NORMAL_REASON if is_labelled else _OUTLIER_REASON
    return {c.name: reason for c in candidates if c.name not in kept_names}


def _fit_classifier(hearts: dict[Candidate, HeartSample], directory: Path) -> None:
    """Fit and save the classifier, unless one of the five groups has too few hearts."""
    labelled = (c for c in hearts if hearts[c].group in GROUPS)
    usable = [c for c in labelled if not isinstance(hearts[c].values["bsa"], str)]
    groups = [str(hearts[candidate].group) for candidate in usable]
    if min(map(groups.count, GROUPS)) < _MIN_PER_GROUP:
        return
    save_record(
        directory,
        fit_pattern_classifier([hearts[candidate].values for candidate in usable], groups),
    )
    summary = (
        f"Four logistic regressions in a chain, made by `scanwarden fit` {__version__} from "
        f"{len(usable)} scans. It says which group a heart resembles, and does not diagnose."
    )
    write_card(directory, f"{CARDIAC_PATTERN} classifier", summary, list_candidate_sites(usable))
