"""Whether kill -9 at random moments loses or repeats anything.

    python -m benchmarks.kills [KILLS [SEED]]

Needs Debian's orthanc and orthanc-dicomweb. Every tenth series is a real head, and the others are
SYNTHETIC.
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.corpus import get_corpus_directory
from tests.support.kills import run_with_kills
from tests.support.peers import Orthanc

HEAD = sorted((get_corpus_directory() / "dicom" / "siemens_t1-2dflash-hfs_1").iterdir())


def main(kill_count=200, seed=0):
    with tempfile.TemporaryDirectory() as directory:
        orthanc = Orthanc(Path(directory, "orthanc"))
        result = run_with_kills(orthanc, Path(directory), kill_count, seed, head_paths=HEAD)
    print(f"{kill_count} kills, {result.acknowledged} instances in {result.series} series.")
    print(f"{result.killed_twice_count} analyses were killed twice, and say so.")
    print(f"{len(result.violations)} violations.", *result.violations, sep="\n")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
