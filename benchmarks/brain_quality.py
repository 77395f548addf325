"""Whether quality findings are raised on bad scans, and not on good ones.

    python -m benchmarks.brain_quality [--split train]
    python -m benchmarks.brain_quality --abide-only --split train --models FOLDER

The second form tests, on the shipped network's training sites, one trained on the other half:
`python -m benchmarks.corpus brain-motion test` prints the table to train it on.
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

import nibabel
import numpy as np

from benchmarks.corpus import list_1_mm_slices, list_brain_scans
from benchmarks.intervals import format_auroc, format_fraction
from scanwarden.analyzers.brain.models import BRAIN_MOTION
from scanwarden.analyzers.brain.quality.motion import downsample_slice, score_motion
from scanwarden.imaging.nifti import NiftiScan, load_nifti
from scanwarden.inputs.image_files import read_raster_image
from scanwarden.ml.model_store import ModelStore
from scanwarden.pipeline.models import get_worker_models
from scanwarden.pipeline.settings import load_settings
from scanwarden.workers.pool import WorkerPool, get_worker_count
from tests.support.dicom import analyze_scan
from tests.support.faults import FAULTS

SETTINGS = load_settings()


def find_quality_codes(path):
    report = analyze_scan(NiftiScan(path=str(path)), get_worker_models(None), SETTINGS).report
    # A head that is not even found is a false alarm too.
    return {f.code for f in report.findings if f.severity != "info" and f.kind == "acquisition"}


def find_codes_with_fault(row, code):
    rng = np.random.default_rng(list(row["subject"].encode()))
    volume = FAULTS[code](load_nifti(Path(row["path"])), rng)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "faulty_T1w.nii")
        nibabel.Nifti1Image(volume.voxels, volume.affine).to_filename(path)
        return find_quality_codes(path)


def print_abide(split, models):
    weights = ModelStore(models).load_network(BRAIN_MOTION)
    rows = [row for row in list_1_mm_slices() if row["split"] == split and row["rating"]]
    sites = {row["site"]: {"accept": [], "exclude": []} for row in rows}
    for row in rows:
        midline = read_raster_image(row["path"])
        views = [downsample_slice(midline)[None], midline[None]]
        sites[row["site"]][row["rating"]].append(score_motion(views, weights))
    pairs = {
        site: tuple(by_rating.values())
        for site, by_rating in sites.items()
        if all(by_rating.values())
    }
    for site, pair in pairs.items():
        print(
            f"  {site}, {len(pair[0])} accepted and {len(pair[1])} excluded: {format_auroc(pair)}"
        )
    print(f"ABIDE, mean AUROC within {len(pairs)} sites: {format_auroc(*pairs.values())}")
    accepted = [score for by_rating in sites.values() for score in by_rating["accept"]]
    print(f"95th percentile of the accepted scans: {np.quantile(accepted, 0.95):.3f}")
    limit = SETTINGS.limits["quality"]["max_motion"]
    for rating in ("accept", "exclude"):
        flags = (s > limit for by_rating in sites.values() for s in by_rating[rating])
        print(f"ABIDE rated {rating}, with quality.motion: {format_fraction(flags)}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--split", choices=["train", "test"], default="test")
    parser.add_argument("--models", type=Path)
    parser.add_argument("--abide-only", action="store_true")
    options = parser.parse_args()
    print_abide(options.split, options.models)
    if options.abide_only:
        return
    healthy = [
        r for r in list_brain_scans() if (r["status"], r["split"]) == ("healthy", options.split)
    ]
    heads = [row for row in healthy if row["mask"]]
    with WorkerPool(get_worker_count(SETTINGS), 600) as pool:
        code_sets = list(pool.map(find_quality_codes, [row["path"] for row in healthy]))
        causes = Counter(code for codes in code_sets for code in codes)
        flagged = format_fraction(map(bool, code_sets))
        print(f"Healthy scans with a finding above info: {flagged} {dict(causes)}")
        print("| Simulated fault | Its own finding | Other findings |")
        for code in FAULTS:
            code_sets = list(pool.map(find_codes_with_fault, heads, [code] * len(heads)))
            others = Counter(other for codes in code_sets for other in codes - {code})
            flagged = format_fraction(code in codes for codes in code_sets)
            print(f"| {code} | {flagged} | {dict(others)} |")


if __name__ == "__main__":
    main()
