import sqlite3

import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext
from sqlalchemy import create_engine
from sqlalchemy.orm import Session

from scanwarden.errors import StorageError
from scanwarden.pipeline.study import build_study_report
from scanwarden.schemas.report import Status
from scanwarden.storage import exams, reports, worklist
from scanwarden.storage.database import MIGRATIONS_DIRECTORY, open_database
from scanwarden.storage.tables import Base
from tests.support.dicom import analyze_paths, build_axial_series, save_datasets


def test_the_migrations_create_the_orm_schema(tmp_path):
    with open_database(tmp_path / "db").connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []


def test_a_database_of_the_first_schema_keeps_its_reports(tmp_path):
    save_datasets(
        build_axial_series([0, 5, 15, 20], SliceThickness=5, SeriesDescription="DWI"),
        tmp_path / "in",
    )
    (report,) = analyze_paths(tmp_path / "in")
    study = build_study_report([report], (), Status.FINAL)
    config = Config()
    config.set_main_option("script_location", str(MIGRATIONS_DIRECTORY))
    with create_engine(f"sqlite:///{tmp_path / 'db'}").begin() as connection:
        config.attributes["connection"] = connection
        command.upgrade(config, "0001")
        common_columns = {"study_uid": "1.2.3", "is_current": True}
        stack = {"key": "k", "series_keys": "[]", "record": '{"equipment": {}}', "state": "FINAL"}
        for table, row in {
            "studies": {"key": "k", "uid": "1.2.3", "last_arrival": 0, "is_open": False},
            "stacks": stack
            | {"study_key": "k", "is_cine": 0, "awaits_study": 0, "report_id": report.id},
            "reports": common_columns
            | report.model_dump(include={"id", "route", "verdict", "status"})
            | {"document": report.model_dump_json(exclude={"protocol"})},
            "study_reports": common_columns
            | {"document": study.model_dump_json(exclude={"findings"})},
        }.items():
            placeholders = ", ".join("?" * len(row))
            connection.exec_driver_sql(
                f"INSERT INTO {table} ({', '.join(row)}) VALUES ({placeholders})", (*row.values(),)
            )
    with Session(open_database(tmp_path / "db")) as session:
        filters = worklist.WorklistFilters(search="dwi", state="open", verdict="fail")
        (exam,) = exams.find_exams(session, filters, 9, 0)
        assert exam.advice.headline == "Resend or repeat DWI: images missing"
        assert [(s.report_id, s.reason) for s in exam.series] == [
            (report.id, report.findings[0].message)
        ]
        assert reports.get_report(session, report.id).findings == report.findings
        assert reports.get_study_report(session, study.id) == study


def test_a_newer_or_foreign_database_is_refused(tmp_path):
    open_database(tmp_path / "db").dispose()
    with sqlite3.connect(tmp_path / "db") as connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(StorageError, match="newer scanwarden"):
        open_database(tmp_path / "db")
    (tmp_path / "text").write_text("not a database" * 100)
    with pytest.raises(StorageError, match="not a database"):
        open_database(tmp_path / "text")
