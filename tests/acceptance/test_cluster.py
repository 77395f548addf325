"""A Dask cluster over TLS that comes and goes, with the state in PostgreSQL."""

import json

import scanwarden
from scanwarden.settings.service import ClusterSettings
from scanwarden.workers.cluster import ClusterPool
from tests.support.dicom import build_axial_series, save_datasets
from tests.support.peers import create_certificates, find_free_port, run_dask_scheduler
from tests.support.service import (
    find_worker_processes,
    run_cli,
    run_storescu,
    send_datasets,
    wait_until,
)


def test_a_killed_worker_and_a_restarted_scheduler_lose_nothing(
    serve_locally, corpus, dcmtk, postgres, tmp_path
):
    head, port = corpus / "dicom" / "siemens_t1-2dflash-hfs_1", find_free_port()
    pki = create_certificates(tmp_path)
    files = {"certificate": "ours.crt", "key": "ours.key", "trusted": "ca.crt"}
    settings = {f"cluster__{key}": pki / name for key, name in files.items()}
    settings["storage__database_url"] = postgres.create_database()
    with run_dask_scheduler(port, pki) as (address, worker):
        service = serve_locally(cluster__address=address, **settings)
        assert "the cluster has no worker" in service.http.get("/readyz").text
        run_storescu(dcmtk, service.port, sorted(head.iterdir()))
        with worker("--no-nanny") as doomed:
            wait_until(lambda: find_worker_processes(doomed))
            doomed.kill()
        assert service.list_reports() == []
    assert send_datasets(service.port, build_axial_series([0])) == [0]
    with run_dask_scheduler(port, pki) as (_, worker), worker() as survivor:
        reports = {report["route"]: report for report in service.wait_for_final_reports(36)}
        assert find_worker_processes(survivor)
        save_datasets(build_axial_series([0, 5, 15, 20], SliceThickness=5), tmp_path / "in")
        screened = run_cli(
            "screen", "in", "--out=out", "--json", cwd=tmp_path, env=service.environment
        )
    assert {route: report["verdict"] for route, report in reports.items()} == {
        "brain-t1": "pass",
        "none": "skipped",
    }, reports
    (here,) = scanwarden.screen(head)
    assert reports["brain-t1"]["measurements"] == here.model_dump(mode="json")["measurements"]
    assert service.http.get(reports["brain-t1"]["files"]["sr"]).status_code == 200
    assert [path for path in service.data.rglob("*") if path.stat().st_mode & 0o077] == []
    report = json.loads(screened.stdout)
    assert (report["verdict"], (tmp_path / report["files"]["sr"]).is_file()) == ("fail", True)


def test_a_job_runs_after_the_scheduler_has_ended_the_clients_stream(tmp_path):
    def end_client_streams(dask_scheduler):
        for stream in dask_scheduler.client_comms.values():
            stream.send({"op": "stream-closed"})

    with run_dask_scheduler(find_free_port()) as (address, worker), worker("--no-nanny"):
        pool = ClusterPool(ClusterSettings(address=address), 60, tmp_path)
        try:
            pool._client.run_on_scheduler(end_client_streams)
            assert pool.submit(abs, -1).result(40) == 1
        finally:
            pool.shutdown()
