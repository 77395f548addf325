"""What a zip costs against its directory, and how archives past the limits are refused.

python -m benchmarks.archives
"""

import gzip
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
import zipfile
from functools import reduce
from pathlib import Path

from benchmarks.corpus import get_corpus_directory
from benchmarks.peak_memory import read_peak_memory_gb
from scanwarden.inputs.archives import MAX_ENTRIES
from scanwarden.inputs.walking import FileWalker
from scanwarden.inputs.workspace import Workspace
from tests.support.archives import encode_zip
from tests.support.processes import SCANWARDEN

SERIES = ("siemens_t1-mprage-prisma_1", "ge_cine-sax_SCD0000101")
REPEAT_COUNT, ADDRESS_SPACE_BYTES = 3, 1 << 30
MEBIBYTE, EXPANDED_MEBIBYTES = bytes(1 << 20), 4096


def measure_screen(path):
    """Return the wall and CPU seconds of `screen` on `path`, with its workers."""

    def read_clocks():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.perf_counter(), usage.ru_utime + usage.ru_stime

    with tempfile.TemporaryDirectory() as output_directory:
        start = read_clocks()
        command = [SCANWARDEN, "screen", path, "--out", output_directory, "--json"]
        assert subprocess.run(command, capture_output=True).stdout
        return [after - before for before, after in zip(start, read_clocks(), strict=True)]


def print_zip_cost(directory):
    for name in SERIES:
        source = get_corpus_directory() / "dicom" / name
        series = shutil.copytree(source, directory / name, copy_function=shutil.copyfile)
        os.utime(series)  # a zip cannot hold the corpus's dates, which are before 1980
        archive = shutil.make_archive(series, "zip", series)
        runs = [[*measure_screen(series), *measure_screen(archive)] for _ in range(REPEAT_COUNT)]
        wall, cpu, zip_wall, zip_cpu = map(statistics.median, zip(*runs, strict=True))
        print(
            f"| {name} | wall {zip_wall:.1f} / {wall:.1f} s = {zip_wall / wall:.2f} "
            f"| CPU {zip_cpu:.1f} / {cpu:.1f} s = {zip_cpu / cpu:.2f} |",
            flush=True,
        )


def write_oversized_archives(directory):
    """Write synthetic archives, each past one limit, and return their paths."""
    directory.mkdir()
    zeros = gzip.compress(MEBIBYTE) * EXPANDED_MEBIBYTES
    (directory / "size.gz").write_bytes(zeros)
    (info := tarfile.TarInfo("zeros")).size = EXPANDED_MEBIBYTES << 20
    (directory / "size.tgz").write_bytes(gzip.compress(info.tobuf()) + zeros)
    with (
        zipfile.ZipFile(directory / "size.zip", "w", zipfile.ZIP_ZSTANDARD) as archive,
        archive.open("zeros", "w", force_zip64=True) as member,
    ):
        member.writelines([MEBIBYTE] * EXPANDED_MEBIBYTES)
    names = [str(index) for index in range(MAX_ENTRIES + 1)]
    entries = encode_zip(((name, b"") for name in names), zipfile.ZIP_STORED)
    (directory / "entries.zip").write_bytes(entries)
    with gzip.open(directory / "entries.tgz", "wb", compresslevel=1) as file:
        file.writelines(tarfile.TarInfo(name).tobuf() for name in names)
    nested = reduce(lambda inner, _: encode_zip([("inner.zip", inner)]), range(100), b"")
    (directory / "nesting.zip").write_bytes(nested)
    return sorted(directory.iterdir())


def print_refusal(path):
    resource.setrlimit(resource.RLIMIT_AS, (ADDRESS_SPACE_BYTES, ADDRESS_SPACE_BYTES))
    start = time.process_time()
    with Workspace() as workspace:
        (entry,) = FileWalker(workspace).walk_path(path)
    seconds = time.process_time() - start
    print(f"| {path.name} | {seconds:.2f} s | {read_peak_memory_gb():.2f} GB | {entry.cause} |")


if __name__ == "__main__":
    if sys.argv[1:]:
        print_refusal(Path(sys.argv[1]))
    else:
        with tempfile.TemporaryDirectory() as scratch:
            for path in write_oversized_archives(Path(scratch, "oversized")):
                subprocess.run([sys.executable, "-m", "benchmarks.archives", path], check=True)
            print_zip_cost(Path(scratch))
