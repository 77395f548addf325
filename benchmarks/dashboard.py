"""How long each page takes with many reports stored, as `benchmarks.dashboard_data` builds them.

python -m benchmarks.dashboard [REPORTS]
"""

import sqlite3
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np

from benchmarks.dashboard_data import build_data_directory
from benchmarks.timing import measure_median_seconds
from scanwarden.storage.data_directory import DATABASE_FILE_NAME
from tests.support.service import RunningService

RUN_COUNT = 9
BUSIEST_SCANNER = "(SELECT scanner FROM exams GROUP BY scanner ORDER BY count(*) DESC LIMIT 1)"
PARAMETER_QUERIES = {
    "scanner": f"SELECT {BUSIEST_SCANNER}",
    "exam": "SELECT study_key FROM exams WHERE number = 2",
    "head": "SELECT id FROM reports ORDER BY number",
    "study": "SELECT id FROM study_reports WHERE is_current ORDER BY number",
    "baseline": f"SELECT id FROM baselines WHERE kind = 'SCANNER' AND scanner = {BUSIEST_SCANNER}",
    "protocol": f"SELECT id FROM exam_protocols WHERE scanner = {BUSIEST_SCANNER}",
    "last_page": "SELECT count(*) / 50 - 1 FROM exams",
}
PATHS = """
/ /?open={exam}&search=muller0 /?search=nobody /?search=muller7+p77 /?verdict=fail /?state=rejected
/?scanner={scanner} /?exam_until=2020-01-02 /?site=leeds /?subject=nobody /?page={last_page}
/exams/{exam} /anatomy /anatomy?search=nobody /anatomy?site=leeds /live /live/{scanner}
/reports/{head} /studies/{study} /scanners /scanners/{scanner} /equipment /equipment/{scanner}
/protocols /protocols/{protocol} /protocols/exams/{exam} /baselines /baselines/{baseline} /phantom
/status /deliveries /upload /metrics /api/v1/exams /api/v1/repeats /api/v1/reports
/api/v1/reports?verdict=fail /api/v1/reports?site=leeds /api/v1/reports/{head}/thumbnail
/api/v1/reports/{head}/image?slice=90
""".split()  # noqa: SIM905


def read_parameters(data_directory):
    """Return a value for each placeholder of `PATHS`."""
    with closing(sqlite3.connect(data_directory / DATABASE_FILE_NAME)) as connection:
        rows = {name: connection.execute(sql).fetchone() for name, sql in PARAMETER_QUERIES.items()}
    return {name: row[0] for name, row in rows.items() if row}


def measure_request_seconds(service, path):
    return measure_median_seconds(lambda: service.http.get(path).raise_for_status(), 1)


def main(report_count):
    with tempfile.TemporaryDirectory() as directory:
        build_data_directory(data_directory := Path(directory) / "data", report_count)
        parameters = read_parameters(data_directory)
        service = RunningService(Path(directory), {})
        try:
            service.wait_until_ready()
            print("| Page | First, ms | Median, ms |")
            for path in PATHS:
                url = path.format_map(parameters)
                times = [1000 * measure_request_seconds(service, url) for _ in range(RUN_COUNT)]
                print(f"| {path} | {times[0]:.0f} | {np.median(times):.0f} |", flush=True)
            print(f"| CSV | {measure_request_seconds(service, '/api/v1/worklist.csv'):.1f} s |")
            erasure, start = {"report_id": parameters["head"]}, time.perf_counter()
            service.http.post("/api/v1/erasures", json=erasure, timeout=600).raise_for_status()
            print(f"| Erasure | {time.perf_counter() - start:.1f} s |")
        finally:
            service.kill()


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100_000)
