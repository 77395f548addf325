"""Who goes first, who is told to retry, and what a stop or a kill leaves."""

import signal

from tests.support.dicom import build_axial_series, build_uids
from tests.support.kills import run_with_kills
from tests.support.peers import is_listening
from tests.support.service import send_datasets, use_backend, wait_until

MOVED = {"originator_aet": "SCANWARDEN", "originator_id": 1}


def send_study(service, number, **options):
    uids = build_uids(number)
    return send_datasets(
        service.port, build_axial_series([0], SOPInstanceUID=f"1.{number}.1.1", **uids), **options
    )


@use_backend("local")
def test_live_scans_go_first_full_queues_refuse_and_sigterm_drains(serve):
    service = serve(workers__max_queued=4)
    service.wait_until_ready()
    (analyst := service.find_analysis_process()).suspend()
    try:
        for number, options in enumerate((MOVED, MOVED, MOVED, {}, {})):
            assert send_study(service, number, **options) == [0]
            wait_until(lambda n=number: service.read_metric("stacks") == n + 1)
            if number == 2:
                wait_until(lambda: service.read_metric("stacks", state="queued") == 2)
                wait_until(lambda: send_study(service, 2, **MOVED) == [0xA700])
        wait_until(lambda: send_study(service, 4) == [0xA700])
        service.process.send_signal(signal.SIGTERM)
        wait_until(lambda: not is_listening(service.port))
    finally:
        analyst.resume()
    assert service.process.wait(60) == 0
    assert (service.log.count("report_provisional"), "report_final" in service.log) == (5, False)
    newest_first = [report["study_uid"] for report in serve().wait_for_final_reports(5)]
    assert newest_first == ["1.2", "1.1", "1.4", "1.3", "1.0"]


@use_backend("distributed")
def test_kills_under_load_lose_and_repeat_nothing(orthanc, backend, tmp_path):
    outcome = run_with_kills(orthanc, tmp_path, kill_count=4, seed=0, backend=backend)
    assert outcome.acknowledged > 50
    assert (outcome.violations, outcome.killed_twice_count) == ([], 0)
