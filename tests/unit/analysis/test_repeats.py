"""Which series of an exam repeats which."""

from datetime import datetime, timedelta
from itertools import permutations

import pytest

from scanwarden.analysis.repeats import (
    Candidate,
    build_signature,
    estimate_duration_seconds,
    find_repeats,
)
from scanwarden.checks.definitions import DEVIATION
from scanwarden.schemas.report import Check
from tests.support.exams import MOTION, build_details, build_report

START = datetime.fromisoformat("2026-03-02T09:30")


def build_candidate(number, name, *codes, details=None, overrides=None, **fields):
    report = build_report(number, name, *codes, **fields)
    candidate = Candidate(
        report_id=str(number),
        series_uid=report.source.series_uids[0],
        number=number,
        description=name,
        faults=[fault.code for fault in report.faults],
        decision=None,
        is_unchecked=False,
        signature=build_signature(report, build_details(**details or {})),
    )
    return candidate._replace(**overrides or {})


def find_repeat(first, *others):
    return find_repeats([first, *others])[first.report_id].repeated_by


@pytest.mark.parametrize(
    ("first", "second"),
    [
        *(("T1 MPRAGE", name) for name in ("t1_mprage", "T1 MPRAGE repeat", "RPT T1 MPRAGE")),
        *(("T1 MPRAGE", f"T1 MPRAGE{suffix}") for suffix in ("_2", " (2)", "_rpt2", " Wdh.")),
        ("T1 rpt", "T1 repeat 2"),
        ("3D T1", "Repeat 3D T1"),
        ("T1 +C", "T1 +C repeated"),
        ("bold run-1", "bold run-1 repeat"),
    ],
)
def test_names_of_one_series(first, second):
    assert find_repeat(build_candidate(5, first, MOTION), build_candidate(6, second)) == "6"


@pytest.mark.parametrize(
    ("first", "second"),
    [
        *(("T1", name) for name in ("T2", "T1 +C", "T1 post", "T1 cor", "T1_RR", "T1 prep")),
        ("T2", "T2*"),
        ("station_1", "station_2"),
        ("station_2", "station_3"),
        ("dwi b1000", "dwi b2000"),
        ("t1_dyn", "t1_dyn"),
        ("", ""),
    ],
)
def test_names_of_different_series(first, second):
    assert find_repeat(build_candidate(5, first, MOTION), build_candidate(6, second)) is None


@pytest.mark.parametrize(
    "difference",
    [
        {"details": {"has_contrast_agent": True}},
        {"details": {"contrast_volume_ml": 10}},
        {"details": {"normal": (0, 1, 0)}},
        {"details": {"center_mm": (0, 0, 200)}},
        {"details": {"image_type": ("P",)}},
        {"details": {"image_count": 5}},
        {"details": {"started_at": START - timedelta(minutes=5)}},
        {"parameters": {"te_ms": 80}},
        {"parameters": {"phase_polarity": "PA"}},
        {"overrides": {"series_uid": "1.1.5"}},
        {"overrides": {"faults": ["quality.wrap"]}},
        {"overrides": {"decision": "rejected"}},
        {"overrides": {"is_unchecked": True}},
        {"checks": [Check(name=MOTION, status="not_run", reason="no brain mask")]},
    ],
    ids=str,
)
def test_a_different_faulty_or_unchecked_series_clears_nothing(difference):
    parameters = {"te_ms": 10, "phase_polarity": "AP"}
    first = build_candidate(5, "T1", MOTION, parameters=parameters, details={"started_at": START})
    assert find_repeat(first, build_candidate(6, "T1", parameters=parameters)) == "6"
    assert find_repeat(first, build_candidate(6, "T1", **difference)) is None


@pytest.mark.parametrize(
    "difference",
    [
        {"details": {"center_mm": (0, 0, 200), "frame_of_reference": "2"}},
        {"overrides": {"faults": ["scanner.drift"]}},
        {"overrides": {"faults": [MOTION], "decision": "accepted"}},
    ],
    ids=str,
)
def test_a_repositioned_or_accepted_repeat_clears(difference):
    assert find_repeat(build_candidate(5, "T1", MOTION), build_candidate(6, "T1", **difference))


@pytest.mark.parametrize(("image_count", "expected"), [(19, None), (20, "6")])
def test_an_incomplete_series_needs_a_repeat_with_as_many_images(image_count, expected):
    checks = [Check(name="series.incomplete", status="not_run", reason="no stated slice count")]
    repeat = build_candidate(6, "T1", checks=checks, details={"image_count": image_count})
    assert find_repeat(build_candidate(5, "T1", "series.incomplete"), repeat) == expected


def test_a_repeat_may_correct_the_deviating_parameter():
    findings = [DEVIATION.create("Echo time is 38 ms.", parameter="te_ms")]
    first = build_candidate(5, "T1", findings=findings, parameters={"te_ms": 38})
    assert find_repeat(first, build_candidate(6, "T1", parameters={"te_ms": 12})) == "6"


def test_the_result_is_independent_of_order():
    candidates = [
        build_candidate(4, "T1"),
        build_candidate(5, "T1", MOTION),
        build_candidate(6, "T1_2", MOTION),
        build_candidate(7, "T1_3"),
        build_candidate(8, "T1", MOTION),
    ]
    for ordered in permutations(candidates):
        results = find_repeats(ordered)
        assert [results[number].repeated_by for number in "45678"] == [None, "7", "7", None, None]
        assert [number for number in "45678" if results[number].is_discarded] == ["5", "6"]


def test_a_named_repeat_of_a_passed_series_counts_as_lost_time():
    results = find_repeats([build_candidate(5, "T1"), build_candidate(6, "T1 repeat")])
    assert results == {"5": ("T1", True, None), "6": ("T1", False, None)}


@pytest.mark.parametrize(
    ("details", "next_start_minutes", "expected"),
    [
        ({"duration_seconds": 200, "started_at": START}, 5, 200),
        ({"started_at": START}, 5, 300),
        ({"started_at": START}, 90, None),
        ({}, 5, None),
    ],
)
def test_duration(details, next_start_minutes, expected):
    starts = [START, START + timedelta(minutes=next_start_minutes)]
    assert estimate_duration_seconds(build_candidate(5, "T1", details=details), starts) == expected
