"""Accuracy and speed of the pixel checks, each run without any other analyzer.

`python -m benchmarks.pixel_checks [development]` uses the held-out sources unless told otherwise.
"""

import csv
import sys
import time
import zlib
from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np

from benchmarks.corpus import get_corpus_directory, list_brain_scans
from benchmarks.injections import list_injections
from benchmarks.intervals import format_fraction
from scanwarden.analysis.context import ScanContext
from scanwarden.analysis.results import AnalyzerResult
from scanwarden.analysis.routing import explain_non_acquisition
from scanwarden.analyzers.generic.analyzer import GenericAnalyzer, describe_scan
from scanwarden.analyzers.generic.checks import run_checks
from scanwarden.analyzers.generic.faults import Fault
from scanwarden.analyzers.generic.measures import measure_snr
from scanwarden.pipeline.settings import load_settings
from scanwarden.schemas.report import Route, Severity
from tests.support.dicom import discover_scans

HELD_OUT_SITES = (
    *("TCIA CPTAC", "TCIA Breast", "TCIA PROSTATE-MRI", "TCIA Soft", "CHAOS", "ORMIR-MIDS a"),
    *("MSLUB-3T", "JHU", "GHU", "Princeton"),
)
INJECTED_SLICE_COUNT = 8


def list_sources():
    """Yield each path, and whether its source is held out. Large collections are sampled."""
    corpus = get_corpus_directory()
    with (corpus / "clinical" / "index.csv").open() as file:
        for row in csv.DictReader(file):
            yield corpus / "clinical" / row["path"], row["site"].startswith(HELD_OUT_SITES)
    for path in sorted(corpus.glob("clinical/phantom/acr-*")):
        yield path, "medium" in path.name
    for path in sorted(corpus.glob("dicom/*_*")):
        if "_ts-" not in path.name or "explicit" in path.name:  # one image in seven syntaxes
            yield path, not path.name.startswith(("siemens", "philips"))
    for row in list_brain_scans()[::5]:
        yield corpus / row["path"], not row["site"].startswith(("IXI", "MSLUB"))
    for path in sorted(corpus.glob("cardiac/acdc/*/*frame01.nii.gz"))[::4]:
        yield path, True


def inject_faults(scan, name):
    """Yield the label and expected code of each injection, and the codes that it raises."""
    first = max(scan.slice_count // 2 - INJECTED_SLICE_COUNT // 2, 0)
    indices = np.flatnonzero(scan.series.is_present[0])[first : first + INJECTED_SLICE_COUNT]
    volume = scan.read_images(indices)
    noise = 1 / (measure_snr(volume[len(volume) // 2]) or 50)
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    for label, code, faulty in list_injections(volume, noise, scan.series.spacing[0], rng):
        pixels = faulty[None].astype(np.float32)
        series = replace(scan.series, pixels=pixels, is_present=np.ones(pixels.shape[:2], bool))
        outcomes = run_checks(replace(scan, series=series, phase_axis=None), (), {})
        codes = {key.code for key, outcome in outcomes.items() if isinstance(outcome, Fault)}
        yield label, f"quality.{code}", codes


def main(is_held_out):
    analyzer, settings = GenericAnalyzer(), load_settings()
    judged, flagged, seconds, named, extra = [], [], [], defaultdict(list), defaultdict(Counter)
    paths = [path for path, split in list_sources() if split == is_held_out]
    for path, scan in ((item, scan) for item in paths for scan in discover_scans(item)):
        context = ScanContext(scan, settings)
        if explain_non_acquisition(context):
            continue
        if path.parent.parent.name == "brain" or path.parent.name == "brain":
            context.earlier_results.append(AnalyzerResult(route=Route.BRAIN_T1))
        series, start = context.require_series(), time.process_time()
        result = analyzer.analyze_scan(context, analyzer.match_scan(context), None)
        seconds.append(time.process_time() - start)
        judged.append(isinstance(result, AnalyzerResult))
        findings = [item for item in result.findings if item.severity is not Severity.INFO]
        if findings or not judged[-1] or path.parent.name == "repeats":
            values = {name: item.value for name, item in result.measurements.items()}
            print(path.name, [item.message.split(". ")[0] for item in findings], values)
        if not judged[-1] or "noise" in path.name or "noanatomy" in path.name:
            continue
        flagged.append(bool(findings))
        for label, code, codes in inject_faults(describe_scan(context, series), path.name):
            named[label].append(code in codes)
            extra[label].update(codes - {code})
    print(f"Judged on pixels: {format_fraction(judged)}")
    print(f"Clean and flagged: {format_fraction(flagged)}")
    print(f"CPU seconds after decoding: median {np.median(seconds):.2f}, most {max(seconds):.2f}")
    for label, flags in named.items():
        print(f"{label} (synthetic): {format_fraction(flags)}; also {dict(extra[label])}")


if __name__ == "__main__":
    main(is_held_out=sys.argv[1:] != ["development"])
