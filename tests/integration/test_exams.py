"""Exams in the database and the API."""

import csv
import time
from datetime import date
from io import StringIO

import pytest
from sqlalchemy.orm import Session

from scanwarden.pipeline.registry import CATALOG
from scanwarden.schemas.report import Measurement
from scanwarden.storage import tables as t
from scanwarden.storage import worklist
from tests.support.exams import (
    MOTION,
    OUTLIER,
    build_report,
    read_exam,
    receive_and_settle,
    store_decision,
    store_reports,
)
from tests.support.records import build_series, copy_images, find_traces, identify_patient

REPEAT_T1 = "Repeat series 5, T1 MPRAGE: motion"


@pytest.fixture
def service(start_service):
    return start_service()


@pytest.fixture
def api(service, open_api):
    return open_api(service)


def list_items(api, path, **params):
    return api.get(f"/api/v1/{path}", params=params).raise_for_status().json()["items"]


def read_csv(api, **params):
    text = api.get("/api/v1/worklist.csv", params=params).content.decode("utf-8-sig")
    return list(csv.DictReader(StringIO(text, newline="")))


@pytest.mark.parametrize("order", [1, -1])
def test_a_repeat_clears_a_series_only_while_it_stands(service, order):
    faulty, repeat = build_report(5, "T1 MPRAGE", MOTION), build_report(6, "T1 MPRAGE rpt")
    key = store_reports(service, *[faulty, repeat][::order])

    def read_state():
        exam = read_exam(service, key)
        return exam.advice.headline, exam.needs_attention

    assert read_state() == ("Nothing to repeat", False)
    assert read_exam(service, key).series[0].repeated_by.report_id == repeat.id
    store_decision(service, repeat, "rejected")
    assert read_state() == (REPEAT_T1, True)
    store_decision(service, repeat, "accepted")
    assert read_state() == ("Nothing to repeat", False)
    store_reports(service, build_report(6, "T1 MPRAGE rpt", "quality.wrap", supersedes=repeat.id))
    assert read_state() == (REPEAT_T1, True)


@pytest.mark.parametrize(
    ("codes", "fields", "state", "headline"),
    [
        ([OUTLIER], {}, "ok", "Nothing to repeat"),
        (
            [OUTLIER, MOTION, "quality.wrap"],
            {},
            "repeat",
            "Repeat series 5, T1: motion, wrap-around",
        ),
        (["series.incomplete"], {}, "repeat", "Resend or repeat series 5, T1: images missing"),
        (["analysis.failed"], {}, "review", "Look at series 5, T1: the analysis failed"),
        (["phantom.snr"], {}, "review", "Look at series 5, T1: phantom SNR"),
        ([], {"status": "provisional"}, "arriving", "Nothing to repeat so far"),
        ([], {"verdict": "skipped"}, "unchecked", "No images were checked"),
    ],
)
def test_advice(service, codes, fields, state, headline):
    advice = read_exam(
        service, store_reports(service, build_report(5, "T1", *codes, **fields))
    ).advice
    assert (advice.state, advice.headline) == (state, headline)


def test_filters_apply_to_exams_reports_and_the_export(service, api):
    trial = {"subject": "S-07", "visit": "baseline", "site": "leeds"}
    first, other = (
        build_report(5, "T1", MOTION, **trial),
        build_report(1, "T2", exam=2, scanner="b"),
    )
    key = store_reports(service, first, name="Müller José", exam_date=date(2025, 1, 31))
    store_reports(service, other)
    dates = {"exam_since": "2025-01-31", "exam_until": "2025-01-31"}
    shared = [{name: value} for name, value in (trial | {"verdict": "review"}).items()]
    for filters in [
        *shared,
        dates,
        {"state": "open"},
        {"scanner": "mr1"},
        {"search": "jose motion"},
    ]:
        assert [exam["study_key"] for exam in list_items(api, "exams", **filters)] == [key]
        assert [row["id"] for row in read_csv(api, **filters)] == [first.id]
    for filters in shared:
        assert [report["id"] for report in list_items(api, "reports", **filters)] == [first.id]
    for filters in ({"search": "%"}, {"until": "2020-01-01"}, {"since": "2999-01-01"}):
        assert list_items(api, "exams", **filters) == read_csv(api, **filters) == []
    cursor = api.get("/api/v1/exams?limit=1").json()["next_cursor"]
    assert [exam["subject"] for exam in list_items(api, "exams", cursor=cursor)] == ["S-07"]
    assert api.get("/api/v1/exams?exam_since=yesterday").status_code == 422
    assert api.get("/api/v1/exams/unknown").status_code == 404


def test_the_export_has_every_cell_in_its_column_and_local_times(
    service, api, monkeypatch, request
):
    names = list(CATALOG.measurements)
    measurements = {names[-1]: Measurement(value=-1.5), names[0]: Measurement(value=25)}
    report = build_report(
        5, '=T1,\n"{0}"', measurements=measurements, site="leeds", created_at="2026-07-01T10:00Z"
    )
    store_reports(service, report)
    api.post(
        f"/api/v1/reports/{report.id}/decisions", json={"decision": "rejected", "comment": "@a"}
    )
    with monkeypatch.context() as patch:
        request.addfinalizer(time.tzset)
        patch.setenv("TZ", "IST-5:30")
        time.tzset()
        (row,) = read_csv(api)
        assert "2026-07-01 15:30" in api.get(f"/reports/{report.id}").text
    expected = (
        {
            "created_at": "2026-07-01T15:30:00+05:30",
            "description": '\'=T1,\n"{0}"',
            "comment": "'@a",
            "exam_date": "2026-03-02",
            "site": "leeds",
        }
        | dict.fromkeys(names, "")
        | {names[0]: "25.0", names[-1]: "-1.5"}
    )
    assert {name: row[name] for name in expected} == expected


def test_next_open_report_visits_each_once(service):
    reports = [build_report(n, f"Series {n}x", *[MOTION] * (n != 2), exam=n) for n in range(5)]
    store_reports(service, *reports)
    visited = [reports[2].id]
    with Session(service.data.database) as session:
        for _ in range(5):
            visited.append(worklist.find_next_open_report(session, visited[-1]).id)
    assert visited == [reports[n].id for n in (2, 1, 0, 4, 3, 1)]


def test_repeat_rate_counts_each_acquisition_once(service, api):
    echoes = [build_report(5, "T1", MOTION, parameters={"te_ms": te}) for te in (5, 10)]
    store_reports(service, *echoes, build_report(6, "T1 repeat"), duration_seconds=300)
    store_reports(
        service, build_report(7, "T2", MOTION), build_report(8, "T2"), build_report(9, "X")
    )
    names = ("protocol", "series_count", "repeat_count", "lost_minutes", "unknown_duration_count")
    by_protocol = [[item[n] for n in names] for item in list_items(api, "repeats", scanner="mr1")]
    assert by_protocol == [["T1", 2, 1, 5, 0], ["T2", 2, 1, 0, 1], ["X", 1, 0, 0, 0]]
    (total,) = list_items(api, "repeats")
    assert (total["scanner"], total["repeat_rate"], total["lost_minutes"]) == ("mr1", 0.4, 5)


def test_a_former_name_is_searchable_without_being_stored(service, api):
    images = build_series("A")
    for label in "AB":
        receive_and_settle(service, copy_images(images, **identify_patient(label)))
    for query in ("PtAx", "id-ptax", "PtBx"):
        (exam,) = list_items(api, "exams", search=query)
        assert (exam["patient_name"], exam["is_corrected"]) == ("PtBx Test", True)
    api.post("/api/v1/erasures", json={"patient_id": "ID-PtAx"}).raise_for_status()
    assert [len(list_items(api, "exams", search=query)) for query in ("PtAx", "PtBx")] == [0, 1]
    assert find_traces(service.data.spool.root, "A") == []


@pytest.mark.parametrize("is_erased", [False, True])
def test_thumbnail_and_subject_follow_erasure_and_expiry(service, api, is_erased):
    receive_and_settle(service, build_series("A", ClinicalTrialSubjectID="Subject-77"))
    (exam,) = list_items(api, "exams", subject="Subject-77")
    url = f"/api/v1/reports/{exam['series'][0]['report_id']}/thumbnail"
    assert api.get(url).content.startswith(b"\xff\xd8")
    if is_erased:
        api.post("/api/v1/erasures", json={"patient_id": "ID-PtAx"}).raise_for_status()
    else:
        service.run_until(lambda: service.select(t.StudyRow, has_identifiers=False), 40 * 86400)
    assert api.get(url).status_code == 404
    assert len(list_items(api, "exams")) == (not is_erased)
    for table in t.Base.metadata.tables.values():
        with service.data.database.connect() as connection:
            assert "subject-77" not in str(connection.execute(table.select()).all()).lower()
