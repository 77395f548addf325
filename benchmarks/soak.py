"""Whether the service's memory grows over many series, with a real Orthanc taking the results.

    python -m benchmarks.soak [SERIES]

Needs Debian's dcmtk, orthanc and orthanc-dicomweb. The series are real, sent again and again under
new UIDs: of each ten, three heads, a cine, and six localizers, field maps and phantoms.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.corpus import get_corpus_directory, write_study_copies
from benchmarks.serving import DCMTK, get_service_processes, run_ready_service
from tests.support.peers import Orthanc
from tests.support.service import run_storescu, wait_until

SERIES_CYCLE = (
    *["siemens_t1-2dflash-hfs_1"] * 3,
    "ge_cine-sax_SCD0000301",
    *[
        "ge_localizer-3plane_1",
        "philips_fieldmap-magphase_1",
        "philips_phantom-t1ffe-missingslice_1",
    ]
    * 2,
)


def print_state(count, service, start):
    wait_until(lambda: service.read_metric("reports_total") >= count, 600)
    wait_until(lambda: not any(map(service.read_metric, ("stacks", "outbox_messages"))), 600)
    main_process, children = get_service_processes(service)
    megabytes = [
        sum(p.memory_info().rss for p in group) / 1e6 for group in ([main_process], children)
    ]
    cells = (
        count,
        time.perf_counter() - start,
        *megabytes,
        main_process.num_fds(),
        main_process.num_threads(),
    )
    print("|", " | ".join(f"{x:.0f}" for x in cells), "|", flush=True)


def main(series_count=1000):
    print("| Series | Seconds | Service, MB | Its processes, MB | Open files | Threads |")
    with tempfile.TemporaryDirectory() as directory:
        orthanc = Orthanc(Path(directory, "orthanc"))
        settings = {"assembly__settle_seconds": 3, "assembly__study_settle_seconds": 3}
        settings["destinations"] = json.dumps([orthanc.destination])
        with orthanc.run_server(), run_ready_service(Path(directory), **settings) as service:
            start = time.perf_counter()
            for count in range(1, series_count + 1):
                with tempfile.TemporaryDirectory() as copy_directory:
                    source = (
                        get_corpus_directory() / "dicom" / SERIES_CYCLE[count % len(SERIES_CYCLE)]
                    )
                    run_storescu(
                        DCMTK, service.port, write_study_copies(source, 1, Path(copy_directory))
                    )
                if count % (series_count // 10) == 0:
                    print_state(count, service, start)
            assert not service.read_metric("reports_total", verdict="error")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
