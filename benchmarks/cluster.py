"""How the throughput of `screen` grows from one Dask worker to two, each held to one core.

python -m benchmarks.cluster
"""

import os
import tempfile
from contextlib import ExitStack
from pathlib import Path

import psutil

import scanwarden
from benchmarks.corpus import is_healthy_t1, list_brain_scans
from benchmarks.timing import measure_median_seconds
from tests.support.peers import find_free_port, run_dask_scheduler

HEADS = [row["path"] for row in filter(is_healthy_t1, list_brain_scans())][:40]


def main():
    with ExitStack() as stack:
        output_directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        address, run_worker = stack.enter_context(run_dask_scheduler(find_free_port()))
        os.environ["SCANWARDEN_CLUSTER__ADDRESS"] = address
        print("| Workers | Heads a minute |")
        for core in sorted(os.sched_getaffinity(0))[:2]:
            process = stack.enter_context(run_worker("--no-nanny"))
            for thread in psutil.Process(process.pid).threads():
                os.sched_setaffinity(thread.id, [core])
            list(scanwarden.screen(HEADS[:8]))  # loads the models
            elapsed_seconds = measure_median_seconds(
                lambda c=core: list(scanwarden.screen(HEADS, out=output_directory / str(c))), 1
            )
            print(f"| {core + 1} | {60 * len(HEADS) / elapsed_seconds:.1f} |", flush=True)


if __name__ == "__main__":
    main()
