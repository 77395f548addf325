"""After an erasure, no byte of the data directory names the patient."""

import os
import shutil

import httpx
import pytest

from tests.support.peers import Postgres
from tests.support.records import (
    build_series,
    erase_patient,
    find_traces,
    send_and_settle,
)
from tests.support.service import run_cli, send_datasets, use_backend, wait_until


def run_erase(service, *arguments, **options):
    where = ("--data-dir", service.data, "--http-port", service.http.base_url.port)
    return run_cli("erase", *arguments, *where, env=service.environment, **options)


def test_a_result_that_a_crash_has_orphaned_is_erased(serve_locally):
    service = serve_locally()
    service.wait_until_ready()
    (analyst := service.find_analysis_process()).suspend()
    send_datasets(service.port, build_series("A"))
    wait_until(lambda: service.read_metric("stacks", state="running"))
    # The worker finishes, and the service cannot store its report.
    with service.connect_to_database() as connection:
        connection.exec_driver_sql("UPDATE stacks SET awaits_study = awaits_study")
        analyst.resume()
        wait_until(lambda: list(service.data.glob("results/[!.]*.sr.dcm")))
        service.kill()
    assert service.query("SELECT id FROM reports") == []
    assert run_erase(service, "ID-PtAx").stdout == "Studies erased: 1.\n"
    assert find_traces(service.data, "A") == []


def test_a_reader_of_the_database_makes_the_erasure_fail_until_it_ends(serve):
    service = serve()
    send_and_settle(service, build_series("A"))
    with service.connect_to_database() as connection:
        is_sqlite = connection.dialect.name == "sqlite"
        connection.exec_driver_sql(
            "BEGIN" if is_sqlite else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
        )
        connection.exec_driver_sql("SELECT * FROM studies").all()
        response = erase_patient(service, "A")
        assert (response.status_code, "erase again" in response.text) == (503, True)
    assert erase_patient(service, "A").json() == {"studies": 0}
    assert find_traces(service.data, "A") == []


def test_an_erasure_that_a_crash_interrupts_is_completed_at_the_next_start(serve_locally):
    service = serve_locally()
    send_and_settle(service, build_series("A"))
    with service.connect_to_database() as connection:
        connection.exec_driver_sql("BEGIN")
        connection.exec_driver_sql("SELECT * FROM studies").all()
        with pytest.raises(httpx.TimeoutException):
            service.http.post("/api/v1/erasures", json={"patient_id": "ID-PtAx"}, timeout=1)
        wait_until(lambda: not service.query("SELECT key FROM studies"))
        service.kill()
        assert find_traces(service.data, "A") != []
    service = serve_locally()
    wait_until(lambda: service.query("SELECT key FROM erasures WHERE is_complete"))
    assert find_traces(service.data, "A") == []


def test_postgresql_keeps_the_name_only_in_its_write_ahead_log(serve_locally, postgresql_programs):
    with Postgres(postgresql_programs).run_server() as postgres:
        service = serve_locally(storage__database_url=postgres.create_database())
        send_and_settle(service, *(build_series(label, n) for n, label in enumerate("ABC", 1)))
        with service.connect_to_database() as connection:
            connection.execution_options(isolation_level="AUTOCOMMIT")
            for statement in ("ANALYZE", "CHECKPOINT"):
                connection.exec_driver_sql(statement)
            assert erase_patient(service, "A").status_code == 200
            connection.exec_driver_sql("CHECKPOINT")
        assert "ptax" not in str(service.query("SELECT pg_stats::text FROM pg_stats")).lower()
        tables = postgres.data_directory / "base"
        assert (find_traces(tables, "A"), bool(find_traces(tables, "B"))) == ([], True)


@use_backend("local")
def test_objects_in_the_inbox_are_erased_too(serve):
    service, images = serve(), build_series("A", depths=range(0, 40, 5))
    send_and_settle(service, images[:4])
    send_datasets(service.port, images[4:])
    assert erase_patient(service, "A").status_code == 200
    assert (find_traces(service.data, "A"), service.read_metric("inbox_objects")) == ([], 0)

    send_datasets(service.port, build_series("B", 2))
    service.kill()
    assert run_erase(service, "ID-PtBx").returncode == 0
    assert find_traces(service.data, "B") == []


def test_a_patient_without_an_id_is_erased_by_study_or_report(serve_locally):
    service = serve_locally()
    (of_b,) = send_and_settle(service, build_series("B", 2, PatientID=""))
    send_and_settle(service, build_series("A", PatientID=""))
    refused = run_erase(service, "")
    assert (refused.returncode, "--study" in refused.stderr) == (2, True)
    assert run_erase(service, "--study", "1.1").stdout == "Studies erased: 1.\n"
    assert (find_traces(service.data, "A"), service.list_reports()) == ([], [of_b])
    assert run_erase(service, "--report", of_b["id"]).stdout == "Studies erased: 1.\n"
    assert find_traces(service.data, "B") == []


def test_an_old_copy_of_the_data_directory_does_not_stand_in_for_the_service(
    serve_locally, tmp_path
):
    service = serve_locally()
    send_and_settle(service, build_series("A"))
    shutil.copytree(service.data, copy := tmp_path / "old" / "scanwarden-data")
    port = service.http.base_url.port
    environment = os.environ | {"SCANWARDEN_HTTP__PORT": str(port)}
    unclear = run_cli("erase", "ID-PtAx", cwd=copy.parent, env=environment)
    assert (unclear.returncode, "does not use" in unclear.stderr) == (2, True)
    assert run_cli("erase", "ID-PtAx", "--http-port", port, cwd=copy.parent).returncode == 0
    assert (service.list_reports(), bool(find_traces(copy, "A"))) == ([], True)
