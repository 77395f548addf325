from datetime import date, timedelta

import pytest

from scanwarden.analysis.protocol.trial import TrialVisit
from scanwarden.checks.visits.missing_visits import SubjectVisits, find_missing_visits
from scanwarden.checks.visits.trial_layout import TrialLayout
from scanwarden.checks.visits.visit_order import order_visits
from scanwarden.schemas.trial_labels import TrialLabels


def list_missing(*subjects, schedule=(), sites=None):
    """Each subject is a text of visit labels, or a mapping from labels to day numbers."""
    days = [dict.fromkeys(s.split()) if isinstance(s, str) else s for s in subjects]
    layout = TrialLayout([TrialLabels(visit=label) for item in days for label in item], schedule)
    records = [SubjectVisits(str(index), sites and sites[index]) for index in range(len(days))]
    for record, item in zip(records, days, strict=True):
        for label, day in item.items():
            acquired_on = None if day is None else date(2025, 1, 1) + timedelta(day)
            record.dates[layout.get_visit_rank(label)] = acquired_on
    findings = find_missing_visits(records, layout)
    return sorted((int(item.subject), item.visit, item.finding.severity) for item in findings)


@pytest.mark.parametrize(
    "expected",
    [
        "V1 V2 V10",
        "screening baseline week2 m3 12months year2 EOT",
        "pre post",
        "BL fu1 fu2 final",
        "20240131 20240201",
    ],
)
def test_visits_have_a_natural_order(expected):
    assert order_visits(reversed(expected.split())) == expected.split()


def test_the_schedule_overrides_the_natural_order():
    assert order_visits(["a", "b", "b2", "c"], ["c", "b", "a"]) == ["c", "b", "b2", "a"]


def test_a_gap_in_the_usual_visits_is_missing():
    assert list_missing("1 2 3", "1 2 3", "1 3", "2 3") == [(2, "2", "review"), (3, "1", "review")]


@pytest.mark.parametrize(
    "subjects",
    [
        ("1 1b 2", "1 2", "1 2", "1 2"),
        ("1 2", "1 2", "1", "1", "1"),
        ("20240101 20240301", "20240201 20240301", "20240101"),
        ("V1 V2", "V1 V2", "baseline followup", "baseline followup"),
    ],
    ids=["unscheduled visit", "not due", "named by date", "two naming schemes"],
)
def test_a_visit_that_is_not_expected_is_not_missing(subjects):
    assert list_missing(*subjects) == []


def test_the_next_visit_is_due_when_nearly_all_others_have_it_unless_the_site_started_late():
    subjects = [*["1 2"] * 9, "1", "1"]
    assert list_missing(*subjects) == [(9, "2", "review"), (10, "2", "review")]
    assert list_missing(*subjects, sites="AAAAAAAAABB") == []


def test_dates_tell_an_overdue_visit_from_one_that_is_not_due():
    completed = [{"1": day, "2": day + 100} for day in (0, 10, 20)]
    assert list_missing(*completed, {"1": 5}, {"1": 190}, {"1": 200}) == [(3, "2", "review")]
    assert list_missing(*completed, {"1": 110}) == [(3, "2", "info")]


def test_a_schedule_names_the_visits_with_their_aliases():
    schedule = [
        TrialVisit(name="start", aliases=("1",)),
        TrialVisit(name="extra", optional=True),
        TrialVisit(name="middle"),
        TrialVisit(name="close"),
    ]
    assert list_missing("1 close", "start", schedule=schedule) == [(0, "middle", "review")]


def test_a_subject_id_at_two_sites_is_one_person_unless_both_have_one_visit():
    first, moved, other = (
        TrialLabels(subject="01", visit=visit, site=site) for visit, site in ("1A", "2B", "1B")
    )
    for second, expected_count in ((moved, 1), (other, 2)):
        layout = TrialLayout([first, second], ())
        assert len(set(map(layout.get_subject_key, (first, second)))) == expected_count
