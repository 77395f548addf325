"""Agreement of the protocol parameters of DICOM series and of their conversions by dcm2niix.

    python -m benchmarks.conversion_parameters [DCM2NIIX]

A parameter agrees if a rule with the DICOM value passes on the conversion, or the reverse.
"""

import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.corpus import get_corpus_directory
from scanwarden.analysis.context import ScanContext
from scanwarden.analysis.protocol.rules import Rule
from scanwarden.checks.series import Series, describe_series
from scanwarden.imaging.header import escape_pattern
from scanwarden.inputs.discovery import Scan, find_scans
from scanwarden.pipeline.run import propose_route
from scanwarden.pipeline.settings import load_settings
from scanwarden.schemas.report import Setting

_PATTERNS = ("dicom/*", "clinical/diffusion/*", "clinical/body/*", "clinical/phantom/*")
_VENDORS = ("ge_", "philips_", "siemens_")


def _list_scans(directory: Path) -> list[Scan]:
    with ThreadPoolExecutor(1) as executor:
        return list(find_scans([directory], executor, None))


def _describe_pair(directory: Path, program: str) -> tuple[Series, Series] | None:
    """Return None unless the series is one acquired stack, and converts to one volume."""
    settings = load_settings()
    with tempfile.TemporaryDirectory() as output_directory:
        command = [program, "-z", "n", "-f", "scan", "-o", output_directory, str(directory)]
        subprocess.run(command, capture_output=True, check=False)
        stacks, path = _list_scans(directory), Path(output_directory, "scan.nii")
        if len(stacks) != 1 or not path.exists():
            return None
        contexts = [ScanContext(scan, settings) for scan in (*stacks, *_list_scans(path))]
        route = propose_route(contexts[0])
        original, converted = (describe_series(context, route) for context in contexts)
    return (original, converted) if original and converted and not original.is_derived else None


def _allows_value(series: Series, key: str, value: Setting) -> bool:
    rule = Rule(value=escape_pattern(value) if isinstance(value, str) else value)
    return series.allows(key, rule, series.get_parameter(key))


def main() -> None:
    """Print each difference, and the counts of parameters by outcome."""
    warnings.simplefilter("ignore")
    program, corpus = next(iter(sys.argv[1:]), "dcm2niix"), get_corpus_directory()
    paths = sorted(path for pattern in _PATTERNS for path in corpus.glob(pattern) if path.is_dir())
    outcomes = Counter[str]()
    for directory in paths:
        is_eligible = any(x in directory.name.replace("-", "_") for x in _VENDORS)
        if not is_eligible or (pair := _describe_pair(directory, program)) is None:
            continue
        original, converted = pair
        outcomes["series"] += 1
        for key, value in original.parameters.items():
            if (other := converted.get_parameter(key)) is None:
                outcomes[f"not checked: {key}"] += 1
            elif _allows_value(converted, key, value) or _allows_value(original, key, other):
                outcomes["agree"] += 1
            else:
                outcomes["differ"] += 1
                print(f"{directory.name}: {key} is {value!r} in DICOM, {other!r} converted")
    print(dict(outcomes))


if __name__ == "__main__":
    main()
