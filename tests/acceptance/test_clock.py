"""A step of the wall clock neither stalls work nor deletes data."""

import pytest

from tests.support.records import (
    build_series,
    configure_destination,
    list_deliveries,
    send_and_settle,
)
from tests.support.service import open_association, send_datasets, wait_until


@pytest.fixture
def step_clock(clock_shim, tmp_path, monkeypatch):
    """Sets how far ahead the wall clock is, in seconds, for the processes that a test starts."""
    path = tmp_path / "offset"

    def write_offset(seconds):
        path.with_suffix(".new").write_text(f"{seconds:+}\n")
        path.with_suffix(".new").replace(path)

    write_offset(0)
    monkeypatch.setenv("LD_PRELOAD", str(clock_shim))
    monkeypatch.setenv("CLOCK_OFFSET_FILE", str(path))
    return write_offset


def test_a_step_back_stalls_nothing(serve_locally, step_clock, archive):
    service = serve_locally(**(settings := configure_destination(archive, objects=["sr"])))
    send_and_settle(service, build_series("A"))
    wait_until(lambda: list_deliveries(service)[0]["attempts"])
    step_clock(-3600)
    archive.start()
    later, earlier = send_and_settle(service, build_series("B", 2))
    assert later["created_at"] < earlier["created_at"]
    wait_until(lambda: len(archive.received) == 2)

    send_datasets(service.port, build_series("C", 3))
    service.kill()
    step_clock(-7200)
    assert len(send_and_settle(serve_locally(**settings))) == 3


def test_a_step_forward_deletes_nothing_and_aborts_no_association(serve_locally, step_clock):
    service = serve_locally()
    (report,) = send_and_settle(service, build_series("A"))
    association = open_association(service.port)
    association.network_timeout = None
    step_clock(31 * 86400)
    send_and_settle(service, build_series("B", 2))
    assert association.send_c_store(build_series("C", 3)[0]).Status == 0
    association.release()
    service.kill()
    step_clock(62 * 86400)
    send_and_settle(service := serve_locally(), build_series("D", 4))
    assert all((service.data / path).exists() for path in report["source"]["paths"])
