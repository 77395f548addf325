"""How often contrast agent is inferred in held-out T1s without any, and with simulated veins.

python -m benchmarks.brain_enhancement
"""

from pathlib import Path

from benchmarks.brain_accuracy import (
    SETTINGS,
    load_shipped_reference,
    prepare_volume,
    score_outlier,
)
from benchmarks.corpus import is_healthy_t1, list_brain_scans
from benchmarks.intervals import format_fraction
from scanwarden.imaging.nifti import load_nifti
from scanwarden.workers.pool import WorkerPool, get_worker_count
from tests.support.faults import add_enhancement

VEIN_LEVELS = (1.1, 1.8)


def classify_scan(row, level=None):
    """Return whether an agent is inferred, and whether the scan is an outlier or unaligned."""
    volume = load_nifti(Path(row["path"]))
    if level:
        volume = add_enhancement(volume, load_nifti(Path(row["mask"])).voxels > 0, level)
    if not (brain := prepare_volume(volume, "T1")):
        return False, True
    result = score_outlier(brain, load_shipped_reference())
    return brain.head.traits.post_contrast, bool(result and result["flagged"])


def main():
    rows = [r for r in list_brain_scans() if (r["contrast"], r["split"]) == ("T1", "test")]
    healthy = list(filter(is_healthy_t1, rows))
    whole_heads = [row for row in healthy if row["mask"]]
    groups = [
        ("Healthy", healthy, None),
        ("Gliomas", [row for row in rows if row["status"] == "glioma"], None),
        *(
            (f"Veins at {level} times the brain's 85th percentile", whole_heads, level)
            for level in VEIN_LEVELS
        ),
    ]
    print("| Scans | Agent inferred | Flagged |")
    with WorkerPool(get_worker_count(SETTINGS), 600) as pool:
        for name, group, level in groups:
            columns = zip(*pool.map(classify_scan, group, [level] * len(group)), strict=True)
            print(f"| {name} | {' | '.join(map(format_fraction, columns))} |", flush=True)


if __name__ == "__main__":
    main()
