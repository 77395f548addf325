"""The same-person check on real rescans, synthetic rescans and different people.

The filter and both thresholds were chosen on 24 people of the training split. This measures the
test split and every person with a real rescan. It does not apply the check's abstention for
quality findings, which could only lower the number of flagged pairs.

python -m benchmarks.same_person
"""

import zlib
from collections import defaultdict
from itertools import combinations
from pathlib import Path

import numpy as np

from benchmarks.corpus import is_healthy_t1, list_brain_scans
from benchmarks.intervals import format_fraction
from scanwarden.analyzers.brain.alignment import align_template
from scanwarden.analyzers.brain.comparability import select_comparable_voxels
from scanwarden.analyzers.brain.head import FoundBrain, Traits, strip_brain
from scanwarden.analyzers.brain.models import BRAIN_MASK
from scanwarden.checks.visits.brain_pattern import (
    MAX_DIFFERENT_SIMILARITY,
    MIN_SAME_SIMILARITY,
    compute_brain_pattern,
    measure_pattern_similarity,
)
from scanwarden.imaging.nifti import load_nifti
from scanwarden.imaging.volume import Volume
from scanwarden.pipeline.models import load_models
from scanwarden.schemas.report import Route
from tests.support.rescans import distort_volume, simulate_rescan


def compute_pattern(volume, mask_network):
    """Return the brain pattern of `volume`, or None if the check would abstain."""
    traits = Traits(post_contrast=False, child=False)
    found = FoundBrain(volume=volume, alignment=align_template(volume), traits=traits)
    if (brain := strip_brain(found, mask_network)) is None:
        return None
    voxels = select_comparable_voxels(brain, Route.BRAIN_T1)
    return None if isinstance(voxels, str) else compute_brain_pattern(voxels)


def simulate_rescans(row, volume):
    """Yield three synthetic rescans. The last is skull-stripped if the head has a mask."""
    rng = np.random.default_rng(zlib.crc32(row["subject"].encode()))
    yield simulate_rescan(distort_volume(volume, rng, 2), rng)
    yield simulate_rescan(volume, rng, spacing_mm=(2.5, 2.5, 3))
    if row["mask"]:
        mask = load_nifti(Path(row["mask"])).voxels > 0
        volume = Volume(voxels=volume.voxels * mask, affine=volume.affine)
    yield simulate_rescan(volume, rng, strength=1.5)


def score_pairs(pairs):
    return [measure_pattern_similarity(a, b) if a and b else np.nan for a, b in pairs]


def print_row(label, scores):
    scores = np.array(scores)
    flagged, matched = scores < MAX_DIFFERENT_SIMILARITY, scores >= MIN_SAME_SIMILARITY
    cells = (
        label,
        f"{np.nanmin(scores):.2f} to {np.nanmax(scores):.2f}",
        format_fraction(flagged),
        matched.sum(),
        (~flagged & ~matched).sum(),
    )
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def main():
    rows = list(filter(is_healthy_t1, list_brain_scans()))
    rescanned = {row["subject"] for row in rows if "rescan" in row["path"]}
    network = load_models(None).by_analyzer["brain"].networks[BRAIN_MASK]
    real, synthetic, sites = defaultdict(list), {}, {}
    for row in (row for row in rows if row["split"] == "test" or row["subject"] in rescanned):
        subject, volume = row["subject"], load_nifti(Path(row["path"]))
        real[subject].append(compute_pattern(volume, network))
        if subject not in sites:
            sites[subject] = row["site"]
            rescans = simulate_rescans(row, volume)
            synthetic[subject] = [compute_pattern(rescan, network) for rescan in rescans]
    print("| pairs | similarity | flagged | matched | abstained |\n|" + " --- |" * 5)
    print_row("Real rescans", score_pairs(real[subject] for subject in rescanned))
    own = [score_pairs(combinations([real[s][0], *synthetic[s]], 2)) for s in sites]
    print_row("Synthetic rescans, six pairs per person", np.ravel(own))
    print_row("Synthetic rescans, each person's lowest", [np.nanmin(scores) for scores in own])
    people = list(combinations(sites, 2))
    for label, is_same_site in (("one site", True), ("two sites", False)):
        selected = [(a, b) for a, b in people if (sites[a] == sites[b]) == is_same_site]
        scores = score_pairs((real[a][0], real[b][0]) for a, b in selected)
        print_row(f"Different people, {label}", scores)
    ordered = sorted(sites, key=sites.get)
    disjoint = zip(ordered[::2], ordered[1::2], strict=False)
    scores = score_pairs((real[a][0], real[b][0]) for a, b in disjoint)
    print_row("Different people, each in one pair", scores)


if __name__ == "__main__":
    main()
