"""CPU time and memory of the comparisons across visits, for 500 and 5,000 synthetic scans.

Every scan is one object with new noise, which is the worst case for the fingerprint's index. One
in 50 is a rescaled copy. The analysis of each scan is not included.

python -m benchmarks.visit_scaling
"""

import time
from pathlib import Path

import numpy as np

from benchmarks.peak_memory import read_peak_memory_gb
from scanwarden.analysis.results import StageResult
from scanwarden.batch.comparison import ScanComparison
from scanwarden.checks.visits.definitions import RESUBMITTED
from scanwarden.checks.visits.features import AnalyzedScan, ScanFeatures
from scanwarden.checks.visits.fingerprint import compute_fingerprint
from scanwarden.imaging.nifti import NiftiScan
from scanwarden.inputs.manifest import ManifestEntry
from scanwarden.inputs.sources import ScanSource
from scanwarden.pipeline.reporting import build_report
from scanwarden.pipeline.settings import load_settings
from scanwarden.schemas.report import Acquisition, Route
from scanwarden.schemas.trial_labels import TrialLabels
from scanwarden.utils.sequences import DiskBackedList
from tests.support.dicom import build_synthetic_head

COPY_PERIOD, PATTERN_SIZE = 50, 6758
BASE_REPORT = build_report(
    NiftiScan(path="scan.nii"), Route.BRAIN_T1, "", StageResult(), load_settings(), None, "brain"
)


def create_scan(index, labels):
    is_copy = index % COPY_PERIOD == COPY_PERIOD - 1
    rng = np.random.default_rng(index - 7 * is_copy)
    head = build_synthetic_head().voxels[None, 24:64, 32:72, 24:64]
    pixels = np.round(head + 15 * rng.standard_normal(head.shape)) * (1.7 if is_copy else 1)
    features = ScanFeatures(
        fingerprint=compute_fingerprint(pixels),
        brain_pattern=np.random.default_rng(int(labels.subject)).bytes(PATTERN_SIZE),
    )
    protocol = Acquisition(parameters={"te_ms": 3}, is_derived=False, checked_against=())
    update = {"id": f"{index:032}", "protocol": protocol, **dict(labels)}
    return AnalyzedScan(BASE_REPORT.model_copy(update=update), features)


def print_cost(scan_count):
    subject_count = scan_count // 2
    labels = [
        TrialLabels(subject=str(i % subject_count), visit=str(i // subject_count), site="A")
        for i in range(scan_count)
    ]
    entry = ManifestEntry(path=Path())
    sources = [ScanSource(entry=entry, scan=NiftiScan(path="", labels=item)) for item in labels]
    scans = DiskBackedList(create_scan(*item) for item in enumerate(labels))
    start = time.process_time()
    comparison = ScanComparison(sources, ())
    reports = comparison.compare_scans(scans)
    copy_count = sum(item.code == RESUBMITTED.code for r in reports for item in r.findings)
    comparison.list_visit_findings()
    seconds = time.process_time() - start
    copies = f"{copy_count} of {scan_count // COPY_PERIOD} copies"
    print(
        f"| {scan_count} scans | {seconds:.1f} s | {read_peak_memory_gb():.3f} GB | {copies} |",
        flush=True,
    )


if __name__ == "__main__":
    print_cost(500)
    print_cost(5000)
