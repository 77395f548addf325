"""No free text of a header reaches an alert by way of a scanner's or a learned protocol's name."""

from scanwarden.storage.tables import AlertRow
from tests.support.exam_protocols import approve_exam, build_exam, send_exams

NAMES = ("secret t2", "secret t1", "secret pd")


def test_a_learned_protocol_alerts_without_its_series_names(start_service, open_api, webhook):
    webhook.start()
    channel = {"name": "hook", "url": webhook.url, "min_severity": "info"}
    service = start_service(alerts={"channels": [channel], "weekly_digest": False})
    approve_exam(service, open_api(service), build_exam(NAMES))
    send_exams(service, build_exam(NAMES[:2], EchoTime=38))
    text = " ".join(row.notice for row in service.select(AlertRow))
    assert "Echo time is 38 ms" in text
    assert "study.missing_series" in text
    assert "secret" not in text.casefold()


def test_an_analysis_gets_no_station_name_for_its_messages(start_service, open_api, monkeypatch):
    service = start_service()
    approve_exam(service, open_api(service), build_exam(NAMES, StationName="SECRET"))
    requests, pool = [], service.components.workers
    submit = pool.submit

    def record_request(function, request):
        requests.append(request)
        return submit(function, request)

    monkeypatch.setattr(pool, "submit", record_request)
    send_exams(service, build_exam(NAMES[:1], StationName="SECRET"))
    (request,) = requests
    assert request.site.baselines
    assert "secret" not in str(request.site.scanner_names).casefold()
