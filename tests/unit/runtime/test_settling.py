"""When stacks are analyzed and become final. Defaults: pause 1 s, settle 30 s, study 600 s."""

from scanwarden.network.transfer import Transfer
from scanwarden.storage.tables import ReportRow, SeriesRow, StackRow
from tests.support.dicom import build_axial_series, build_cine_slice, build_uids
from tests.support.records import encode_file


def list_states(service):
    return [row.state.name for row in service.select(StackRow)]


def record_states(service, *intervals):
    """Advance by each number of seconds in turn, and return the stack states after each."""
    states = []
    for seconds in intervals:
        service.advance(seconds)
        states.append(" ".join(list_states(service)))
    return states


def test_a_complete_stack_is_provisional_after_the_pause_and_final_when_settled(start_service):
    (service := start_service()).receive(build_axial_series(range(4)))
    assert record_states(service, 0.9, 0.2, 28.8, 0.2) == [
        "RUNNING",
        "PROVISIONAL",
        "PROVISIONAL",
        "FINAL",
    ]


def test_a_stack_with_a_gap_is_analyzed_only_when_settled(start_service):
    (service := start_service()).receive(build_axial_series([0, 1, 2, 4, 5]))
    assert record_states(service, 29.9, 0.2) == ["WAITING", "FINAL"]


def test_a_cine_with_one_series_per_slice_waits_for_its_study(start_service):
    service = start_service()
    for number in range(2):
        service.receive(build_cine_slice(number, SeriesInstanceUID=f"1.2.3.{number}"))
        assert record_states(service, 500) == ["PROVISIONAL"]
    assert record_states(service, 99.9, 0.2) == ["PROVISIONAL", "FINAL"]


def test_a_transfer_in_progress_keeps_its_senders_series_open(start_service):
    (service := start_service()).receive(build_axial_series(range(4)))
    service.receiving_since[None] = service.data.clock.now()
    assert record_states(service, 100) == [""]
    service.receiving_since.clear()
    assert record_states(service, 0) == ["FINAL"]


def test_a_slow_transfer_keeps_its_series_open_until_it_is_indexed(start_service):
    *images, last = build_axial_series(range(4))
    (service := start_service()).receive(images)
    transfer = Transfer(service.data.spool, None, 1 << 30, is_bulk=False)
    service.receiving_since[None] = transfer.started_at
    service.advance(100)
    transfer.write(encode_file(last))
    transfer.finish()
    service.receiving_since.clear()
    assert record_states(service, 0, 1.1, 30) == ["", "PROVISIONAL", "FINAL"]


def test_a_slowly_arriving_series_is_not_analyzed_after_every_image(start_service):
    service = start_service()
    for image in build_axial_series(range(12)):
        service.receive([image])
        service.advance(2.5)
    assert service.select(SeriesRow)[0].times_assembled == 2
    assert record_states(service, 30) == ["FINAL"]


def test_live_scans_are_dispatched_before_pulled_ones(start_service):
    service = start_service()
    service.receive(build_axial_series(range(2), **build_uids(1)), is_bulk=True)
    service.receive(build_axial_series(range(2), **build_uids(2)))
    service.advance(2)
    reports = sorted(service.select(ReportRow), key=lambda row: row.number)
    assert [row.study_uid for row in reports] == ["1.2", "1.1"]
