"""Builds a data directory with many reports, for `benchmarks.dashboard`.

The service stores 38 exams of 10 series, each with the result of one real head. SQL then copies
their rows over the last 29 days. Of 20 scanners, one has half of the exams. About a tenth of the
series have a fault, a third of those are repeated, and a third of the exams belong to a trial.
"""

import sqlite3
from contextlib import closing
from dataclasses import replace
from math import ceil
from unittest.mock import patch

import numpy as np
from pydicom import dcmread

from benchmarks.corpus import get_corpus_directory
from scanwarden.analysis.results import compute_verdict
from scanwarden.pipeline.registry import CATALOG
from scanwarden.pipeline.settings import load_settings
from scanwarden.storage import tables as t
from scanwarden.storage.data_directory import DATABASE_FILE_NAME
from scanwarden.workers import jobs
from scanwarden.workers.pool import WorkerPool
from tests.support.exams import receive_and_settle, store_decision
from tests.support.records import build_series
from tests.support.stepped_service import FakeTime, SteppedService

SCANNER_COUNT, SERIES_PER_EXAM, MAX_BASELINE_SCANS = 20, 10, 200
EXAM_KINDS = ("brain", "spine", "knee")
# Each copy's row numbers start at a multiple of this.
NUMBER_STRIDE = 2000
KEY_COLUMNS = ("key", "id", "report_id", "study_key", "repeated_by", "uid_key", "patient_id_key")
TIME_COLUMNS = ("created_at", "updated_at", "last_arrival")


def generate_exam(index):
    """Yield the images of an exam. A series named "rpt" repeats the one before it."""
    scanner = max(index - SCANNER_COUNT + 2, 0)
    attributes = {
        "PatientName": f"Müller{index}^Zoë",
        "AccessionNumber": f"A{index:07}",
        "Manufacturer": "SIEMENS",
        "ManufacturerModelName": "Prisma",
        "DeviceSerialNumber": f"670{scanner:02}",
        "StationName": f"MR{scanner}",
        "StudyDate": "20260302",
        "StudyTime": "093000",
        "AcquisitionDuration": 240,
    }
    if index % 3 == 1:
        attributes |= {"ClinicalTrialSubjectID": f"S{index}", "ClinicalTrialSiteID": "leeds"}
    names = [f"{EXAM_KINDS[index % 3]} protocol {letter}" for letter in "abcdefghij"]
    if index % 3 == 0:
        names[5] = f"{names[4]} rpt"
    for number, name in enumerate(names):
        uid = f"1.{index + 1}.{number}"
        series = {"SeriesInstanceUID": uid, "SeriesNumber": number + 1, "SeriesDescription": name}
        yield from build_series(index, index + 1, **attributes | series)


def create_job_runner(head):
    """Return a replacement for `run_job`, which gives each series the results of `head`."""
    run_job = jobs.run_job

    def run_copy(request):
        result = run_job(replace(request, output_directory=None))
        source = result.report.source
        rng = np.random.default_rng([int(part) for part in source.series_uids[0].split(".")])
        codes = ["brain.outlier"] if rng.random() < 0.02 else []
        if source.series_number == 5:
            codes.append("quality.motion")
        findings = [CATALOG.findings[c].create(CATALOG.findings[c].description) for c in codes]
        fields = ("route", "route_reason", "analyzer", "checks", "measurements", "versions")
        overrides = {name: getattr(head.report, name) for name in fields} | {
            "source": source.model_copy(update={"paths": head.report.source.paths}),
            "findings": tuple(findings),
            "verdict": compute_verdict(findings) or head.report.verdict,
        }
        report = result.report.model_copy(update=overrides)
        return result._replace(report=report, observations=head.observations)

    return run_copy


def store_exams(data_directory):
    """Store one real head, and the exams that are to be copied."""
    settings = load_settings(flags={"storage": {"data_dir": data_directory}})
    head_files = (get_corpus_directory() / "dicom" / "siemens_t1-mprage-prisma_1").iterdir()
    results, run_job = [], jobs.run_job

    def run_and_record(request):
        results.append(run_job(request))
        return results[-1]

    with (
        WorkerPool(1, 60) as readers,
        closing(SteppedService(settings, FakeTime(), readers)) as service,
    ):
        with patch.object(jobs, "run_job", run_and_record):
            receive_and_settle(service, map(dcmread, head_files))
        service.components.workers.count = SERIES_PER_EXAM  # an exam then needs few steps
        with patch.object(jobs, "run_job", create_job_runner(results[-1])):
            for index in range(2 * SCANNER_COUNT - 2):
                receive_and_settle(service, generate_exam(index))
        for entry in service.select(t.WorklistRow, is_open=True)[::2]:
            store_decision(service, entry, "accepted")


def build_copy_expression(table, column, copy_count):
    """Return the SQL for `column` in the copy `n`."""
    name = f'"{column.name}"'
    if column.primary_key and column.type.python_type is int:
        return f"{name} + n * {NUMBER_STRIDE}"
    if column.name in KEY_COLUMNS:
        return f"printf('%08x', n) || substr({name}, 9)"
    if column.name in TIME_COLUMNS:
        return f"{name} - {29 * 86400 / copy_count} * ({copy_count + 1} - n)"
    if column.name in ("search", "patient_id", "subject"):
        return f"{name} || ' p' || n"
    if column.name == "exam_date":
        return f"date('now', (-29 * ({copy_count} - n) / {copy_count}) || ' days')"
    if column.name == "document" and "id" in table.c:
        return f"replace(document, id, {build_copy_expression(table, table.c.id, copy_count)})"
    return "''" if (table.name, column.name) == ("stacks", "record") else name


def copy_exams(database, report_count):
    """Copy every row that belongs to a study, until there are at least `report_count` reports."""
    with closing(sqlite3.connect(database)) as connection, connection:
        connection.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
        connection.execute(
            "INSERT INTO deliveries (destination, kind, report_id, content, state, created_at, "
            "due_at, attempts) SELECT 'pacs', 'sr', id, '', 'delivered', created_at, 0, 1 "
            "FROM worklist"
        )
        (stored_count,) = connection.execute("SELECT count(*) FROM reports").fetchone()
        copy_count = max(ceil(report_count / stored_count) - 1, 1)
        for table in t.Base.metadata.sorted_tables:
            has_study = "study_key" in table.c or "report_id" in table.c
            if not (has_study or table.name in ("studies", "worklist_details")):
                continue
            # The busiest scanner has six exams of a kind.
            first = (
                max(copy_count - MAX_BASELINE_SCANS // 6, 1)
                if table.name == "baseline_scans"
                else 1
            )
            names = ", ".join(f'"{column.name}"' for column in table.c)
            values = ", ".join(build_copy_expression(table, c, copy_count) for c in table.c)
            connection.execute(f"CREATE TEMP TABLE originals AS SELECT * FROM {table.name}")
            connection.execute(
                f"WITH RECURSIVE copies(n) AS (SELECT {first} UNION ALL SELECT n + 1 FROM copies "
                f"WHERE n < {copy_count}) INSERT INTO {table.name} ({names}) "
                f"SELECT {values} FROM copies CROSS JOIN originals"
            )
            connection.execute("DROP TABLE originals")


def build_data_directory(data_directory, report_count):
    store_exams(data_directory)
    copy_exams(data_directory / DATABASE_FILE_NAME, report_count)
