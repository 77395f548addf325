"""Fits a brain reference to a population's heads, some of which may be abnormal."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from scanwarden.analysis.mni_template import compute_mirror_indices, load_mni_template
from scanwarden.analyzers.brain.deviation import (
    FEATURES,
    Norms,
    build_pooling_matrix,
    compute_deviation_features,
    compute_regional_means,
    mirror_maps,
    remove_modes,
)
from scanwarden.analyzers.brain.head import Head
from scanwarden.analyzers.brain.reference import BrainReference, Parameters
from scanwarden.analyzers.brain.rena import compute_parcel_means
from scanwarden.analyzers.brain.scoring import SCORING_BY_ROUTE
from scanwarden.analyzers.brain.training.parcels import fit_parcels
from scanwarden.ml.fitting import (
    MIN_SUBGROUP_FRACTION,
    Folds,
    PopulationPrior,
    find_inlier_rows,
    fit_population,
)
from scanwarden.ml.population import TailPrior
from scanwarden.schemas.report import Route
from scanwarden.utils.arrays import Bools, Floats, Ints

MIN_FEATURE_STD = 0.2
_MAX_MODES = 6
_SCANS_PER_MODE = 8
# The norms converge well below this count. Further scans are streamed, for calibration only.
_MAX_SCANS_FOR_NORMS = 600
# The features are standardized, so their covariance is similar at every site. This prior, from
# the IXI and OASIS training subjects, stabilizes the threshold of a small cohort.
SINGLE_SITE_PRIOR = PopulationPrior(
    covariance=np.array([[0.065, 0.018], [0.018, 0.03]]),
    rows=60,
    tail=TailPrior(scale=1.3, rows=30),
)
# A cohort from several sites keeps its own covariance, but too few scans cannot estimate a tail.
_TAIL_PRIOR = SINGLE_SITE_PRIOR._replace(rows=0)
_MIN_SCANS_FOR_TAIL = 60


def fit_brain_reference(
    route: Route, heads: Sequence[Head], folds: Folds
) -> tuple[BrainReference, Bools]:
    """Return the reference, and a mask (n_heads,) of the inlier `heads` that it includes."""
    scoring = SCORING_BY_ROUTE[route]
    subset = _sample_stratified(folds.scan_folds, _MAX_SCANS_FOR_NORMS)
    labels = fit_parcels([heads[scan].voxels for scan in subset])
    # Each scan is also used mirrored, so that the norms are symmetric.
    both_sides = (labels, labels[compute_mirror_indices(load_mni_template().mask)])
    parcels = np.empty((len(subset), 2, labels.max() + 1), dtype=np.float32)
    for row, scan in zip(parcels, subset, strict=True):
        standardized = scoring.standardize_voxels(heads[scan].voxels)
        row[:] = [compute_parcel_means(standardized, side) for side in both_sides]
    cached: dict[int, Floats] = dict(zip(subset, parcels[:, 0], strict=True))

    # Abnormal scans widen the norms, so the second pass excludes the outliers of the first.
    is_inlier, features = np.ones(len(heads), dtype=bool), np.empty((len(heads), len(FEATURES)))
    for _ in range(2):
        # Score each fold against the other folds, as a new scan is scored against other subjects.
        for fold in np.unique(folds.scan_folds):
            others = is_inlier & (folds.scan_folds != fold)
            norms = _fit_norms(
                parcels, labels, np.flatnonzero(others[subset]), scoring.min_parcel_std
            )
            for scan in np.flatnonzero(folds.scan_folds == fold).tolist():
                means = cached.get(scan)
                if means is None:
                    means = compute_parcel_means(
                        scoring.standardize_voxels(heads[scan].voxels), labels
                    )
                features[scan] = compute_deviation_features(norms.compute_deviation(means, scoring))
        is_inlier = find_inlier_rows(features, MIN_FEATURE_STD)

    kept = [replace(head, voxels=np.empty(0)) for head in compress(heads, is_inlier)]
    trait_counts = Counter(head.traits for head in kept)
    # A quantile, so that a few thick-slice scans do not extend the reference's valid range.
    coarsest = np.quantile([h.coarsest_voxel_mm for h in kept], 1 - MIN_SUBGROUP_FRACTION)
    tail_prior = _TAIL_PRIOR if len(kept) < _MIN_SCANS_FOR_TAIL else None
    prior = SINGLE_SITE_PRIOR if folds.is_one_site else tail_prior
    parameters = Parameters(
        route=route,
        template=load_mni_template().version,
        features=FEATURES,
        scoring=scoring,
        population=fit_population(features[is_inlier], folds.scan_folds[is_inlier], prior=prior),
        calibrated_across_sites=folds.are_sites,
        coarsest_voxel_mm=round(float(coarsest), 2),
        smallest_brain_ml=round(min(head.brain_ml for head in kept)),
        traits=tuple(
            k for k, n in trait_counts.most_common() if n >= MIN_SUBGROUP_FRACTION * len(kept)
        ),
    )
    norms = _fit_norms(parcels, labels, np.flatnonzero(is_inlier[subset]), scoring.min_parcel_std)
    return BrainReference(parameters=parameters, norms=norms), is_inlier


def _sample_stratified(folds: Ints, count: int) -> list[int]:
    """Return the indices of up to `count` scans, drawn as evenly as possible from `folds`."""
    ranks = np.empty(len(folds), dtype=int)
    rng = np.random.default_rng(0)
    for fold in np.unique(folds):
        ranks[folds == fold] = rng.permutation(np.sum(folds == fold))
    return sorted(np.argsort(ranks, kind="stable")[:count].tolist())


def _fit_norms(parcels: Floats, labels: Ints, scans: Ints, min_std: float) -> Norms:
    """Fit norms to the rows `scans` of `parcels` (n_scans, 2, n_parcels)."""
    mean, spread = _compute_mean_and_std(parcels, scans, min_std)
    pooling = build_pooling_matrix(labels)
    maps = np.stack(
        [compute_regional_means((parcels[scan, 0] - mean) / spread, pooling) for scan in scans]
    )
    symmetric = (maps + mirror_maps(maps)) / 2
    directions = np.linalg.eigh(symmetric @ symmetric.T)[1].T[::-1]
    modes = directions[: min(len(scans) // _SCANS_PER_MODE, _MAX_MODES)] @ symmetric
    modes /= np.linalg.norm(modes, axis=1, keepdims=True) + 1e-9
    variance = np.mean(remove_modes(maps, modes) ** 2, axis=0)
    # Shrink halfway to the median variance, because a single cell's estimate is noisy.
    shrunk = ((variance + mirror_maps(variance)) / 2 + np.median(variance)) / 2
    cell_spread = np.sqrt(shrunk + 1e-6)
    return Norms(labels=labels, mean=mean, spread=spread, modes=modes, cell_spread=cell_spread)


def _compute_mean_and_std(parcels: Floats, scans: Ints, min_std: float) -> tuple[Floats, Floats]:
    """Return each parcel's mean and standard deviation; NaN if under half of `scans` cover it."""
    count, total, squares = np.zeros((3, parcels.shape[2]))
    for scan in scans:
        for side in parcels[scan]:
            is_valid = np.isfinite(side)
            values = np.where(is_valid, side, 0)
            count += is_valid
            total += values
            squares += values**2
    count[count < len(scans)] = np.nan
    mean = total / count
    spread = np.sqrt(squares / count - mean**2 + min_std**2)
    return mean.astype(np.float32), spread.astype(np.float32)
